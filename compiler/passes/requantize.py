"""Shortens the way from one quantised tensor to the next.

A QuantizeLinear divides. After integer sums, or arithmetic on dequantised operands, that division
moves into their constant scales, and a Relu or Clip before it becomes a narrower range of codes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxc import ir
from onnxc.graph import Graph, Op, Value
from onnxc.ir import scalars
from onnxc.ir.dtypes import FLOAT32, Array
from onnxc.passes.dequantize_chain import combined
from onnxc.passes.dequantized import Dequantized, dequantized, small_constant
from onnxc.passes.driver import used_once

_USABLE_SCALES = 2.0**-100, 2.0**100  # any code times such a scale is a normal float


@dataclass(frozen=True)
class _Target:
    """A QuantizeLinear of float32 to integers with one constant, positive scale."""

    x: Value
    scale: Array
    zero: Array

    def code(self, real: Array) -> int:
        low, high = map(np.array, ir.dtypes.from_numpy(self.zero.dtype).range)
        with np.errstate(all="ignore"):
            return int(scalars.quantize(real / self.scale, self.zero.astype(np.int32), low, high))


def _target(value: Value) -> _Target | None:
    match value:
        case Op("QuantizeLinear" | "com.microsoft.QuantizeLinear", [Value() as x, given, *rest]):
            scale = small_constant(given)
            zero = small_constant(rest[0]) if rest else np.zeros((), value.dtype.numpy)
        case _:
            return None
    if scale is None or zero is None or scale.size != 1 or not value.dtype.is_integer:
        return None
    in_float32 = value.node.attributes.get("precision", 0) in (0, FLOAT32.code)
    if not in_float32 or x.dtype is not FLOAT32 or scale.dtype != np.float32:
        return None
    is_usable = _USABLE_SCALES[0] < scale.item() < _USABLE_SCALES[1]
    return _Target(x, scale.reshape(()), zero.reshape(())) if is_usable else None


def _without_activation(target: _Target, full: tuple[int, int]) -> tuple[Value, tuple[int, int]]:
    """Rounding keeps order, so clipping the values is clipping the codes."""
    match target.x:
        case Op("Relu", [Value() as x]):
            return x, (int(target.zero), full[1])
        case Op("Clip", [Value() as x, *_]) as clip:
            ends = list(full)
            for side, name in enumerate(("min", "max")):
                if (given := clip.node.arguments()[name]) is not None:
                    known = ir.constant_value(given)
                    if known is None or np.isnan(known).any():
                        return target.x, full
                    ends[side] = target.code(known.reshape(()))
            return x, (min(ends), ends[1])
    return target.x, full


def _divided(graph: Graph, value: Any, unit: Array) -> Value | None:
    """`value / unit` with no division at run time, if that computes no sum twice."""
    if found := dequantized(value):
        if not found.is_constant or (found.holds_sums and not used_once(value)):
            return None
        offset = None if found.offset is None else found.offset.array
        affine = combined("Div", (found.scale.array, offset), unit)
        return affine and replace(found, scale=affine[0], offset=affine[1]).add_to(graph)
    match value:
        case Op("Add" | "Sub" | "Mul" as op_type, [a, b]) if used_once(value):
            if not value.node.attributes and dequantized(a) and dequantized(b):
                left = _divided(graph, a, unit)
                right = graph.value(b) if op_type == "Mul" else _divided(graph, b, unit)
                return left and right and graph.add(op_type, left, right)
    return None


def _has_scale(found: Dequantized, scale: Array) -> bool:
    return found.is_per_tensor and found.is_constant and bool(found.scale.array == scale)


def requantize(graph: Graph, value: Value) -> Value | None:
    if not (target := _target(value)):
        return None
    x, (low, high) = _without_activation(target, value.dtype.range)
    found = dequantized(x)
    if found and not found.holds_sums and found.offset is None:
        if not _has_scale(found, target.scale):
            return None  # between two scales, ties are common and must fall as written
        is_same = found.codes.dtype is value.dtype and found.zero.array == target.zero
        if is_same and (low, high) == value.dtype.range:
            return found.codes
    # In wider codes, one rounding error of float32 is too large a part of a step.
    if value.dtype.bits > 8 or (not used_once(target.x) and x is not target.x):
        return None
    steps = _divided(graph, x, target.scale)
    return steps and graph.add("onnxc.Quantize", steps, target.zero, low=low, high=high)


def quantize_before_concat(graph: Graph, value: Value) -> Value | None:
    """Each part then keeps its codes or is requantised where it is made."""
    target = _target(value)
    match target and target.x:
        case Op("Concat", parts) as joined if target and used_once(joined):
            codes = [graph.add("QuantizeLinear", p, target.scale, target.zero) for p in parts]
            return graph.add("Concat", *codes, **joined.node.attributes)
    return None
