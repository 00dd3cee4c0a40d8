"""Runs Conv, ConvTranspose, MatMul and Gemm of dequantised bytes on the bytes themselves.

The result is again a dequantisation, of int32 sums, so the other rules carry on from it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from onnxc import ir
from onnxc.graph import Const, Graph, Op, Value
from onnxc.ir.dtypes import INT8, INT32, UINT8
from onnxc.passes.dequantized import Dequantized, dequantized, reshaped, small_constant
from onnxc.passes.integer_movement import transposed

_FEW_ROUNDINGS = 2.0**-21  # relative, in float32


def _bytes(value: Any) -> Dequantized | None:
    found = dequantized(value)
    if found and found.offset is None and found.codes.dtype in (INT8, UINT8):
        return found if found.codes.shape == value.shape else None
    return None


def _varying_axes(found: Dequantized) -> set[int]:
    """The axes of the codes along which the scale or the zero point changes."""
    return {
        axis + found.codes.rank - each.rank
        for each in found.parameters
        for axis, size in enumerate(each.shape)
        if size != 1
    }


def _room(depth: ir.Dim, *factors: Dequantized) -> int:
    """What is left of int32 after the largest sum of `depth` products; negative if none is."""
    largest = int(ir.as_expr(depth).high)
    for found in factors:
        low, high = found.codes.dtype.range
        zeros = found.zero.array if isinstance(found.zero, Const) else np.array([low, high])
        largest *= max(high - int(zeros.min(initial=high)), int(zeros.max(initial=low)) - low)
    return int(INT32.range[1]) - largest


def _with_bias(graph: Graph, sums: Value, scale: Value, bias: Value | None, room: int) -> Value:
    """A bias of a whole number of steps is added as an integer, and any other as a float."""
    found = Dequantized(sums, np.int32(0), scale)
    if bias is None:
        return found.add_to(graph)
    if isinstance(scale, Const) and (values := small_constant(bias)) is not None:
        with np.errstate(all="ignore"):
            steps = values.astype(np.float64) / scale.array
        whole = np.rint(steps)
        if np.all(np.abs(whole) <= room) and np.allclose(steps, whole, _FEW_ROUNDINGS, 0):
            return replace(found, zero=(-whole).astype(np.int32)).add_to(graph)
    return graph.add("Add", found.add_to(graph), bias)


def _flat(graph: Graph, operand: Value, trailing: int = 0) -> Value:
    """A scalar as it is; anything else as a vector, with `trailing` more axes of size one."""
    return reshaped(graph, operand, (operand.size, *[1] * trailing)) if operand.rank else operand


def integer_conv(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op("Conv" | "ConvTranspose", [image, filters, *rest]):
            x, w, attributes = _bytes(image), _bytes(filters), value.node.attributes
        case _:
            return None
    if not x or not w or _varying_axes(x):
        return None
    if value.op_type == "Conv":
        if not _varying_axes(w) <= {0}:
            return None
        depth = ir.product(w.codes.shape[1:])
        zero = _flat(graph, w.zero)
        sums = graph.add("ConvInteger", x.codes, w.codes, x.zero, zero, **attributes)
    else:
        per_channel = {1} if attributes.get("group", 1) == 1 else set()
        is_symmetric = isinstance(w.zero, Const) and not w.zero.array.any()
        if not _varying_axes(w) <= per_channel or not is_symmetric:
            return None
        depth = ir.product(ir.replaced(w.codes.shape, 1))
        sums = graph.add("onnxc.ConvTransposeInteger", x.codes, w.codes, x.zero, given=attributes)
    if (room := _room(depth, x, w)) < 0:
        return None
    spatial = value.rank - 2
    scale = graph.add("Mul", x.scale, _flat(graph, w.scale, spatial))
    bias = _flat(graph, rest[0], spatial) if rest and isinstance(rest[0], Value) else None
    return _with_bias(graph, sums, scale, bias, room)


def _times(graph: Graph, value: Value, factor: float) -> Value:
    return value if factor == 1 else graph.add("Mul", value, np.float32(factor))


def integer_matmul(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op("MatMul" | "Gemm", [left, right, *rest]):
            a, b, given = _bytes(left), _bytes(right), value.node.attributes
        case _:
            return None
    if not a or not b:
        return None
    a = transposed(graph, a, [1, 0]) if given.get("transA") else a
    b = transposed(graph, b, [1, 0]) if given.get("transB") else b
    has_vector = 1 in (a.codes.rank, b.codes.rank)
    for found, line in ((a, a.codes.rank - 2), (b, b.codes.rank - 1)):
        # A scale on the summed axis cannot be applied after the sum.
        if not _varying_axes(found) <= (set() if has_vector else {line}):
            return None
    if (room := _room(a.codes.shape[-1], a, b)) < 0:
        return None
    sums = graph.add("MatMulInteger", a.codes, b.codes, a.zero, b.zero)
    scale = graph.add("Mul", _times(graph, a.scale, given.get("alpha", 1)), b.scale)
    bias, beta = rest[0] if rest else None, given.get("beta", 1)
    bias = _times(graph, bias, beta) if isinstance(bias, Value) and beta != 0 else None
    return _with_bias(graph, sums, scale, bias, room)
