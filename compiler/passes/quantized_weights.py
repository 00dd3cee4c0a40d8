"""Keeps the constant weight of a float MatMul or Gemm quantised, in the file and in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onnxc import ir
from onnxc.graph import Const, Graph, Op, Value
from onnxc.ir.dtypes import Array
from onnxc.passes.dequantized import small_constant

_SMALLEST_BLOCK = 8  # with a scale and a zero point for fewer codes, floats are no larger


class _Weight(NamedTuple):
    """Matrices. Along `axis`, each `block` of codes shares a scale; a size of one broadcasts."""

    codes: Array
    zero: Array
    scale: Array
    axis: int | None = None
    block: int = 0

    def transposed(self) -> _Weight:
        axis = None if self.axis is None else 1 - self.axis
        return _Weight(self.codes.T, self.zero.T, self.scale.T, axis, self.block)


def _weight(value: Any) -> _Weight | None:
    match value:
        case Op("onnxc.Dequantize", [Const(codes), Const(zero), Const(scale)]):
            fits = codes.shape == value.shape
            return _Weight(codes, np.atleast_2d(zero), np.atleast_2d(scale)) if fits else None
        case Op("Transpose", [matrix]) if value.node.attributes.get("perm", [1, 0])[0] == 1:
            weight = _weight(matrix)
            return weight and weight.transposed()
        case Op("DequantizeLinear", [Const(codes), Const(scale), *rest]):
            given = value.node.arguments()
            known = small_constant(rest[0]) if rest else np.zeros_like(scale)
            if known is None:
                return None
            if scale.size > 1 and given["block_size"]:
                return _Weight(codes, known, scale, given["axis"] % 2, given["block_size"])
            shape = (1, -1) if given["axis"] % 2 else (-1, 1)
            return _Weight(codes, known.reshape(shape), scale.reshape(shape))
    return None


def keep_weight_quantized(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op("MatMul" | "Gemm", [Value() as a, Value(rank=2) as b, *rest]):
            weight, given = _weight(b), value.node.attributes
        case _:
            return None
    if weight is None or a.rank < 2 or small_constant(b) is not None:
        return None
    codes, zero, scale, axis, block = weight if given.get("transB") else weight.transposed()
    dtype = ir.dtypes.from_numpy(codes.dtype)
    if axis is None and scale.shape[1] == zero.shape[1] == 1:
        axis, block = 1, codes.shape[1]
    if axis != 1 or block < _SMALLEST_BLOCK or not dtype.is_integer or dtype.bits > 8:
        return None
    codes, shape = codes.astype(np.int16), (len(codes), -(-codes.shape[1] // block))
    lowest = next(n for n in (0, -8, -128) if n <= codes.min())  # codes of 4 bits stay below 16
    y = graph.add(
        "onnxc.BlockedMatMul",
        graph.add("Transpose", a) if given.get("transA") else a,
        (codes - lowest).astype(np.uint8, order="C"),
        np.broadcast_to(scale.astype(np.float32), shape).copy(),
        np.broadcast_to(zero.astype(np.float32) - lowest, shape).copy(),
        block=block,
    )

    def times(term: Any, name: str) -> Value:
        factor = np.array(given.get(name, 1), y.dtype.numpy)
        return term if factor == 1 else graph.add("Mul", term, factor)

    y = times(y, "alpha")
    return graph.add("Add", y, times(rest[0], "beta")) if rest and given.get("beta", 1) else y
