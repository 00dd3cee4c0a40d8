"""Constructors that simplify. None of them changes a float's value, NaN and -0 included."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce as fold_left
from typing import Any

import numpy as np

from onnxc.errors import DefinitionError, UnsupportedError
from onnxc.ir import polynomial, scalars
from onnxc.ir.dtypes import BOOL, FLOAT32, INT32, INT64, STRING, DType
from onnxc.ir.expr import (
    Dim,
    Expr,
    Fold,
    Reduction,
    Scalar,
    as_dim,
    as_expr,
    const,
    foreign_call,
    has,
    make,
    variable,
)
from onnxc.ir.memo import remembered
from onnxc.ir.polynomial import at_most

_LARGEST_COEFFICIENT = 2**44  # beyond this a number is data, and its arithmetic wraps around
_MOST_TERMS = 64


def _unify(operands: Sequence[Scalar]) -> tuple[Expr, ...]:
    """Python numbers take the type of the expression beside them."""
    if len(operands) == 2 and isinstance(first := operands[0], Expr):  # the commonest cases
        other = const(operands[1], first.dtype) if type(operands[1]) is int else operands[1]
        if isinstance(other, Expr) and other.dtype is first.dtype:
            return first, other
    if len(operands) == 2 and type(operands[0]) is int and isinstance(last := operands[1], Expr):
        return const(operands[0], last.dtype), last
    dtype = next((e.dtype for e in operands if isinstance(e, Expr)), None)
    if dtype and not dtype.is_float and any(isinstance(e, float) for e in operands):
        raise DefinitionError(f"a float is needed, not {dtype}")
    exprs = tuple(as_expr(e, dtype) for e in operands)
    if any(e.dtype is not exprs[0].dtype for e in exprs):
        raise DefinitionError(f"the types {exprs[0].dtype} and {exprs[-1].dtype} do not agree")
    return exprs


def _array(e: Expr) -> Any:
    return np.array(e.value, e.dtype.compute.numpy)


def _on_indices(op: str, a: Expr, b: Expr) -> Expr | None:
    if op in ("add", "sub", "mul"):
        left, right = polynomial.terms(a), polynomial.terms(b)
        x, y = (max(map(abs, each.values()), default=0) for each in (left, right))
        if op == "mul":
            fits = x * y < _LARGEST_COEFFICIENT and len(left) * len(right) <= _MOST_TERMS
            return polynomial.multiply(a, b) if fits else None
        sign = 1 if op == "add" else -1
        return polynomial.add(a, b, sign) if max(x, y) < _LARGEST_COEFFICIENT else None
    if b.low < 0:
        return None
    if op == "floordiv" or (op == "div" and a.low >= 0):
        return polynomial.floor_divide(a, b)
    if op == "mod" or (op == "fmod" and a.low >= 0):
        return polynomial.modulo(a, b)
    return select(a < 0, -(-a // b), a // b) if op == "div" else None


def _compare(op: str, a: Expr, b: Expr) -> Expr | None:
    if op == "equal":
        if a is b or at_most(a, b, -1) or at_most(b, a, -1):
            return const(a is b)
        return None
    strict = op == "less"
    if a is b:
        return const(not strict)
    if at_most(a, b, -strict):
        return const(True)
    return const(False) if at_most(b, a, strict - 1) else None


def _on_integers(op: str, a: Expr, b: Expr) -> Expr | None:
    if op in ("less", "less_equal", "equal"):
        return _compare(op, a, b)
    if op in ("min", "max"):
        for small, large in ((a, b), (b, a)):
            if small is large or at_most(small, large):
                return small if op == "min" else large
        pick = min if op == "min" else max
        bounds = pick(a.low, b.low), pick(a.high, b.high)
        return make(op, (a, b), a.dtype, bounds=bounds, is_index=a.is_index and b.is_index)
    if a.is_index and b.is_index and (result := _on_indices(op, a, b)) is not None:
        return result
    if op in ("add", "sub") and b == 0:
        return a
    if op in ("add", "sub", "mul"):
        low, high = {
            "add": (a.low + b.low, a.high + b.high),
            "sub": (a.low - b.high, a.high - b.low),
            "mul": polynomial.product_bounds((a.low, a.high), (b.low, b.high)),
        }[op]
        if a.dtype.range[0] <= low and high <= a.dtype.range[1]:
            return make(op, (a, b), a.dtype, "exact", bounds=(low, high))
    return None


def _on_bools(op: str, a: Expr, b: Expr) -> Expr | None:
    for known, other in ((a, b), (b, a)):
        if op in ("and", "or") and (known.is_const or known is other):
            return known if known.is_const and known.value == (op == "or") else other
    return None


def apply(op: str, *operands: Scalar) -> Expr:
    """A row of `scalars.OPERATIONS` on operands of one type."""
    return _applied(op, _unify(operands))


@remembered
def _applied(op: str, args: tuple[Expr, ...]) -> Expr:
    row, dtype = scalars.OPERATIONS[op], args[0].dtype
    if row.c(dtype) is None:
        raise DefinitionError(f"'{op}' is not defined on {dtype}")
    if all(arg.is_const for arg in args):
        if dtype is INT64 and op in ("add", "sub", "mul"):  # the commonest case, without NumPy
            x, y = args[0].integer, args[1].integer
            return const(x + y if op == "add" else x - y if op == "sub" else x * y)
        value = scalars.compute(op, dtype, *map(_array, args))
        return const(value.item(), row.result or dtype)
    simpler = None
    if len(args) == 2 and dtype.is_integer:
        simpler = _on_integers(op, *args)
    elif len(args) == 2 and dtype is BOOL:
        simpler = _on_bools(op, *args)
    elif op in ("mul", "div") and args[1].is_const and args[1].integer == 1:
        simpler = args[0]
    elif op == "not" and args[0].op == "not":
        simpler = args[0].args[0]
    return make(op, args, row.result or dtype) if simpler is None else simpler


def cast(value: Scalar, dtype: DType) -> Expr:
    e = as_expr(value)
    return e if e.dtype is dtype else convert(e, dtype)


def convert(e: Expr, dtype: DType) -> Expr:
    """A cast that also rounds a narrow type to itself."""
    if STRING in (e.dtype, dtype):
        raise UnsupportedError(f"{e.dtype} cannot be converted to {dtype}")
    if e.is_const:
        return const(scalars.convert(_array(e), dtype).item(), dtype)
    if e.dtype is dtype and (e.op in ("load", "cast") or not dtype.wide):
        return e
    if e.op == "quantize" and dtype is FLOAT32:
        e = cast(e, INT32)
    if (
        dtype.is_float
        or e.dtype.is_float
        or not dtype.range[0] <= e.low <= e.high <= dtype.range[1]
    ):
        return make("cast", (e,), dtype)
    if e.op == "quantize":  # a code that is widened at once need not be narrowed first
        return make("quantize", e.args, dtype, bounds=(e.low, e.high))
    if e.op == "cast" and e.is_exact:
        return cast(e.args[0], dtype)
    return make("cast", (e,), dtype, "exact", bounds=(e.low, e.high))


def _choose(op: str, condition: Scalar, if_true: Scalar, if_false: Scalar) -> Expr:
    test, (a, b) = as_expr(condition, BOOL), _unify((if_true, if_false))
    if test.dtype is not BOOL:
        raise DefinitionError(f"a condition must be bool, not {test.dtype}")
    if test.is_const or a is b:
        return b if test == 0 else a
    if test.op == "not":
        test, a, b = test.args[0], b, a
    if a.is_index and test.op == "equal" and {*test.args} == {a, b}:
        return b
    bounds = min(a.low, b.low), max(a.high, b.high)
    return make(op, (test, a, b), a.dtype, bounds=bounds, is_index=a.is_index and b.is_index)


def select(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Expr:
    """Both values may be computed, so both must be safe to compute."""
    return _choose("select", condition, if_true, if_false)


def guard(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Expr:
    """Only the chosen value is computed, so the other may load out of bounds, or fail."""
    arms = (e for e in (if_true, if_false) if isinstance(e, Expr))
    lazy = any(e.tensors or has(e, "ensure", "foreign") for e in arms)
    return _choose("guard" if lazy else "select", condition, if_true, if_false)


def pick(position: Dim, choices: Sequence[Scalar], choose: Callable[..., Expr] = select) -> Expr:
    """choices[position], for a position that may be known only at run time."""
    if len(choices) == 1:
        return as_expr(choices[0])
    half = len(choices) // 2
    lower, upper = pick(position, choices[:half], choose), choices[half:]
    return choose(as_expr(position) < half, lower, pick(position - half, upper, choose))


def equal(a: Scalar, b: Scalar) -> Expr:
    return apply("equal", a, b)


def minimum(a: Scalar, b: Scalar) -> Expr:
    return apply("min", a, b)


def maximum(a: Scalar, b: Scalar) -> Expr:
    return apply("max", a, b)


def clamp(value: Scalar, low: Scalar, high: Scalar) -> Expr:
    """`high` wins if the bounds cross, and a NaN stays one."""
    return minimum(maximum(value, low), high)


def all_of(conditions: Iterable[Scalar]) -> Expr:
    return fold_left(lambda a, b: a & b, conditions, const(True))


def any_of(conditions: Iterable[Scalar]) -> Expr:
    return fold_left(lambda a, b: a | b, conditions, const(False))


def within(index: Dim, end: Dim) -> Expr:
    return (as_expr(index) >= 0) & (as_expr(index) < end)


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return as_dim(result)


def ceil_divide(a: Dim, b: Dim) -> Dim:
    return as_dim((a + b - 1) // b)


def to_index(value: Scalar, end: Dim | None = None) -> Expr:
    """Trust an integer as an index. Given `end`, the caller vouches that 0 <= value < end."""
    e = cast(value, INT64)
    if e.is_index and (end is None or e.is_const or within(e, end) == 1):
        return e
    if end is None:
        return make("index", (e,), INT64, bounds=(e.low, e.high), is_index=True)
    bounds = 0, max(as_expr(end).high - 1, 0)
    return make("index", (e, as_expr(end)), INT64, bounds=bounds, is_index=True)


def make_reduce(
    operation: str, indices: Sequence[Expr], extents: Sequence[Dim], body: Expr
) -> Expr:
    """Combine `body` over the given variables with a row of `scalars.identity_of`."""
    loops = [(i, as_expr(n)) for i, n in zip(indices, extents) if not i.is_const]
    if any(n == 0 for _, n in loops):
        return const(scalars.identity_of(operation, body.dtype), body.dtype)
    if not loops:
        return body
    apply(operation, body, body)  # refuses a type that the operation does not take
    bound, ends = zip(*loops)
    tag = f"{operation} {[i.key for i in bound]}"
    return make(
        "reduce", (body, *ends), body.dtype, Reduction(operation, bound), tag=tag, binds=bound
    )


def reduce(operation: str, extents: Sequence[Dim], body: Callable[..., Expr]) -> Expr:
    """Combine body(*indices) in any order. Extents may depend on outer indices and on data."""
    ends = [to_index(n) for n in extents]
    indices = [variable(n) for n in ends]
    return make_reduce(operation, indices, ends, body(*indices))


def fold(count: Dim, first: Scalar, step: Callable[[Expr, Expr], Expr]) -> Expr:
    """Replace a state by step(state, k) for each k in range(count), in order."""
    start, end = as_expr(first), to_index(count)
    k, state = variable(end, None), variable(None, dtype=start.dtype)
    if k.is_const:
        return step(start, k)
    body = _unify((state, step(state, k)))[1]
    return make(
        "fold", (start, body, end), start.dtype, Fold(k, state), tag=str(k.key), binds=(k, state)
    )


def after(value: Expr, unused: Iterable[Expr]) -> Expr:
    """`value`, which does not depend on some of its indices; they must be in range all the same."""
    for index in unused:
        if has(index, "ensure"):
            value = make("after", (value, index), value.dtype)
    return value


def rebuild(e: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other operands, simplified again."""
    if all(map(operator.is_, args, e.args)):
        return e
    match e.op:
        case "poly":
            new = {old: to_index(arg) for old, arg in zip(e.args, args)}
            return polynomial.total(
                fold_left(polynomial.multiply, (new[f] for f in factors), const(c))
                for factors, c in e.terms
            )
        case "load":
            return e.source[args]
        case "cast":
            return convert(args[0], e.dtype)
        case "index":
            return to_index(*args)
        case "select" | "guard":
            return (select if e.op == "select" else guard)(*args)
        case "reduce":
            return make_reduce(*e.reduction, args[1:], args[0])
        case "fold":
            return make("fold", args, e.dtype, e.fold, tag=str(e.fold.counter.key), binds=e.fold)
        case "ensure":
            return args[0] if args[1] == 1 else make("ensure", args, e.dtype, e.message)
        case "after":
            return after(args[0], args[1:])
        case "quantize":
            return make(e.op, args, e.dtype, bounds=(e.low, e.high))
        case "intrinsic":
            return make(e.op, args, e.dtype, e.text, tag=e.text, bounds=(e.low, e.high))
        case "bitcast":
            return bitcast(args[0], e.dtype)
        case "foreign":
            return foreign_call(e.function, args, e.dtype)
    return apply(e.op, *(map(to_index, args) if e.is_index else args))


