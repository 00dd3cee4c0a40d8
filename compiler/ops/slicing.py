"""Operators that take regular parts of a tensor."""

from __future__ import annotations

from onnxc import ir
from onnxc.ir import Dim, Expr, Tensor, as_expr, clamp, integers, require, select
from onnxc.limits import MAX_TENSOR_BYTES
from onnxc.ops.registry import op

_FAR = MAX_TENSOR_BYTES + 1  # beyond the end of any axis


def _near(value: Dim) -> Expr:
    """The same bound or step, in a range where arithmetic cannot overflow."""
    e = as_expr(value)
    return e if e.op == "poly" else ir.to_index(clamp(e, -_FAR, _FAR))


def _position(bound: Dim, size: Dim, low: Expr, high: Expr) -> Expr:
    e = _near(bound)
    if e.is_const and abs(e.attr) == _FAR:
        return high if e.attr > 0 else ir.minimum(low, high)
    return clamp(select(e < 0, e + size, e), low, high)


def slice_axis(size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first position, the count and the step."""
    stride = _near(step)
    require(~ir.equal(stride, 0), "a step is 0")
    back = select(stride < 0, 1, 0)
    first = _position(start, size, as_expr(0), size - back)
    last = _position(end, size, -back, size - back)
    distance = ir.maximum(select(stride < 0, first - last, last - first), 0)
    count = ir.ceil_divide(distance, ir.maximum(abs(stride), 1))
    return ir.scalar(first), ir.dimension(count), ir.scalar(stride)


@op("Slice")
def slice_(
    data: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    begins, finishes = integers(starts), integers(ends)
    chosen = range(len(begins)) if axes is None else integers(axes)
    strides = [1] * len(begins) if steps is None else integers(steps)
    same_length = len(begins) == len(finishes) == len(chosen) == len(strides)
    require(same_length, "starts, ends, axes and steps differ in length")
    ir.axis_mask(chosen, data.rank)
    ranges = []
    for k, size in enumerate(data.shape):
        bounds = [as_expr(0), as_expr(_FAR), as_expr(1)]
        for axis, *given in zip(chosen, begins, finishes, strides):
            here = ir.equal(axis, k) | ir.equal(axis, k - data.rank)
            bounds = [select(here, new, old) for new, old in zip(given, bounds)]
        ranges.append(slice_axis(size, *bounds))
    if all(
        first == 0 and count == n and step == 1
        for (first, count, step), n in zip(ranges, data.shape)
    ):
        return data
    shape = [count for _, count, _ in ranges]
    return ir.tensor(
        shape, lambda *i: data[[first + k * step for k, (first, _, step) in zip(i, ranges)]]
    )
