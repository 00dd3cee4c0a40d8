"""The tiles of a microkernel: all the numbers of `support/tile.c.j2`."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from onnxc.ir import Dim
from onnxc.units import Microkernel, Unit

SHORT = 2  # rows of a tile that waits for its weights, not for its arithmetic
_STREAM_AHEAD = 1024  # bytes by which such a tile fetches them
_VECTORS = {
    (True, 4): "ox_floats",
    (True, 8): "ox_doubles",
    (False, 4): "ox_words",
    (False, 8): "ox_longs",
}


class Sweep(NamedTuple):
    """The columns from `start` to `end`, in passes that each sum `vectors` of them in registers."""

    start: int
    end: int
    vectors: int


class Turn(NamedTuple):
    """One vector of weights, where they take turns to meet all the rows."""

    step: int  # along the summed axis, within a trip of the loop
    vector: int
    panel: int
    offset: int  # elements into that panel
    starts_panel: bool


@dataclass(frozen=True)
class Tile:
    """A C function that multiplies `height` rows by `columns`, into rows of a block of sums.

    In a `strided` one, a row's elements lie apart, and the weights are rows of a block too.
    """

    unit: Unit
    kernel: Microkernel
    height: int
    columns: int
    strided: bool = False

    @property
    def name(self) -> str:
        return f"{self.kernel.label}_{self.height}x{self.columns}{'_strided' * self.strided}"

    @property
    def lanes(self) -> int:
        """Columns in a vector of sums."""
        return _sums_in_a_vector(self.unit, self.kernel) // self.kernel.stacked

    @property
    def vector(self) -> str:
        """Its C type. Integers are unsigned, so that they may wrap around."""
        return _VECTORS[self.kernel.sums.is_float, self.kernel.sums.itemsize]

    @property
    def stacks(self) -> list[list[int]]:
        """The rows that share each vector of sums. The last row stands in for missing ones."""
        size, last = self.kernel.stacked, self.height - 1
        return [[min(r + k, last) for k in range(size)] for r in range(0, self.height, size)]

    @property
    def holds_rows(self) -> bool:
        """Whether activations stay in registers while weights take turns, or the other way."""
        return self.kernel.by_lane or self.kernel.stacked > 1

    @property
    def trips(self) -> tuple[int, ...]:
        """For each inner loop, the groups that it takes at once. The next one takes the rest."""
        return (self.unit.lanes, 1) if self.kernel.by_lane and not self.strided else (1,)

    @property
    def weight_step(self) -> int:
        """Elements from one group of weights to the next."""
        return (self.kernel.block if self.strided else self.kernel.panel) * self.kernel.group

    def turns(self, sweep: Sweep, steps: int) -> list[Turn]:
        found = []
        for step, vector in product(range(steps), range(sweep.vectors)):
            panel, column = divmod(vector * self.lanes, self.kernel.panel)
            offset = step * self.weight_step + column * self.kernel.group
            found.append(Turn(step, vector, panel, offset, not column))
        return found

    @property
    def sweeps(self) -> list[Sweep]:
        """Whole panels, then the part of one."""
        whole = self.columns - self.columns % self.kernel.panel
        spans = [(0, whole), (whole, self.columns)]
        return [Sweep(a, b, self._vectors(b - a)) for a, b in spans if a < b]

    def _vectors(self, columns: int) -> int:
        """Each takes a register for every row, one for shared weights, and one between stages."""
        lanes, panel, (rows, width) = self.lanes, self.kernel.panel, self.kernel.tile
        room = max(self.unit.registers - 2, (rows + 1) * width // lanes)
        most = room // (self.height + (self.height > 1) + bool(self.kernel.stages))
        if self.holds_rows:  # one for each row's activations instead, and two for all weights
            most = (self.unit.registers - 2) // len(self.stacks) - 1
        even = (n for n in range(1, min(most, self.unit.chains) + 1) if columns % (n * lanes) == 0)
        return max(n for n in even if n * lanes % panel == 0 or panel % (n * lanes) == 0)

    @property
    def passes(self) -> int:
        return sum((s.end - s.start) // (s.vectors * self.lanes) for s in self.sweeps)

    @property
    def looks_ahead(self) -> bool:
        """Whether it fetches what its caller points it to: see `ox_look_ahead`."""
        return self.unit.has_caches and self.height > SHORT and not self.strided

    @property
    def skips_zeros(self) -> bool:
        """Whether it passes over a tap that is `ox_tile.zeros` in all its rows."""
        return self.unit.has_caches and not self.strided

    @property
    def unroll(self) -> int:
        return self.kernel.unroll if self.looks_ahead else 1

    @property
    def prefetch(self) -> tuple[str, int] | None:
        """The macro with which it fetches along its own panels, and how many bytes ahead."""
        if self.strided or not self.unit.has_caches:
            return None
        if self.height <= SHORT:
            return "OX_PREFETCH", _STREAM_AHEAD
        return ("OX_PREFETCH_NEAR", self.unit.near_prefetch) if self.unit.near_prefetch else None


def _sums_in_a_vector(unit: Unit, kernel: Microkernel) -> int:
    return unit.vector_bytes // kernel.sums.itemsize


def computed_columns(unit: Unit, kernel: Microkernel, columns: int) -> int:
    """With the padding of the last tile."""
    return columns + -columns % max(_sums_in_a_vector(unit, kernel), kernel.panel // 2)


def tile_table(
    unit: Unit, kernel: Microkernel, rows: Dim | None, columns: Dim
) -> list[list[Tile | None]]:
    """[whether it is the last block of columns][rows - 1]; None where that cannot occur.

    A tile may have one row more than is asked for.
    """
    full, counts = kernel.height, range(1, kernel.height + 1)
    if isinstance(rows, int):
        heights = [n if n in (rows % full, min(rows, full)) else 0 for n in counts]
    else:
        heights = [n if n in (1, full) else n + n % 2 for n in counts]
    widths = [kernel.block] * 2
    if isinstance(columns, int):
        last = computed_columns(unit, kernel, (columns - 1) % kernel.block + 1)
        widths = [kernel.block if columns > kernel.block else last, last]
    return [[Tile(unit, kernel, n, width) if n else None for n in heights] for width in widths]
