"""Reads arithmetic in the graph, whichever way an exporter has spelt it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes

from onnxc.graph import Const, Op, Value


def operands(value: Any, op_type: str) -> list[Any]:
    """Empty unless `value` is that operator with no attribute, such as old opsets' `axis`."""
    is_plain = isinstance(value, Op) and value.op_type == op_type and not value.node.attributes
    return value.operands if is_plain else []


def either_way(value: Any, op_type: str) -> list[tuple[Any, Any]]:
    """The two operands of a commutative operator, in both orders."""
    match operands(value, op_type):
        case [a, b]:
            return [(a, b), (b, a)]
    return []


def number(value: Any) -> float | None:
    """The value of a constant of one finite element."""
    if isinstance(value, Const) and value.array.size == 1:
        result = float(value.array.flat[0])
        return result if math.isfinite(result) else None
    return None


def is_about(given: float, wanted: float, like: Value) -> bool:
    """Whether they differ only as a few roundings in the type of `like` can."""
    return math.isclose(given, wanted, rel_tol=2 * float(ml_dtypes.finfo(like.dtype.numpy).eps))


def _unscaled(value: Value) -> tuple[Value, float] | None:
    for other, factor in either_way(value, "Mul"):
        if (known := number(factor)) is not None:
            return other, known
    match operands(value, "Div"):
        case [other, divisor] if known := number(divisor):
            return other, 1 / known
    return None


def multiples(value: Value) -> Iterator[tuple[Value, float]]:
    """Each (other, factor) for which value = other * factor, starting with (value, 1)."""
    factor = 1.0
    yield value, factor
    while value.dtype.is_float and (step := _unscaled(value)) and step[0].shape == value.shape:
        value, factor = step[0], factor * step[1]
        yield value, factor
