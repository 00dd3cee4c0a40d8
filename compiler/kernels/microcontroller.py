"""Products of 8-bit codes for a microcontroller, on the microkernels of `ox_bytes.h`.

They take one or two pixels at a time through all filters, so they need next to no scratch memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from onnxc import ir
from onnxc.ir import Dim, Expr, Read, Result, Shape, Tensor, forms, unravel, variable
from onnxc.ir.call import Band, Banded, Reach
from onnxc.ir.dtypes import INT8, INT32
from onnxc.ir.forms import Window
from onnxc.kernels import cost, integers
from onnxc.kernels.packing import padded_to, precomputed, rounded_up
from onnxc.units import Core

_LARGEST_PRODUCT = 128 * 128
_DEEPEST = INT32.range[1] // _LARGEST_PRODUCT  # terms of a sum that cannot wrap around
_POINTER_BYTES = 4

Multiply = Callable[[Tensor, Tensor, Tensor], Tensor]  # of int8 codes, their zero point and weights


def plans(form: forms.Conv | forms.MatMul, shape: Shape, core: Core | None) -> Iterator[cost.Plan]:
    if core is None:
        return
    is_conv = isinstance(form, forms.Conv)
    x, w = (form.x, form.w) if isinstance(form, forms.Conv) else (form.a, form.b)
    zeros, sizes = form.zeros, w.static_shape
    if not zeros or zeros.left.rank or not integers.is_eight_bit(x, w) or not sizes or 0 in sizes:
        return
    depth = prod(sizes[1:]) if is_conv else sizes[-2]
    if depth > _DEEPEST or (not is_conv and prod(sizes[:-2]) > 1):
        return
    multiply: Multiply
    if isinstance(form, forms.MatMul):
        w = ir.swap_last(ir.reshape(w, sizes[-2:]))
        name, multiply, axis, groups = "bytes", partial(_matmul, core, shape), len(shape) - 1, 1
    elif form.groups > 1 and sizes[1] == 1:
        name, multiply, axis, groups = "byte depthwise", partial(_depthwise, core, form), 1, 0
    else:
        name, multiply, axis, groups = "bytes", partial(_conv, core, form), 1, form.groups
    build = partial(_with_zero_points, multiply, x, w, zeros, axis, groups or sizes[0])
    yield cost.Plan(name, cost.count(*shape, depth) / core.per_cycle, build)


def _with_zero_points(
    multiply: Multiply, x: Tensor, w: Tensor, zeros: forms.Zeros, axis: int, groups: int
) -> Tensor:
    """`w` has its filters first, and the result has them on `axis`."""
    codes, zero = (integers.recoded(each, INT8) for each in (x, zeros.left))
    weights, weight_zero = integers.signed_weights(w, zeros.right, 0)

    def product(w: Tensor) -> Tensor:
        y = multiply(codes, zero, w)
        totals = ir.reduce_axes("add", w.astype(INT32), range(1, w.rank), keepdims=False)
        excess = precomputed(totals * zero.astype(INT32))
        known = ir.constant_value(excess)
        if known is not None and not known.any():
            return y
        return ir.tensor(y.shape, lambda *i: y[i] - excess[i[axis]])

    if weight_zero is None:
        return product(weights)
    windows, y = product(ir.full([groups, *w.shape[1:]], 1, INT8)), product(weights)

    def element(*i: Expr) -> Expr:
        window = windows[ir.replaced(i, axis, i[axis] // (w.shape[0] // groups))]
        return y[i] - weight_zero[(i[axis],) * weight_zero.rank].astype(INT32) * window

    return ir.tensor(y.shape, element)


def _in_pairs(w: Tensor, group: int) -> Tensor:
    """[groups, filters, depth] as [groups, pairs of filters, steps, 2, group]."""
    groups, pairs, steps = w.shape[0], *map(ir.ceil_divide, w.shape[1:], (2, group))
    whole = padded_to(w, groups, 2 * pairs, steps * group)
    split = ir.reshape(whole, [groups, pairs, 2, steps, group])
    return precomputed(ir.transpose(split, [0, 1, 3, 2, 4]))


def _by_pixels(
    template: str,
    inputs: Mapping[str, Tensor | Read],
    output: Result,
    axis: int,
    terms: int,
    scratch: int,
    window: Window | None,
    **params: Any,
) -> Tensor:
    """Calls a template whose tasks are the pixels `m`, each with its filters on `axis`."""
    pixels = ir.replaced(output.shape, axis)

    def of_band(band: Band) -> tuple[Mapping[str, Any], Dim]:
        line = ir.product(pixels[2:])
        start = (band.image * pixels[1] + band.first) * line
        return {"first_pixel": start}, band.images * band.count * line

    banded = None
    if window:
        span = (window.kernel[0] - 1) * window.dilations[0] + 1
        reach = Reach(window.strides[0], window.before[0], span)
        banded = Banded({"input": reach}, of_band, in_order=params.get("groups", 1) == 1)
    output.largest = terms * _LARGEST_PRODUCT
    ir.Call(
        template,
        inputs,
        {"output": output},
        {"first_pixel": 0, **params},
        tasks=ir.product(pixels),
        work=ir.product([2, terms, *output.shape]),
        scratch=scratch,
        fused="output",
        banded=banded,
    )
    return output


def _pixel(sizes: Sequence[Dim]) -> list[Dim]:
    return list(unravel(variable(ir.product(sizes), "m"), sizes))


def _taps(x: Tensor, window: Window) -> dict[str, Any]:
    """The loops over a filter, and where each tap lies in the input."""
    image, *place = _pixel([x.shape[0], *window.output])
    taps = [variable(n, None if n == 1 else f"k{axis}") for axis, n in enumerate(window.kernel)]
    source = window.source(place, taps)
    inside = [ir.within(each, size) for each, size in zip(source, x.shape[2:])]
    ends = (
        window.source(place, [0] * len(taps)),
        window.source(place, [n - 1 for n in window.kernel]),
    )
    row_inside = ir.all_of([*inside[:-1], ends[0][-1] >= 0, ends[1][-1] < x.shape[-1]])
    return {
        "image": image,
        "place": place,
        "taps": list(zip(taps, window.kernel)),
        "source": source,
        "inside": ir.all_of(inside),
        "row_source": [*source[:-1], ends[0][-1]],
        "row_inside": row_inside,
        "all_inside": ir.all_of((a >= 0) & (b < n) for a, b, n in zip(*ends, x.shape[2:])),
    }


def _image(x: Tensor, zero: Tensor, channels: int, dense: int) -> dict[str, Tensor | Read]:
    """The input, and a pixel that stands for those outside it."""
    order = 0, *range(2, x.rank), 1
    padding = precomputed(ir.broadcast_to(zero, [channels]))
    return {"input": Read(x, order, dense=dense), "padding": padding}


def _rows(
    core: Core,
    inputs: Mapping[str, Tensor | Read],
    w: Tensor,
    output: Result,
    axis: int,
    window: Window | None,
    **params: Any,
) -> Tensor:
    """`w` is [groups, filters, depth]."""
    groups, filters, depth = (ir.static(n, "a size") for n in w.shape)
    padded, width = depth + -depth % core.group, filters + filters % 2
    gathers = depth != padded or len(params["taps"]) > 0
    held = 1 if output.size == output.shape[axis] else 2
    g, j = variable(groups, None if groups == 1 else "g"), variable(filters, "j")
    pixel = _pixel(ir.replaced(output.shape, axis))
    return _by_pixels(
        "bytes",
        {**inputs, "weights": Read(_in_pairs(w, core.group), aligned=True)},
        output,
        axis,
        depth,
        held * (INT32.itemsize * width + (core.spare + gathers) * padded),
        window,
        **params,
        g=g,
        j=j,
        groups=groups,
        filters=filters,
        width=width,
        depth=padded,
        held=held,
        gathers=gathers,
        output_index=[*pixel[:axis], g * filters + j, *pixel[axis:]],
    )


def _matmul(core: Core, shape: Shape, a: Tensor, _: Tensor, w: Tensor) -> Tensor:
    output = Result(INT32, (*shape[:-1], w.shape[0]))
    row = ir.broadcast_index(list(map(ir.as_expr, _pixel(shape[:-1]))), shape[:-1], a.shape[:-1])
    inputs, weights = {"input": Read(a, dense=1)}, ir.unsqueeze(w, [0])
    where = {"taps": [], "row": [*row, 0], "channels": w.shape[1]}
    return _rows(core, inputs, weights, output, len(shape) - 1, None, **where)


def _conv(core: Core, form: forms.Conv, x: Tensor, zero: Tensor, w: Tensor) -> Tensor:
    window, groups, channels = form.window, form.groups, ir.static(w.shape[1], "the channels")
    order = 0, *range(2, x.rank), 1
    weights = ir.reshape(
        ir.transpose(w, order), [groups, w.shape[0] // groups, channels * prod(window.kernel)]
    )
    output, where = Result(INT32, (x.shape[0], w.shape[0], *window.output), order), _taps(x, window)
    # A row of the filter is then one run of memory.
    joins = groups == 1 and window.dilations[-1] == 1 and window.kernel[-1] > 1
    inputs = _image(x, zero, channels, 2 if joins else 1)
    first = variable(groups, None if groups == 1 else "g") * channels
    if prod(window.kernel) == 1 and where["inside"] == 1:
        del inputs["padding"]
        where = {"taps": [], "row": [where["image"], first, *where["source"]]}
    where |= {"channels": channels, "joins": joins, "first_channel": first}
    return _rows(core, inputs, weights, output, 1, window, **where)


def _depthwise(core: Core, form: forms.Conv, x: Tensor, zero: Tensor, w: Tensor) -> Tensor:
    window, channels, taps = (
        form.window,
        ir.static(w.shape[0], "the filters"),
        prod(form.window.kernel),
    )
    if (repeats := channels // form.groups) > 1:
        given, shape = x, ir.replaced(x.shape, 1, channels)
        x = ir.tensor(shape, lambda n, c, *i: given[n, c // repeats, *i])
    flat = padded_to(ir.reshape(w, [channels, taps]), rounded_up(channels, core.channels), taps)
    blocks = ir.reshape(flat, [-(-channels // core.channels), core.channels, taps])
    weights = Read(precomputed(ir.swap_last(blocks)), aligned=True)
    inputs = _image(x, zero, channels, 1) | {"weights": weights}
    output = Result(INT32, (x.shape[0], channels, *window.output), (0, *range(2, x.rank), 1))
    return _by_pixels(
        "byte_depthwise",
        inputs,
        output,
        1,
        taps,
        INT32.itemsize * channels + _POINTER_BYTES * taps,
        window,
        **_taps(x, window),
        j=variable(channels, "j"),
        count=taps,
        channels=channels,
        block=core.channels,
        whole=channels - channels % core.channels,
    )