def quantize(
    steps: Expr, zero: Scalar, dtype: DType, low: Scalar | None = None, high: Scalar | None = None
) -> Expr:
    """The one rounding of float32 to a code of up to 16 bits: half to even, plus `zero`, clamped.

    `low` and `high` narrow the type's range, as an activation does.
    """
    assert steps.dtype is FLOAT32 and dtype.is_integer and dtype.bits <= 16
    ends = (own if given is None else given for own, given in zip(dtype.range, (low, high)))
    return make("quantize", (steps, *(cast(n, INT32) for n in (zero, *ends))), dtype)


def bitcast(e: Expr, dtype: DType) -> Expr:
    """The stored bits of `e`, read as another type of the same size."""
    if e.dtype.itemsize != dtype.itemsize or STRING in (e.dtype, dtype):
        raise DefinitionError(f"{e.dtype} and {dtype} differ in size")
    return e if e.dtype is dtype else make("bitcast", (e,), dtype)


def rewrite(root: Expr, visit: Callable[[Expr], Expr], wanted: Callable[[Expr], Any]) -> Expr:
    """Rebuild from the leaves up, applying `visit` to each subexpression that is `wanted`."""
    done: dict[Expr, Expr] = {}

    def run(e: Expr) -> Expr:
        if not wanted(e):
            return e
        if (result := done.get(e)) is None:
            result = done[e] = visit(rebuild(e, tuple([run(arg) for arg in e.args])))
        return result

    return run(root)


def rejoined(root: Expr) -> Expr:
    """With `polynomial.rejoin` applied to every address in it."""
    return rewrite(root, polynomial.rejoin, lambda e: e.vars)


def substitute(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Replace vars and symbols, all at once."""
    keys = frozenset(key for key, value in values.items() if key is not value and not key.is_const)
    done: dict[Expr, Expr] = {key: values[key] for key in keys}

    def run(e: Expr) -> Expr:
        if keys.isdisjoint(e.vars) and keys.isdisjoint(e.symbols):
            return e
        if (result := done.get(e)) is None:
            result = done[e] = rebuild(e, tuple([run(arg) for arg in e.args]))
        return result

    return run(root)


Expr.apply, Expr.cast, Expr.select = apply, cast, select
