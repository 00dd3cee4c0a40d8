"""Operators that read at indices given as data."""

from __future__ import annotations

from onnxc import ir
from onnxc.ir import Expr, Tensor, checked_index, normalize_axis
from onnxc.ops.registry import op


@op("Gather")
def gather(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normalize_axis(axis, data.rank)
    end = axis + indices.rank

    def element(*i: Expr) -> Expr:
        return data[*i[:axis], checked_index(indices[i[axis:end]], data.shape[axis]), *i[end:]]

    return ir.tensor(ir.replaced(data.shape, axis, *indices.shape), element)
