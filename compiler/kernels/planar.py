"""Convolution with so few channels that the lanes are better filled with the pixels of a line.

The input is copied once, channels first and with its padding. A stride along the line is undone
there too: pixels that are equal modulo the stride lie together. Every tap is then a fixed offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod

from onnxc import ir
from onnxc.ir import Dim, Expr, Result, Shape, Tensor, forms
from onnxc.ir.dtypes import FLOAT32
from onnxc.kernels import cost
from onnxc.kernels.packing import precomputed, rounded_up
from onnxc.units import Unit

_MOST_FILTERS = 8  # in a tile
_GATHERING_CYCLES = 2  # for each element of a copy that both pads and transposes


def _vectors(unit: Unit, filters: int, width: Dim) -> int:
    """Of pixels, in a tile. Each takes a register for every filter, and one for the input."""
    most = min((unit.registers - 1) // (filters + 1), unit.chains)
    if not isinstance(width, int):
        return min(most, unit.chains // 2)
    needed = -(-width // unit.lanes)
    return -(-needed // -(-needed // most))


def _frame_shape(form: forms.Conv, strip: int) -> Shape:
    """[images, channels, lines..., phases, pixels]."""
    *lines, (width, stride, span) = (
        (count, stride, (k - 1) * gap)
        for count, stride, k, gap in zip(
            form.window.output, form.window.strides, form.window.kernel, form.window.dilations
        )
    )
    heights = (ir.scalar(ir.maximum((n - 1) * step + reach + 1, 0)) for n, step, reach in lines)
    pixels = ir.as_dim(rounded_up(width, strip) + span // stride)
    return *form.x.shape[:2], *heights, min(stride, span + 1), pixels


def plans(form: forms.Conv, unit: Unit) -> Iterator[cost.Plan]:
    in_group, depth = ir.as_dim(form.w.shape[0] // form.groups), form.w.shape[1]
    if form.zeros or not isinstance(in_group, int) or in_group == 0 or unit.lanes == 1:
        return
    filters = max(n for n in range(1, _MOST_FILTERS + 1) if in_group % n == 0)
    *lines, width = form.window.output
    vectors = _vectors(unit, filters, width)
    strip = vectors * unit.lanes
    sums = cost.count(form.x.shape[0], form.w.shape[0], *lines, rounded_up(width, strip))
    # Loads that straddle cache lines, and too few sums, each halve the speed.
    slowness = max(2 / filters, unit.chains / (filters * vectors), 1)
    cycles = sums * cost.count(depth, *form.window.kernel) * slowness / unit.floats.per_cycle
    frame = cost.count(*_frame_shape(form, strip))
    cycles += cost.pass_cycles(unit, frame + sums, 2) + cost.transposing_cycles(
        form.w.shape[0], sums
    )
    if form.x.shape[1] != 1 and not cost.lies_channels_first(form.x):
        cycles += frame * _GATHERING_CYCLES
    yield cost.Plan("planar", cycles, partial(_planar, form, unit, filters, vectors))


def _planar(form: forms.Conv, unit: Unit, filters: int, vectors: int) -> Tensor:
    x, w, window, strip = form.x, form.w, form.window, vectors * unit.lanes
    shape, stride, taps = _frame_shape(form, strip), window.strides[-1], w.shape[1:]

    def framed(n: Expr, c: Expr, *i: Expr) -> Expr:
        place = *i[:-2], i[-1] * stride + i[-2]
        source = [ir.as_expr(k - before) for k, before in zip(place, window.before)]
        return ir.guard(ir.all_of(map(ir.within, source, x.shape[2:])), x[n, c, *source], 0)

    def offset(c: Expr, *tap: Expr) -> Expr:
        *lines, along = (k * gap for k, gap in zip(tap, window.dilations))
        return ir.as_expr(ir.ravel([c, *lines, along % stride, along // stride], shape[1:]))

    tiles = ir.as_dim(w.shape[0] // (form.groups * filters))
    weights = ir.swap_last(ir.reshape(w, [form.groups * tiles, filters, ir.product(taps)]))
    output = Result(FLOAT32, (x.shape[0], w.shape[0], *window.output))
    lines = x.shape[0], form.groups, *window.output[:-1]
    ir.Call(
        "planar",
        {
            "image": ir.tensor(shape, framed),
            "weights": precomputed(weights),
            "offsets": precomputed(ir.tensor(taps, offset)),
        },
        {"output": output},
        {
            "lines": lines,
            "line_count": ir.product(lines),
            "strides": window.strides,
            "depth": w.shape[1],
            "tiles": tiles,
            "filters": filters,
            "vectors": vectors,
            "strip": strip,
            "strips": ir.ceil_divide(window.output[-1], strip),
        },
        tasks=ir.product([*lines, ir.ceil_divide(window.output[-1], strip)]),
        work=ir.product([2 * prod(window.kernel), w.shape[1], *output.shape]),
        scratch=filters * strip * FLOAT32.itemsize,
        fused="output",
    )
    return output
