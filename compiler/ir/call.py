"""Steps whose C is written by hand, as a template: tuned kernels, sorting, strings..."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxc.ir.context import here, stamp
from onnxc.ir.expr import Dim
from onnxc.ir.tensors import Result, Tensor


@dataclass(frozen=True)
class Read:
    """How a template wants an input. The scheduler copies the tensor only if it must.

    `order` is the layout of such a copy. The last `dense` axes of `order` are contiguous in any
    case, and by default all are. With `inline` there is no memory at all: the template asks for
    elements, and what computes them is fused into it.
    """

    tensor: Tensor
    order: Sequence[int] | None = None
    dense: int | None = None
    inline: bool = False
    even: int | None = None  # an axis whose elements must be evenly spaced, in rising order
    aligned: bool = False  # to a word at least, which a view or a caller's array need not be

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(self.tensor.rank) if self.order is None else self.order)


class Band(NamedTuple):
    """`count` rows from `first` on, along axis 2, in each of `images` images from `image` on."""

    image: Dim
    images: Dim
    first: Dim
    count: Dim  # type: ignore[assignment]


class Reach(NamedTuple):
    """Row r of the output reads the `span` rows from r * stride - before on, where they exist."""

    stride: int
    before: Dim
    span: int


@dataclass(frozen=True)
class Banded:
    """How a template computes just a band of its channels-last output, in one image.

    `tiling` gives the params that then change, and the number of tasks. The template must touch
    no row of the inputs in `reach` that the band does not need, nor write one outside the band.
    """

    reach: Mapping[str, Reach]
    tiling: Callable[[Band], tuple[Mapping[str, Any], Dim]]
    in_order: bool = False  # it has read all that a row needs before it writes to the next


class Call:
    """Runs `templates/kernels/TEMPLATE.c.j2`, which is the body of a C function.

    The template sees inputs, outputs and `params` by name: see `codegen/template.py`. It computes
    the tasks `first` to `last` out of `tasks`, which threads share if `work` (in
    arithmetic operations) makes that worthwhile, and has `scratch` bytes at `task->scratch`.
    It writes the output named `fused` only through `store`, so that elementwise work can follow.
    """

    def __init__(
        self,
        template: str,
        inputs: Mapping[str, Tensor | Read],
        outputs: Mapping[str, Result],
        params: Mapping[str, Any] | None = None,
        *,
        tasks: Dim = 1,
        work: Dim = 0,
        scratch: int = 0,
        fused: str | None = None,
        banded: Banded | None = None,
    ) -> None:
        self.template = template
        self.inputs = {k: v if isinstance(v, Read) else Read(v) for k, v in inputs.items()}
        self.outputs = dict(outputs)
        self.params = dict(params or {})
        self.tasks, self.work, self.scratch, self.fused = tasks, work, scratch, fused
        self.banded = banded
        # The methods that were weighed for it, cheapest first, with their estimated cycles.
        self.candidates: tuple[tuple[str, float], ...] = ()
        self.place, self.stamp = here(), stamp()
        for result in self.outputs.values():
            result.step = self

    @property
    def integer(self) -> bool:
        return self.fused is not None and self.outputs[self.fused].dtype.is_integer
