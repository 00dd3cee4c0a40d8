"""Operators that reduce or accumulate along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from onnxc import ir
from onnxc.ir import Dim, Tensor
from onnxc.ops.registry import op


def _reduction(name: str, function: Callable[[Tensor, Sequence[Dim], bool], Tensor]) -> None:
    @op(name, widen=True)
    def definition(
        data: Tensor,
        axes: Tensor | None = None,
        *,
        keepdims: bool = True,
        noop_with_empty_axes: bool = False,
    ) -> Tensor:
        chosen = [] if axes is None else ir.integers(axes)
        return function(
            data, chosen if chosen or noop_with_empty_axes else range(data.rank), keepdims
        )


_reduction("ReduceSum", partial(ir.reduce_axes, "add"))
_reduction("ReduceProd", partial(ir.reduce_axes, "mul"))
_reduction("ReduceMax", partial(ir.reduce_axes, "max"))
_reduction("ReduceMin", partial(ir.reduce_axes, "min"))
_reduction("ReduceMean", ir.mean)
