"""Convolution in which each filter sees one channel, or the few of a group that fits in a vector.

A lane multiplies only its own channel. In a group, the sums move on by one lane after each pass
over the filter, so each meets every channel and ends in the lane of its own filter.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, TypeVar

from onnxc import ir
from onnxc.ir import Dim, Expr, Read, Result, Tensor, forms
from onnxc.ir.call import Band, Banded, Reach
from onnxc.ir.dtypes import FLOAT32, INT32, DType
from onnxc.kernels import cost
from onnxc.kernels.integers import centred
from onnxc.kernels.packing import precomputed, rounded_up
from onnxc.units import Unit

_AXES = 3  # planes, rows and columns; a convolution with fewer has just one of the first
_EXACT_TAPS = 2**24 // 255**2  # float32 holds the integer sums of this many products exactly
_WIDEST_FILTER = 32
_FEWEST_PIXELS = 4  # that are summed at once
_MOST_LINES = 1024
_MOST_RING_BYTES = 512 * 1024
_ROWS = 32  # of the output, that one block of channels goes down before the next

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """The numbers of `support/depthwise_row.c.j2`."""

    lines: int  # of the input under the filter
    width: int
    stride: int
    gap: int
    group: int  # channels that a filter sees
    pixels: int  # that are summed at once
    pitch: int  # from one pixel of the sums, or tap of the weights, to the next
    step: int  # from one pixel of the input to the next
    ahead: int  # lines below the filter that are fetched for the next row
    inside: range  # of the columns that `pixels` read, those that are never padding
    sums: DType

    @property
    def name(self) -> str:
        numbers = self.stride, self.gap, self.group, self.pixels, self.pitch, self.step, self.ahead
        inside = f"{self.inside.start}to{self.inside.stop}"
        return f"{self.sums}_{self.lines}x{self.width}_{'_'.join(map(str, numbers))}_{inside}"

    @property
    def new_columns(self) -> list[int]:
        """Those that the pixels before these did not read."""
        return [column for column, _ in self.uses][-self.pixels * self.stride :]

    @property
    def uses(self) -> list[tuple[int, list[tuple[int, int]]]]:
        """Each column of the input, with the pixels that it adds to and by which taps."""
        found: dict[int, list[tuple[int, int]]] = {}
        for tap in range(self.width):
            for pixel in range(self.pixels):
                found.setdefault(pixel * self.stride + tap * self.gap, []).append((pixel, tap))
        return sorted(found.items())

    def turn(self, lanes: int) -> list[int]:
        """The lane from which each takes its sum between two passes."""
        return [k - k % self.group + (k + 1) % self.group for k in range(lanes)]


@dataclass(frozen=True)
class _Blocks:
    """Channels in `count` blocks of `width`. The last has the rest, and no less than a vector."""

    count: int
    width: int
    last: int
    pitch: int  # has room for either


def _blocks(unit: Unit, channels: int) -> _Blocks:
    panel = unit.floats.panel
    width = unit.floats.block if unit.has_caches else panel
    count = max((channels - unit.lanes) // width + 1, 1)
    last = channels - (count - 1) * width
    return _Blocks(count, width, last, max(last + -last % panel, width * (count > 1)))


def plans(form: forms.Conv, unit: Unit) -> Iterator[cost.Plan]:
    (filters, group), kernel = form.w.shape[:2], form.window.kernel
    if form.groups == 1 or not isinstance(filters, int) or not isinstance(group, int):
        return
    if group > 1 and (unit.lanes % group or filters != form.groups * group):
        return
    if len(kernel) > _AXES or kernel[-1] > _WIDEST_FILTER or prod(kernel[:-1]) > _MOST_LINES:
        return
    if form.zeros and group * prod(kernel) > _EXACT_TAPS:
        return
    outputs = cost.count(form.x.shape[0], rounded_up(filters, unit.lanes), *form.window.output)
    cycles = outputs * group * prod(kernel) / unit.floats.per_cycle
    cycles += cost.pass_cycles(unit, outputs, 2 + group)
    yield cost.Plan("depthwise", cycles, partial(_depthwise, form, unit, filters, group))


def _on_all_axes(given: Sequence[T], otherwise: T) -> tuple[T, ...]:
    return *[otherwise] * (_AXES - len(given)), *given


def _packed(form: forms.Conv, blocks: _Blocks, group: int) -> Tensor:
    """[block, pass, tap, lane]."""
    w, taps = form.w, prod(form.window.kernel)
    real = (centred(w, form.zeros.right, 0, INT32) if form.zeros else w).astype(FLOAT32)
    flat = ir.reshape(real, [w.shape[0], group, taps])

    def weight(block: Expr, turns: Expr, tap: Expr, lane: Expr) -> Expr:
        channel = block * blocks.width + lane
        summing = channel // group * group + (channel + turns + 1) % group
        return ir.guard(summing < w.shape[0], flat[summing, channel % group, tap], 0)

    return precomputed(ir.tensor([blocks.count, group, taps, blocks.pitch], weight))


def _pixels(unit: Unit, width: Dim) -> int:
    """As many as hide the latency, and few that are wasted."""
    if isinstance(width, int) and width < 4 * unit.chains:
        return min(range(_FEWEST_PIXELS, unit.chains + 1), key=lambda n: (-width % n, -n))
    return unit.chains


def _inside(form: forms.Conv, pixels: int, span: int) -> range:
    """The first pixels of a row have the most padding on their left, the last on their right."""
    window, size = form.window, form.x.shape[-1]
    width, before, stride = window.output[-1], window.before[-1], window.strides[-1]
    if not (isinstance(size, int) and isinstance(width, int) and isinstance(before, int)):
        return range(0)
    end = min(size + before, (width - 1) * stride + span)
    step = pixels if len(window.kernel) > 1 else 1  # a band of one row may start at any pixel
    return range(max(before, 0), end - (width - 1) // step * step * stride) or range(0)


def _stored_in(order: Sequence[int], x: Tensor) -> Tensor:
    """A view of a copy, whose axes lie in that order."""
    turned = ir.transpose(x, order)

    def place(*i: Expr) -> list[Dim]:
        return [ir.ravel(i, turned.shape)]

    flat = ir.Scatter(
        [x.size], [ir.write(turned.shape, place, lambda *i: turned[i], distinct=True)]
    )
    return ir.tensor(x.shape, lambda *i: flat[place(*(i[axis] for axis in order))])


def _depthwise(form: forms.Conv, unit: Unit, filters: int, group: int) -> Tensor | None:
    x, window, zeros = form.x, form.window, form.zeros
    rank, repeats = len(window.kernel), filters // (form.groups * group)
    kernel, strides, gaps = (
        _on_all_axes(each, 1) for each in (window.kernel, window.strides, window.dilations)
    )
    spans = [(k - 1) * gap + 1 for k, gap in zip(kernel, gaps)]
    blocks, width = _blocks(unit, filters), window.output[-1]
    pixels, held_lines = _pixels(unit, width), kernel[0] * spans[1]

    # The input rows under the filter should stay in the L1 cache.
    fitting = unit.caches[0] * 7 // 8 // (FLOAT32.itemsize * blocks.pitch * held_lines * strides[2])
    strip = max(fitting // pixels, 2) * pixels
    if isinstance(width, int):
        strip = ir.hint(rounded_up(ir.ceil_divide(width, ir.ceil_divide(width, strip)), pixels))
    line = ((strip - 1) * strides[2] + spans[2]) * blocks.pitch
    in_place = not zeros and repeats == 1 and filters >= unit.lanes
    ring = 0 if in_place else held_lines * line
    if ring * FLOAT32.itemsize > _MOST_RING_BYTES:
        return None

    order = (0, *range(2, rank + 2), 1)
    if in_place:
        image = Read(x, order, dense=2)
    else:
        if unit.has_caches and cost.lies_channels_first(x):
            x = _stored_in(order, x)  # sooner than a gather for each vector
        # In one step from the codes, so that they are what is stored, and not floats.
        real = centred(x, zeros.left, 0, FLOAT32) if zeros else x
        shape = [x.shape[0], filters, *x.shape[2:]]
        image = Read(ir.tensor(shape, lambda n, c, *i: real[n, c // repeats, *i]), inline=True)

    def tiling(band: Band) -> tuple[Mapping[str, Any], Dim]:
        starts = _on_all_axes([band.first, *[0] * (rank - 1)], 0)
        counts = _on_all_axes([band.count, *window.output[1:]], 1)
        across = ir.ceil_divide(counts[2], strip) * blocks.count
        params = {"first_image": band.image, "starts": starts, "counts": counts, "across": across}
        return params, ir.product([band.images, *counts[:2], across])

    output = Result(INT32 if zeros else FLOAT32, (x.shape[0], filters, *window.output), order)
    whole, tasks = tiling(Band(0, x.shape[0], 0, window.output[0]))
    row = Row(
        lines=kernel[0] * kernel[1],
        width=kernel[2],
        stride=strides[2],
        gap=gaps[2],
        group=group,
        pixels=pixels,
        pitch=blocks.pitch,
        step=filters if in_place else blocks.pitch,
        ahead=min(strides[1], spans[1]) if in_place and rank > 1 and unit.has_caches else 0,
        inside=_inside(form, pixels, spans[2]),
        sums=output.dtype,
    )
    ir.Call(
        "depthwise",
        {"image": image, "weights": _packed(form, blocks, group)},
        {"output": output},
        {
            **whole,
            "row": row,
            "blocks": blocks,
            "in_place": in_place,
            "idle_lanes": filters < unit.lanes,
            "last_vectors": [max(n - unit.lanes, 0) for n in (blocks.width, blocks.last)],
            "rank": rank,
            "sizes": _on_all_axes(x.shape[2:], 1),
            "kernel": kernel,
            "strides": strides,
            "gaps": gaps,
            "before": _on_all_axes(window.before, 0),
            "spans": spans,
            "most_rows": _ROWS,
            "strip": strip,
            "line": line,
        },
        tasks=tasks,
        work=ir.product([*output.shape, 2 * group * prod(kernel) + 24]),
        scratch=FLOAT32.itemsize * (ring + strip * blocks.pitch),
        fused="output",
        banded=Banded({"image": Reach(window.strides[0], window.before[0], spans[-rank])}, tiling),
    )
    return output
