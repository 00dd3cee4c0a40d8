"""Collapses Mul, Add, Sub and Div by constants after a dequantisation into its scale and offset.

The zero point is never touched: folded into the offset it would no longer give exact zero, and an
offset is rarely a whole number of steps. An operand that is not constant needs no rule, because
the scheduler computes a dequantisation inside the loop that reads it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onnxc.graph import Graph, Op, Value
from onnxc.ir.dtypes import Array
from onnxc.passes.dequantized import dequantized, small_constant
from onnxc.passes.driver import used_once

_FREE_ELEMENTS = 4096  # broadcasting may grow a scale or an offset to this size

Affine = tuple[Array, Array | None]  # a scale and an offset


def _applied(op_type: str, affine: Affine, c: Array, constant_first: bool) -> Affine | None:
    scale, offset = affine
    match op_type:
        case "Mul":
            return scale * c, None if offset is None else offset * c
        case "Div" if not constant_first:
            return scale / c, None if offset is None else offset / c
        case "Add":
            return scale, c if offset is None else offset + c
        case "Sub" if constant_first:
            return -scale, c if offset is None else c - offset
        case "Sub":
            return scale, -c if offset is None else offset - c
    return None


def combined(op_type: str, affine: Affine, c: Array, constant_first: bool = False) -> Affine | None:
    """`affine` followed by the operator, unless that overflows, underflows or grows too large."""
    most = max(_FREE_ELEMENTS, c.size, *(each.size for each in affine if each is not None))
    met = affine if op_type in ("Mul", "Div") else affine[1:]
    if any(each is not None and np.broadcast(each, c).size > most for each in met):
        return None
    try:
        with np.errstate(all="raise"):
            result = _applied(op_type, affine, c, constant_first)
    except FloatingPointError:
        return None
    is_finite = result and all(each is None or np.isfinite(each).all() for each in result)
    return result if is_finite else None


def collapse_chain(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op("Mul" | "Div" | "Add" | "Sub" as op_type, [a, b]) if not value.node.attributes:
            pass
        case _:
            return None
    for source, other, constant_first in ((a, b, False), (b, a, True)):
        found = dequantized(source)
        if not found or not found.is_constant or (c := small_constant(other)) is None:
            continue
        # Shared sums are scaled once, in their kernel, and patterns such as GELU stay whole.
        if found.holds_sums and not used_once(source):
            continue
        offset = None if found.offset is None else found.offset.array
        if affine := combined(op_type, (found.scale.array, offset), c, constant_first):
            return replace(found, scale=affine[0], offset=affine[1]).add_to(graph)
    return None
