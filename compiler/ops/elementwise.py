"""Operators that work on each element by itself."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

from onnxc import ir
from onnxc.ir import Expr, Scalar, Tensor, apply, elementwise, select
from onnxc.ops.registry import op


def _unary(name: str, function: Callable[[Expr], Scalar]) -> None:
    @op(name)
    def definition(x: Tensor) -> Tensor:
        return x.map(function)


def _binary(name: str, function: Callable[[Expr, Expr], Scalar]) -> None:
    @op(name)
    def definition(a: Tensor, b: Tensor) -> Tensor:
        return elementwise(function, a, b)


for _name in ("Sqrt", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "Floor", "Ceil", "Sin", "Cos"):
    _unary(_name, partial(apply, _name.lower()))
_unary("Neg", operator.neg)
_unary("Abs", abs)
_unary("Not", operator.invert)
_unary("Relu", lambda x: ir.maximum(x, 0))
_unary("Reciprocal", lambda x: 1 / x)
_unary("IsNaN", lambda x: ~ir.equal(x, x))

_binary("Add", operator.add)
_binary("Sub", operator.sub)
_binary("Mul", operator.mul)
_binary("Div", operator.truediv)
_binary("And", operator.and_)
_binary("Or", operator.or_)
_binary("Equal", ir.equal)
_binary("Less", operator.lt)
_binary("LessOrEqual", operator.le)
_binary("Greater", operator.gt)
_binary("GreaterOrEqual", operator.ge)
_binary(
    "Pow", lambda a, b: a * a if b.is_const and b.attr == 2 else apply("pow", a, b.astype(a.dtype))
)


@op("Max")
def maximum(*inputs: Tensor) -> Tensor:
    return elementwise(lambda *x: reduce(ir.maximum, x), *inputs)


@op("Min")
def minimum(*inputs: Tensor) -> Tensor:
    return elementwise(lambda *x: reduce(ir.minimum, x), *inputs)


@op("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return elementwise(select, condition, x, y)


@op("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.map(lambda e: select(e < 0, alpha * (apply("exp", e) - 1), e))


@op("Cast")
def cast(x: Tensor, *, to: ir.dtypes.DType) -> Tensor:
    return x.astype(to)
