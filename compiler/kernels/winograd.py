"""3 x 3 convolution by Winograd's minimal filtering, F(2, 3) and F(4, 3).

In three dimensions, the planes under the filter count as further channels.

The integer form is exact. Its filter transform is scaled by 24, and its last row by 6 to fit
int16. The sums wrap around in 32 bits and come out 576 = 9 * 64 times too large, which a product
with the inverse of 9 and a shift undo, provided that the true sum is below 2^25.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod

import numpy as np

from onnxc import ir
from onnxc.ir import Dim, Read, Result, Tensor, forms, hint
from onnxc.ir.dtypes import BFLOAT16, FLOAT32, INT16, Array
from onnxc.kernels import cost
from onnxc.kernels.integers import centred
from onnxc.kernels.packing import packed
from onnxc.kernels.rounding import is_widened
from onnxc.kernels.tiles import tile_table
from onnxc.units import Microkernel, Unit
from onnxc.units.unit import CACHE_LINE

_FILTER_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
_INTEGER_TRANSFORM = np.rint(_FILTER_TRANSFORMS[4] * np.array([[24]] * 5 + [[6]]))
_LEAST_PRODUCTS = 4_000_000  # below this there is nothing to gain for the rounding error
_MOST_CHANNELS = 2048
_TRANSFORM_OPERATIONS = 5  # for each point of a patch
_GRAIN = 2  # patches in a task


def _transformed(weights: Array, transform: Array) -> Array:
    """[filters, channels, 3, 3] as [points, channels, filters]."""
    both = np.kron(transform, transform)
    flat = weights.transpose(2, 3, 1, 0).reshape(9, -1)
    result: Array = (both @ flat).reshape(len(both), weights.shape[1], -1)
    return result


def _integer_weights(weights: Array, zeros: forms.Zeros) -> Array | None:
    zero = ir.constant_value(zeros.left)
    low, high = zeros.left.dtype.range
    largest = 255 if zero is None else max(int(zero) - low, high - int(zero))
    transformed = _transformed(weights, _INTEGER_TRANSFORM)
    fits = np.abs(weights).sum(axis=(1, 2, 3), dtype=np.int64).max() * largest < 2**25
    return transformed.astype(np.int16) if fits and np.abs(transformed).max() < 2**15 else None


def _grid(form: forms.Conv, size: int) -> list[Dim]:
    """How many patches there are along each axis."""
    *planes, height, width = form.window.output
    return [form.x.shape[0], *planes, ir.ceil_divide(height, size), ir.ceil_divide(width, size)]


def _sizes(form: forms.Conv, kernel: Microkernel) -> tuple[int, ...]:
    if form.zeros:
        return (4,) if kernel.right is INT16 else ()
    if kernel.left is BFLOAT16:  # F(4, 3) magnifies rounding, and a bfloat16 image needs none
        return () if is_widened(form.x) else (2,)
    return (2, 4) if kernel.right is FLOAT32 else ()


def plans(form: forms.Conv, unit: Unit) -> Iterator[cost.Plan]:
    window = form.window
    in_plane = window.kernel[-2:], window.strides[-2:], window.dilations[-2:]
    if in_plane != ((3, 3), (1, 1), (1, 1)) or form.groups != 1 or form.w.constant_bytes is None:
        return
    filters, channels = map(hint, form.w.shape[:2])
    depth = channels * prod(window.kernel[:-2])
    if (
        9 * cost.count(*_grid(form, 1)) * depth * filters < _LEAST_PRODUCTS
        or depth > _MOST_CHANNELS
    ):
        return
    for kernel in unit.microkernels:
        if channels < unit.lanes * kernel.group or channels % kernel.group:
            continue
        for size in _sizes(form, kernel):
            patches, points = cost.count(*_grid(form, size)), (size + 2) ** 2
            values = patches * points * (depth + filters)
            cycles = cost.product_cycles(unit, kernel, points, patches, depth, filters)
            cycles += cost.pass_cycles(unit, values, _TRANSFORM_OPERATIONS)
            build = partial(_winograd, form, unit, kernel, size)
            method = f"winograd F({size}, 3){' rounded' * (kernel.left is BFLOAT16)}"
            yield cost.Plan(method, cycles, build)


def _weights(form: forms.Conv, size: int) -> Array | None:
    weights = ir.constant_value(centred(form.w, form.zeros.right, 0) if form.zeros else form.w)
    if weights is None or not np.isfinite(weights).all():
        return None
    weights = np.moveaxis(weights, 1, -3).reshape(len(weights), -1, 3, 3)
    if form.zeros:
        return _integer_weights(weights, form.zeros)
    return _transformed(weights, _FILTER_TRANSFORMS[size]).astype(np.float32)


def _odd_lines(elements: int, itemsize: int) -> int:
    """Rounds up to an odd number of cache lines, so that points do not compete for one set."""
    return (-(-elements * itemsize // CACHE_LINE) | 1) * CACHE_LINE // itemsize


def _winograd(form: forms.Conv, unit: Unit, kernel: Microkernel, size: int) -> Tensor | None:
    if (weights := _weights(form, size)) is None:
        return None
    x = centred(form.x, form.zeros.left, 0) if form.zeros else form.x
    points, channels, filters = weights.shape
    order, left, sums = (0, *range(2, x.rank), 1), kernel.left.itemsize, kernel.sums.itemsize
    grid = _grid(form, size)
    patches = ir.product(grid)
    # Weights that overflow the L2 cache are worth using on more patches at once.
    strip = kernel.height * (8 if channels * filters > unit.caches[1] // CACHE_LINE else 4)
    input_step = _odd_lines(strip * channels, left)
    sums_step = _odd_lines(strip * kernel.block, sums)
    output = Result(kernel.sums, (x.shape[0], filters, *form.window.output), order)
    ir.Call(
        "winograd",
        {
            "image": Read(x, order, dense=1),
            "weights": packed(ir.constant(weights[:, None]), kernel),
            "padding": ir.constant(np.zeros(hint(form.w.shape[1])), x.dtype),
        },
        {"output": output},
        {
            "kernel": kernel,
            "tiles": tile_table(unit, kernel, None, filters),
            "size": size,
            "read": x.dtype.c_storage,
            "window": form.window,
            "depth": channels,
            "grid": grid,
            "rows": patches,
            "grain": _GRAIN,
            "strip": strip,
            "input_step": input_step,
            "sums_step": sums_step,
        },
        tasks=ir.ceil_divide(patches, _GRAIN) * ir.ceil_divide(filters, kernel.block),
        work=patches * 2 * points * channels * filters,
        scratch=points * (input_step * left + sums_step * sums) + size * size * kernel.block * sums,
        fused="output",
    )
    return output
