"""Softmax and the norms."""

from __future__ import annotations

from onnxc import ir
from onnxc.ir import Tensor, forms, normalize_axis
from onnxc.ops.registry import op


@op("Softmax", since=13, widen=True)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return ir.move_axis(forms.softmax(ir.move_axis(x, axis, -1)), -1, axis)


@op("Softmax", widen=True)
def flattened_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    rows = ir.reshape(x, [*x.shape[:axis], ir.product(x.shape[axis:])])
    return ir.reshape(forms.softmax(rows), x.shape)
