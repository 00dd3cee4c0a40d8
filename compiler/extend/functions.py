"""The functions that a user's definition may call. They are named after NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from onnxc import ir
from onnxc.errors import DefinitionError
from onnxc.extend import values
from onnxc.extend.places import calling_line
from onnxc.extend.values import Operand, Tensor, inner, is_number
from onnxc.ir import Expr
from onnxc.ir.arithmetic import rewrite
from onnxc.ir.dtypes import BOOL, INT64
from onnxc.ir.expr import has

Axes = int | Sequence[int] | None


def tensor(shape: Sequence[int | Tensor], element: Callable[..., Operand]) -> Tensor:
    """The tensor whose element at (i, j, ...) is element(i, j, ...). That is called once."""

    def at(*index: Expr) -> Expr:
        result = inner(element(*map(Tensor, index)))
        if not isinstance(result, Expr):
            raise DefinitionError(f"the function must give one element, not {result}")
        return result

    return Tensor(values.checked_map(values.sizes(shape), at))


def require(condition: Operand, message: str) -> None:
    """Refuses the model, or else fails the run, unless the condition holds."""
    test = _condition(condition)
    if not isinstance(test, Expr) or test.vars:
        raise DefinitionError("require takes one condition; reduce several with extend.min")
    if test == 0:
        raise DefinitionError(message)
    ir.require(test, "{}: {}", calling_line().short, str(message))


def _condition(value: Operand) -> values.Inner:
    if (test := inner(value)).dtype is not BOOL:
        raise DefinitionError(f"a condition must be bool, not {test.dtype}")
    return test


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Tensor:
    """Of two elements only the chosen one is computed, so the other's index may be out of range."""
    arms = if_true, if_false
    if all(map(is_number, arms)):
        arms = values.as_tensor(if_true), values.as_tensor(if_false)
    test, (a, b) = _condition(condition), values.promoted(arms)
    return values.each_element(_chosen, [test, a, b])


def _chosen(test: Expr, a: Expr, b: Expr) -> Expr:
    if any(has(arm, "ensure", "foreign") for arm in (a, b)):
        return ir.guard(test, _given(test, True, a), _given(test, False, b))
    return ir.select(test, a, b)


def _margins(test: Expr, holds: bool) -> Iterator[Expr]:
    """Indices that cannot be negative if the test comes out so."""
    if test.op == "not":
        yield from _margins(test.args[0], not holds)
    elif test.op == ("and" if holds else "or"):
        for part in test.args:
            yield from _margins(part, holds)
    elif test.op in ("less", "less_equal") and all(arg.is_index for arg in test.args):
        margin = test.args[1] - test.args[0] - int(test.op == "less")
        yield margin if holds else -1 - margin


def _given(test: Expr, holds: bool, arm: Expr) -> Expr:
    """Without the checks of indices that the test makes needless, and which would cost vectors."""
    known = list(_margins(test, holds))

    def decided(e: Expr) -> Expr:
        needed = list(_margins(e, True)) if e.op in ("less", "less_equal") else []
        is_implied = any(((margin - fact) >= 0) == 1 for margin in needed for fact in known)
        return ir.const(True) if is_implied else e

    return rewrite(arm, decided, lambda e: e.vars or e.symbols)


def _elementwise(function: Callable[..., Expr], real: bool) -> Callable[..., Any]:
    def compute(*operands: Operand) -> Any:
        result = values.computed(function, *operands, real=real)
        e = inner(result)
        if all(map(is_number, operands)) and isinstance(e, Expr):  # stays a number of Python's
            return e.dtype.numpy.type(e.value).item()
        return result

    return compute


def _real(name: str) -> Callable[[Operand], Tensor]:
    return _elementwise(lambda x: ir.apply(name, x), real=True)


def _rounding(name: str) -> Callable[[Operand], Tensor]:
    return _elementwise(lambda x: ir.apply(name, x) if x.dtype.is_float else x, real=False)


sqrt, exp, expm1, log, log1p = map(_real, ("sqrt", "exp", "expm1", "log", "log1p"))
erf, sigmoid = _real("erf"), _real("sigmoid")
sin, cos, tan, asin, acos, atan = map(_real, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_real, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_real, ("asinh", "acosh", "atanh"))
floor, ceil, round = map(_rounding, ("floor", "ceil", "rint"))
abs: Callable[[Operand], Tensor] = _elementwise(operator.abs, real=False)
minimum: Callable[[Operand, Operand], Tensor] = _elementwise(ir.minimum, real=False)
maximum: Callable[[Operand, Operand], Tensor] = _elementwise(ir.maximum, real=False)


def matmul(a: Operand, b: Operand) -> Tensor:
    return values.as_tensor(a) @ b


def _reduced(
    reduce: Callable[..., ir.Tensor], x: values.Inner, axis: Axes, keepdims: bool
) -> Tensor:
    t = values.whole(Tensor(x))
    given = range(t.rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = [ir.normalize_axis(operator.index(each), t.rank) for each in given]
    return Tensor(reduce(t, axes, bool(keepdims)))


def _summand(x: Operand) -> values.Inner:
    (held,) = values.promoted([values.as_tensor(x)])
    return held if held.dtype.is_float or held.dtype.bits == 64 else held.astype(INT64)


def sum(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(partial(ir.reduce_axes, "add"), _summand(x), axis, keepdims)


def prod(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(partial(ir.reduce_axes, "mul"), _summand(x), axis, keepdims)


def mean(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(ir.mean, values.promoted([values.as_tensor(x)], real=True)[0], axis, keepdims)


def min(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(partial(ir.reduce_axes, "min"), inner(x), axis, keepdims)


def max(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(partial(ir.reduce_axes, "max"), inner(x), axis, keepdims)
