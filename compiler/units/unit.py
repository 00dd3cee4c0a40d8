"""What describes an instruction set. See docs/adding-a-unit.md."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnxc.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, UINT8, Array, DType

KB = 1024
CACHE_LINE = 64  # bytes


class Operands(NamedTuple):
    """What is known of a product at compile time."""

    weights: Array | None  # [..., depth, columns]
    zero: Array | None  # the zero point of the activations
    depth: int


@dataclass(frozen=True)
class Microkernel:
    """One way to multiply and add. The unit's header defines it: see `ox_products.h`."""

    name: str
    left: DType  # activations
    right: DType  # weights
    group: int  # neighbours along the summed axis that one lane multiplies at once
    tile: tuple[int, int]  # rows and columns of the sums that stay in registers
    per_cycle: float  # products, in a full tile
    needs: Callable[[Operands], bool] | None = field(default=None, repr=False)  # in no cache key
    correction: str | None = None  # a C function that follows each tile and makes it exact
    panel: int = 16  # columns of weights that lie together
    panels: int = 4  # in a block: the columns that a row meets before the next row does
    unroll: int = 1  # steps of a tile's inner loop
    by_lane: bool = False  # a tile loads several groups of a row at once, and picks by lane
    stacked: int = 1  # rows that share a vector of sums, as in a matrix instruction
    stages: tuple[str, ...] = ()  # C macros for a multiply-add's instructions, if they are slow

    @property
    def sums(self) -> DType:
        if self.left.itemsize >= 4:
            return self.left
        return FLOAT32 if self.left.is_float else INT32

    @property
    def height(self) -> int:
        return self.tile[0]

    @property
    def block(self) -> int:
        return self.panel * self.panels

    @property
    def label(self) -> str:
        """A C identifier, which no other microkernel of the unit has."""
        return f"{self.name}_{self.left}{'_corrected' if self.correction else ''}"


class Core(NamedTuple):
    """What a microcontroller's unit adds: the numbers of its microkernels in `ox_bytes.h`."""

    group: int  # codes along the summed axis in one step
    channels: int  # that a depthwise convolution sums at once
    per_cycle: float  # products
    spare: int = 0  # bytes of scratch memory for each code of a row
    fixed_point: bool = True  # it requantises without floats


@dataclass(frozen=True)
class Unit:
    """One instruction set that kernels are written for."""

    name: str  # a C identifier
    vector_bytes: int
    registers: int
    caches: tuple[int, int]  # bytes of L1 and L2 to count on
    microkernels: tuple[Microkernel, ...]
    flags: tuple[str, ...] = ()
    features: tuple[str, ...] = ()  # what a host needs, by NumPy's names or else Linux's
    present: str = "1"  # C, over `ox_cpu.h`: whether this processor has the unit
    chains: int = 8  # vectors of sums that hide the latency of a multiply-add; more gain nothing
    near_prefetch: int = 0  # bytes by which a tile fetches its weights ahead into L1
    only_for: DType | None = None  # a target leaves it out for a model with no such products
    core: Core | None = None  # of a microcontroller, which also has no threads

    @property
    def lanes(self) -> int:
        """32-bit elements in a vector."""
        return self.vector_bytes // 4

    @property
    def header(self) -> str:
        return f"ox_unit_{self.name}.h"

    @property
    def detector(self) -> str:
        return f"static inline int onnxc_has_{self.name}(void) {{ return {self.present}; }}"

    @property
    def has_caches(self) -> bool:
        """Without them memory is taken to be scarce: no method spends it to gain speed."""
        return any(self.caches)

    @property
    def floats(self) -> Microkernel:
        return next(each for each in self.microkernels if each.right is FLOAT32)


def _finite(operands: Operands) -> bool:
    return operands.weights is not None and bool(np.isfinite(operands.weights).all())


def float_microkernels(
    tile: tuple[int, int], per_cycle: float, unroll: int = 1
) -> tuple[Microkernel, ...]:
    """For float32 activations, and weights that are float32 or are widened as they are loaded."""
    return (
        Microkernel("float", FLOAT32, FLOAT32, 1, tile, per_cycle, unroll=unroll),
        Microkernel("half", FLOAT32, FLOAT16, 1, tile, per_cycle, _finite, unroll=unroll),
        Microkernel("brain", FLOAT32, BFLOAT16, 1, tile, per_cycle, unroll=unroll),
    )


def plain_microkernels(tile: tuple[int, int], per_cycle: float) -> tuple[Microkernel, ...]:
    """For 8-bit codes, on a unit that can only multiply them as 32-bit integers."""
    return tuple(Microkernel("plain", left, INT8, 1, tile, per_cycle) for left in (UINT8, INT8))
