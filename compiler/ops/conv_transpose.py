"""Transposed convolution, as an ordinary convolution followed by depth-to-space.

Output positions that are equal modulo the stride are one *phase*, and use the same few taps of
the filter. A convolution of stride 1 with one filter for each phase and channel gives them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from onnxc import ir
from onnxc.ir import Dim, Expr, Tensor, forms, require
from onnxc.ir.forms import Window
from onnxc.ops.convolution import AutoPad, Ints, by_channel, edge_pads, filter_shape, per_axis
from onnxc.ops.registry import op


@dataclass(frozen=True)
class _Axis:
    """`crop` positions are dropped from the start of the full output, and `length` are kept."""

    kernel: int
    stride: int
    dilation: int
    crop: Dim
    length: Dim

    @property
    def gap(self) -> int:
        """The dilation of the ordinary convolution. With a stride, zero weights stand for it."""
        return self.dilation if self.stride == 1 else 1

    @property
    def taps(self) -> int:
        return (self.kernel - 1) * self.dilation // (self.stride * self.gap) + 1

    @property
    def skipped(self) -> Dim:
        """Whole strides of the crop, which need not be computed."""
        return ir.scalar(ir.minimum(self.crop // self.stride, (self.taps - 1) * self.gap))

    @property
    def before(self) -> Dim:
        return ir.scalar((self.taps - 1) * self.gap - self.skipped)

    def shifted(self, position: Dim) -> Dim:
        """An output position, counted from the first one that is computed."""
        return position + self.crop - self.skipped * self.stride

    def reach(self, phase: Expr, tap: Expr) -> Expr:
        """The position in the dilated filter that a phase uses at a tap."""
        return phase + (self.taps - 1 - tap) * self.stride * self.gap


def _phase_filters(w: Tensor, axes: Sequence[_Axis], groups: int) -> Tensor:
    """Filters in the order group, phase, channel, so that each pixel's channels stay together."""
    depth = w.shape[0] // groups
    layout = groups, *(axis.stride for axis in axes), w.shape[1]

    def element(m: Expr, c: Expr, *taps: Expr) -> Expr:
        group, *phases, channel = ir.unravel(m, layout)
        reaches = [axis.reach(*each) for axis, *each in zip(axes, phases, taps)]
        source = [reach // axis.dilation for reach, axis in zip(reaches, axes)]
        exists = ir.all_of(
            ir.equal(reach % axis.dilation, 0) & (k < axis.kernel)
            for reach, k, axis in zip(reaches, source, axes)
        )
        return ir.guard(exists, w[group * depth + c, channel, *source], 0)

    filters = ir.tensor((ir.product(layout), depth, *(axis.taps for axis in axes)), element)
    known = ir.constant_value(filters)  # though the zeros make it larger than `w`
    return filters if known is None else ir.constant(known)


def _by_phases(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    axes: Sequence[_Axis],
    groups: int,
    zeros: forms.Zeros | None,
) -> Tensor:
    width = w.shape[1]
    layout = groups, *(axis.stride for axis in axes), width
    shape = x.shape[0], groups * width, *(axis.length for axis in axes)
    frame = Window(
        tuple(axis.taps for axis in axes),
        (1,) * len(axes),
        tuple(axis.gap for axis in axes),
        tuple(axis.before for axis in axes),
        tuple(ir.scalar(ir.ceil_divide(axis.shifted(axis.length), axis.stride)) for axis in axes),
    )
    phased = forms.conv(x, _phase_filters(w, axes, groups), frame, groups, zeros)
    if b is not None:
        require(b.rank == 1 and ir.equal(b.size, shape[1]), "{} is no bias for {}", b.shape, shape)
        repeated = ir.tensor(layout, lambda group, *rest: b[group * width + rest[-1]])
        phased = phased + by_channel(ir.reshape(repeated, [repeated.size]), phased)

    def element(n: Expr, c: Expr, *o: Expr) -> Expr:
        phases = (axis.shifted(k) % axis.stride for axis, k in zip(axes, o))
        coarse = (axis.shifted(k) // axis.stride for axis, k in zip(axes, o))
        return phased[n, ir.ravel((c // width, *phases, c % width), layout), *coarse]

    return ir.tensor(shape, element)


@op("ConvTranspose", widen=True)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
    zeros: forms.Zeros | None = None,  # of quantised operands; the weight's must be 0
) -> Tensor:
    rank = x.rank - 2
    kernel = per_axis(filter_shape(x, w, kernel_shape), rank, "the kernel's shape")
    fits = group > 0 and ir.equal(x.shape[1], w.shape[0]) & ir.equal(w.shape[0] % group, 0)
    require(fits, "cannot convolve {} with the weight {} in {} group(s)", x.shape, w.shape, group)
    steps, gaps = per_axis(strides, rank, "strides"), per_axis(dilations, rank, "dilations")
    edges, extra = edge_pads(pads, rank, auto_pad), list(output_padding or [0] * rank)
    fits = len(extra) == rank and all(0 <= n < 2**31 for n in extra)
    require(fits, "output_padding must be {} numbers that are not negative, not {}", rank, extra)
    wanted = list(output_shape or [])
    if len(wanted) == x.rank:  # some exporters put the batch and the channels first
        wanted = wanted[2:]
    require(len(wanted) in (0, rank), "output_shape {} does not suit {}", wanted, x.shape)

    def axis(k: int, size: Dim) -> _Axis:
        full = steps[k] * (size - 1) + extra[k] + (kernel[k] - 1) * gaps[k] + 1
        if wanted or auto_pad.startswith("SAME"):
            length = wanted[k] if wanted else size * steps[k]
            excess = ir.maximum(full - length, 0)  # a longer output grows at its end
            crop = ir.scalar((excess + int(auto_pad != "SAME_UPPER")) // 2)
        else:
            crop, length = edges[k], full - edges[k] - edges[rank + k]
        return _Axis(kernel[k], steps[k], gaps[k], crop, ir.dimension(length, "an output size"))

    axes = [axis(k, size) for k, size in enumerate(x.shape[2:])]
    return _by_phases(x, w, b, axes, group, zeros)
