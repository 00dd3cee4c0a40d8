"""Takes the floats out of requantisation, for a processor that may have no FPU.

What rounds a float to a code, where that float comes from integers and constants, becomes:

- an estimate in fixed point, if it is linear. Its error has a bound, so it gives float32's code
  unless it lies that near to a tie;
- else, and near a tie, the same float32 operations done on integers (`ox_fixed_point.h`).

Functions of one byte have become tables by then.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from onnxc.ir import Expr, guard, hint, product, select
from onnxc.ir.dtypes import BOOL, FLOAT32, INT32, INT64, UINT32, Array, DType
from onnxc.ir.evaluate import NotFoldedError
from onnxc.ir.expr import const, make, walk
from onnxc.ir.labels import Label, layers
from onnxc.schedule.channels import Channels, UnsuitedError, is_constant, rewrite_codes, split
from onnxc.schedule.program import Epilogue, Launch, Nest, Program, all_steps, expressions
from onnxc.schedule.tables import integers_of

_ONE = 2.0**32  # of an estimate
_ROUNDING = 2.0**-24  # the relative error of one float32 operation
_LEAST_MARGIN, _MOST_MARGIN = 2**19, 2**29
_FACTORS = 2.0**-100, 2.0**40  # between which no float on the way underflows or overflows
_SLACK = 2**11  # for the roundings of float64, in which the offset is worked out
_MOST_TERMS = 8
_FEW_USES = 32  # of a channel's bias; fewer do not pay for the flash of an offset for each
_EXACT = {name: name for name in ("add", "sub", "mul", "div", "min", "max", "less", "less_equal")}
_EXACT |= {"neg": "negative", "abs": "size"}


class _Term(NamedTuple):
    number: Expr | None  # an integer; None stands for 1
    factor: Array  # one, or one for each channel


def to_fixed_point(program: Program) -> None:
    def visit(e: Expr, kernel: Nest | Launch) -> Expr:
        rounding = _Rounding(e, kernel)
        for method in (rounding.estimated, rounding.exact):
            with suppress(UnsuitedError, NotFoldedError):
                return method().astype(e.dtype)
        return e

    rewrite_codes(program, visit)
    program.float_nodes = _float_nodes(program)


def _float_nodes(program: Program) -> tuple[Label, ...]:
    """Those of the kernels that still read, compute or write floats."""
    found: dict[Label, None] = {}
    for step in all_steps(program.steps):
        if isinstance(step, Nest | Launch) and any(
            e.dtype.is_float for e in walk(*expressions(step))
        ):
            # A kernel that ends by dequantising has made its codes on integers.
            ends_real = any(each.op_type == "DequantizeLinear" for each in step.labels[-1:])
            found |= dict.fromkeys(step.labels[-1:] if ends_real else layers(step.labels))
    return tuple(found)


def _c(function: str, dtype: DType, *args: Expr, bounds: tuple[int, int] | None = None) -> Expr:
    text = f"{function}({', '.join(f'{{{k}}}' for k in range(len(args)))})"
    return make("intrinsic", args, dtype, text, tag=text, bounds=bounds)


class _Rounding:
    """The ways to compute one `quantize`."""

    def __init__(self, e: Expr, kernel: Nest | Launch) -> None:
        self.whole, self.bounds = e, (e.low, e.high)
        self.steps, self.zero, self.low, self.high = e.args
        self.elements = hint(product(kernel.written[0].dims))
        self.largest: dict[Expr, int | None] = {}  # of a template's sums
        if isinstance(kernel, Launch):
            for name, each in kernel.operands.items():
                if isinstance(each, Epilogue):
                    self.largest[each.result] = kernel.call.outputs[name].largest
        self.weights = Channels()

    def exact(self) -> Expr:
        if not list(integers_of(self.steps)):
            raise UnsuitedError
        bits = self._bits(self.steps)
        return _c("ox_exact_code", INT32, bits, self.zero, self.low, self.high, bounds=self.bounds)

    def _bits(self, e: Expr) -> Expr:
        """A float as a uint32, or a condition on floats."""
        if e.dtype is BOOL and not any(arg.dtype.is_float for arg in e.args):
            return e
        if e.dtype not in (FLOAT32, BOOL):
            raise UnsuitedError
        if e.is_const:
            return const(np.float32(e.value).view(np.uint32))
        if e.op == "load" and is_constant(e):
            own = Channels()
            return own.stored(own.value(e).view(np.uint32), "bits")
        if e.op == "cast" and (number := e.args[0]).dtype.is_integer:
            if number.high > INT64.range[1]:
                return _c("ox_exact_of_unsigned", UINT32, number)
            if not INT32.range[0] <= number.low <= number.high <= INT32.range[1]:
                return _c("ox_exact_of_wide", UINT32, number.astype(INT64))
            return _c("ox_exact_of", UINT32, number.astype(INT32))
        if e.op in ("select", "guard"):
            return (select if e.op == "select" else guard)(*map(self._bits, e.args))
        if e.op not in _EXACT:
            raise UnsuitedError
        dtype = BOOL if e.dtype is BOOL else UINT32
        return _c(f"ox_exact_{_EXACT[e.op]}", dtype, *map(self._bits, e.args))

    def _terms(self, e: Expr) -> list[_Term]:
        """`e` as a sum, without its roundings."""
        if e.dtype is not FLOAT32:
            raise UnsuitedError
        if is_constant(e):
            value = self.weights.value(e).astype(np.float64)
            terms = [_Term(None, np.asarray(value))] if value.any() else []
        elif e.op == "cast" and e.args[0].dtype.is_integer and e.args[0].dtype.bits <= 32:
            terms = [_Term(e.args[0], np.ones(()))]
        elif e.op in ("add", "sub"):
            left, right = map(self._terms, e.args)
            terms = left + [_Term(n, f if e.op == "add" else -f) for n, f in right]
        elif e.op == "mul":
            left, right = map(self._terms, e.args)
            terms = [_Term(self._product(a, b), f * g) for a, f in left for b, g in right]
        elif e.op == "div" and is_constant(e.args[1]):
            divisor = self.weights.value(e.args[1])
            if not divisor.all():
                raise UnsuitedError
            terms = [_Term(n, f / divisor) for n, f in self._terms(e.args[0])]
        else:
            raise UnsuitedError
        sizes, (least, most) = [np.extract(f != 0, abs(f)) for _, f in terms], _FACTORS
        if len(terms) > _MOST_TERMS or not all(((least < f) & (f < most)).all() for f in sizes):
            raise UnsuitedError
        return terms

    def _product(self, a: Expr | None, b: Expr | None) -> Expr | None:
        if a is None or b is None:
            return b if a is None else a
        if self._size(a) * self._size(b) > INT32.range[1]:
            raise UnsuitedError
        return a.astype(INT32) * b.astype(INT32)

    def _size(self, number: Expr) -> int:
        """A bound on its absolute value."""
        own = int(max(-number.low, number.high))
        if number.op == "reduce" and number.reduction.operation == "add":
            count = int(np.prod([float(n.high) for n in number.args[1:]]))
            return min(own, self._size(number.args[0]) * max(count, 0))
        return self.largest.get(number) or own

    def estimated(self) -> Expr:
        if not all(each.is_const for each in self.whole.args[1:]):
            raise UnsuitedError
        self.weights = Channels()
        terms = self._terms(self.steps)
        offset = sum((f for n, f in terms if n is None), np.zeros(()))
        spread = sum((abs(f) for n, f in terms if n is None), np.zeros(()))
        parts = [(*self._centred(n), f) for n, f in terms if n is not None]
        if not parts:
            raise UnsuitedError
        # The largest term counts only until it outweighs all others, and the code saturates.
        sizes = [(self._size(n) + abs(rest)) * abs(f) for n, rest, f in parts]
        widest = max(range(len(parts)), key=lambda k: sizes[k].max())
        others = spread + sum(size for k, size in enumerate(sizes) if k != widest)
        codes = max(abs(end - self.zero.integer) for end in (self.low.integer, self.high.integer))
        sizes[widest] = np.minimum(sizes[widest], others + codes + 2)
        roundings = _roundings(self.steps) + 1  # the last covers the products of their errors
        error = (sizes[widest] + others) * roundings * _ROUNDING * _ONE + _SLACK

        products, total = [], 0.0
        for (number, rest, factor), size in zip(parts, sizes):
            shift = 2 ** max(int(np.frexp(abs(factor).max() * (1 + _ROUNDING))[1]) + 1, 0)
            if self._size(number) * shift > 2**31 - (shift > 1) or number.dtype is UINT32:
                raise UnsuitedError
            counted = np.minimum(
                self._size(number), size / np.maximum(abs(factor), 2.0**-99) + abs(rest)
            )
            error, offset = error + np.where(factor, counted, 0) * shift / 2, offset + rest * factor
            total += self._size(number) * abs(factor).max()
            wide = number.astype(INT32)
            products.append((wide * shift if shift > 1 else wide, np.rint(factor * _ONE / shift)))
        margin = max(2 ** int(np.frexp(error.max())[1]), _LEAST_MARGIN)
        if margin > _MOST_MARGIN or total + abs(offset).max() > 2**31 - 2**17:
            raise UnsuitedError

        start = np.rint((offset + self.zero.integer + 0.5) * _ONE).astype(np.int64) + margin
        estimate = self.weights.stored(np.asarray(start), "offset")
        for number, factor in products:
            stored = self.weights.stored(np.asarray(factor, np.int32), "factor")
            estimate = _c("ox_estimate", INT64, estimate, number, stored)
        code = _c("ox_estimated_code", INT32, estimate, self.low, self.high, bounds=self.bounds)
        near = _c("ox_is_near_tie", BOOL, estimate, const(margin, INT32))
        return guard(near, self.exact(), code)

    def _centred(self, number: Expr) -> tuple[Expr, Array]:
        """What varies, and the constant that is added to it, if that cannot wrap around."""
        varying, rest = split(number)
        values = self.weights.value(rest).astype(np.float64)
        (low, high), size = number.dtype.range, self._size(varying) + int(abs(values).max())
        if size > min(-low, high):
            return number, np.zeros(())
        if values.size > 1 and self.elements < _FEW_USES * values.size:
            self.largest[number] = size
            return number, np.zeros(())
        return varying, values


def _roundings(e: Expr) -> int:
    return 1 + sum(_roundings(arg) for arg in e.args if arg.dtype.is_float and not is_constant(arg))
