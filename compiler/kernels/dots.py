"""A microkernel whose lanes run along the summed axis, so that each sum is a dot product.

It fills its vectors however few the columns are, and its packed weights are just the transposed
matrix, which an input often is already. In return each sum ends with a total across the lanes.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from onnxc.ir import Dim, Tensor, as_expr
from onnxc.ir.dtypes import FLOAT32
from onnxc.ir.tensors import Map, loaded, underlying
from onnxc.kernels.tiles import tile_table
from onnxc.units import Microkernel, Unit

_HEIGHT = 4
_TILES_IN_A_BLOCK = 3


@dataclass(frozen=True)
class Dots(Microkernel):
    """Each column is a panel of its own."""


@dataclass(frozen=True)
class DotTile:
    """The numbers of `support/dot_tile.c.j2`."""

    height: int
    width: int
    block: int
    lanes: int
    template = "dot_tile"

    @property
    def name(self) -> str:
        return f"{self.height}x{self.width}_of_{self.block}"

    @property
    def folds(self) -> tuple[list[tuple[str, str, str]], list[str]]:
        """Steps that halve the lanes of each sum until it has one, and the vectors left."""
        held = [f"s{r}{c}" for r in range(self.height) for c in range(self.width)]
        steps, names = [], map("t{}".format, count())
        for _ in range(self.lanes.bit_length() - 1):
            level = [(next(names), a, b) for a, b in zip(held[::2], [*held[1::2], held[-1]])]
            steps += level
            held = [name for name, _, _ in level]
        return steps, held


def microkernels(unit: Unit, weights: Tensor) -> list[Microkernel]:
    """For float32 weights of [..., depth, columns], where they are narrow or need no packing."""
    depth, columns = weights.shape[-2:]
    is_narrow = isinstance(columns, int) and columns < unit.floats.panel
    if not 1 < unit.lanes <= as_expr(depth).low or not (is_narrow or lies_by_columns(weights)):
        return []
    width, tiles = (unit.registers - 1) // (_HEIGHT + 1), _TILES_IN_A_BLOCK
    if isinstance(columns, int) and columns < width * tiles:
        tiles = -(-columns // width)
        width = -(-columns // tiles)
    height = _HEIGHT if width > 1 else 2 * _HEIGHT
    rate = unit.floats.per_cycle / max(1 / height + 1 / width, 1)  # a load takes a product's time
    return [Dots("dots", FLOAT32, FLOAT32, 1, (height, width), rate, panel=1, panels=width * tiles)]


def lies_by_columns(weights: Tensor) -> bool:
    """Whether it is a view of run-time values in which each column is a run of the last axis."""
    t, axis = underlying(weights), weights.rank - 2
    if weights.constant_bytes is not None:
        return False
    while isinstance(t, Map) and t.body.op == "load":
        followed = [k for k, i in enumerate(t.body.args) if t.index[axis] in i.vars]
        if len(followed) != 1:
            return False
        t, axis = underlying(loaded(t.body)), followed[0]
    return axis == t.rank - 1


def table(unit: Unit, kernel: Microkernel, rows: Dim) -> list[list[DotTile | None]]:
    """As `tile_table`. A tile is told its number of columns."""
    return [
        [DotTile(t.height, kernel.tile[1], kernel.block, unit.lanes) if t else None for t in row]
        for row in tile_table(unit, kernel, rows, kernel.block)
    ]
