"""Pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnxc import ir
from onnxc.ir import Expr, Tensor
from onnxc.ir.forms import Window
from onnxc.ops.convolution import AutoPad, Ints, window
from onnxc.ops.registry import op


def taps_inside(x: Tensor, frame: Window, output: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """On each axis, the first tap of a window that is not in the padding, and how many are not."""
    firsts, counts = [], []
    starts = frame.source(output, [0] * len(output))
    for start, size, k, gap in zip(starts, x.shape[2:], frame.kernel, frame.dilations):
        firsts.append(ir.maximum(ir.ceil_divide(-start, gap), 0))
        counts.append(ir.minimum(ir.ceil_divide(size - start, gap), k) - firsts[-1])
    return firsts, counts


def pool(
    operation: str, x: Tensor, frame: Window, term: Callable[[Expr], Expr] = lambda e: e
) -> Tensor:
    def element(n: Expr, c: Expr, *o: Expr) -> Expr:
        firsts, counts = taps_inside(x, frame, o)

        def tap(*k: Expr) -> Expr:
            return term(x[n, c, *frame.source(o, [a + b for a, b in zip(firsts, k)])])

        return ir.reduce(operation, counts, tap)

    return ir.tensor((*x.shape[:2], *frame.output), element)


@op("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    return pool(
        "max", x, window(x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    )


@op("GlobalAveragePool", widen=True)
def global_average_pool(x: Tensor) -> Tensor:
    return ir.mean(x, range(2, x.rank))
