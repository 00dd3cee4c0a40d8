"""The tiling of `gemm.c.j2`, which serves matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from onnxc import ir
from onnxc.ir import Dim, Expr, Read, Result, Shape, Tensor, hint, variable
from onnxc.ir.call import Band, Banded, Reach
from onnxc.ir.forms import Window
from onnxc.kernels import cost, dots
from onnxc.kernels.packing import packed, rounded_up
from onnxc.kernels.tiles import SHORT, Tile, computed_columns, tile_table
from onnxc.units import Microkernel, Operands, Unit

_POINTER_BYTES = 8
_TABLE_ENTRIES = 2048
_ENTRY_CYCLES = 2.5  # to fill one in, and to follow it
_FEW_ROWS_BONUS = 0.85  # open rows may be few, and packing then costs many times the product
_STEP_CYCLES = 400  # of arithmetic between two stores of sums, to make up for the calls

Indexer = Callable[[Expr, Expr, Expr], Sequence[Dim]]  # of the group, the row and the column


@dataclass(frozen=True)
class Rows:
    """The left operand. A row starts at an `index`, or has a piece for each tap of a `window`."""

    read: Read
    count: Dim
    index: Indexer | None = None
    window: Window | None = None
    is_shared: bool = False  # by the groups, which each take the next part of a row
    padding: Tensor | None = None  # the row that stands for a tap outside the input
    skips_padding: bool = False  # a tile may leave out a tap that is padding in all its rows
    reach: Reach | None = None  # if the rows are the pixels of the result


def gemm_cycles(unit: Unit, kernel: Microkernel, left: Tensor, rows: Dim, weights: Tensor) -> float:
    """With the passes that convert the left operand, pack the weights and store the sums."""
    groups, taps, depth, columns = map(cost.count, weights.shape)
    is_dots = isinstance(kernel, dots.Dots)
    step = unit.lanes if is_dots else kernel.group
    height, depth = cost.count(rows), taps * hint(rounded_up(depth, step))
    cycles = cost.product_cycles(unit, kernel, groups, height, depth, columns)
    if left.dtype is not kernel.left:
        cycles += cost.pass_cycles(unit, cost.count(left.size))
    if is_dots and dots.lies_by_columns(weights):
        cycles *= 1 if isinstance(rows, int) else _FEW_ROWS_BONUS
    elif weights.constant_bytes is None:
        cycles += groups * depth * hint(rounded_up(columns, kernel.panel))
    cycles += height * taps * _ENTRY_CYCLES
    return cycles + cost.pass_cycles(unit, groups * height * columns)


def takes(kernel: Microkernel, weights: Tensor, zero: Tensor | None = None) -> bool:
    """Whether the microkernel suits these weights, and activations with this zero point."""
    if kernel.needs is None:
        return True
    known_zero = None if zero is None else ir.constant_value(zero)
    return kernel.needs(Operands(ir.constant_value(weights), known_zero, hint(weights.shape[-2])))


def pass_depth(unit: Unit, kernel: Microkernel) -> int:
    """How far along the summed axis a block of weights fills a quarter of the L2 cache."""
    item = max(kernel.left.itemsize, kernel.right.itemsize)
    return max(unit.caches[1] // (4 * kernel.block * item), kernel.block)


def _steps(unit: Unit, kernel: Microkernel, taps: int, depth: Dim) -> tuple[int, int]:
    """The taps and the depth of one pass over a block."""
    most = pass_depth(unit, kernel)
    if not isinstance(depth, int):
        return 1, most
    if not unit.has_caches or taps * depth <= most * 3 // 2:
        return taps, max(depth, 1)
    even = rounded_up(ir.ceil_divide(depth, ir.ceil_divide(depth, most)), kernel.group)
    return max(n for n in range(1, max(most // depth, 1) + 1) if taps % n == 0), hint(even)


def gemm(
    unit: Unit,
    kernel: Microkernel,
    rows: Rows,
    weights: Tensor,
    shape: Shape,
    order: Sequence[int],
    index: Indexer,
) -> Tensor:
    """`weights` is [groups, taps, depth, columns]; `index` places a sum in a result of `shape`."""
    groups, _, given_depth, columns = weights.shape
    taps = prod(rows.window.kernel) if rows.window else 1
    depth, height = rounded_up(given_depth, kernel.group), kernel.height
    tap_step, depth_step = _steps(unit, kernel, taps, depth)
    one_pass = tap_step == taps and ir.as_expr(depth).high <= depth_step
    # Many rows make good use of weights that come from afar; few keep the output sequential.
    sharing = groups if rows.is_shared else 1
    weight_bytes = cost.count(sharing, taps, depth, columns, kernel.right.itemsize)
    stays_cached = weight_bytes <= unit.caches[1] // 2
    tiles = 2 if not unit.has_caches else 4 if stays_cached else 34
    strip = height * max(min(tiles, _TABLE_ENTRIES // (taps * height)), 1)
    width = min(computed_columns(unit, kernel, cost.count(columns)), kernel.block)
    tile_cycles = cost.count(height, width, taps, depth) / kernel.per_cycle
    batch = min(height * ceil(_STEP_CYCLES / tile_cycles), strip) if unit.has_caches else height
    sums_bytes = (batch if one_pass else strip) * kernel.block * kernel.sums.itemsize
    is_dots, row_fetches = isinstance(kernel, dots.Dots), 0
    if one_pass and stays_cached and ir.as_expr(rows.count).high > strip and not is_dots:
        passes = Tile(unit, kernel, height, width).passes
        row_fetches = passes * cost.count(taps, depth // kernel.group)

    is_far = unit.has_caches and cost.count(*shape, kernel.sums.itemsize) > unit.caches[1] // 2

    def tiling(first: Dim, count: Dim) -> tuple[Mapping[str, Any], Dim]:
        count = ir.as_dim(count)
        table = (
            dots.table(unit, kernel, count) if is_dots else tile_table(unit, kernel, count, columns)
        )
        grid = groups, ir.ceil_divide(count, height), ir.ceil_divide(columns, kernel.block)
        return {"first_row": first, "rows": count, "tiles": table}, ir.product(grid)

    def of_band(band: Band) -> tuple[Mapping[str, Any], Dim]:
        line = ir.product(shape[3:])
        return tiling((band.image * shape[2] + band.first) * line, band.images * band.count * line)

    g, m = (variable(n, None if n == 1 else name) for n, name in ((groups, "g"), (rows.count, "m")))
    j = variable(kernel.block, None if kernel.block == 1 else "j")
    column = variable(columns, None if columns == 1 else "n0") + j
    inputs = {"input": rows.read, "weights": Read(packed(weights, kernel))}
    if rows.padding is not None:
        inputs["padding"] = Read(rows.padding)
    output, (whole, tasks) = Result(kernel.sums, shape, order), tiling(0, rows.count)
    ir.Call(
        "gemm",
        inputs,
        {"output": output},
        {
            **whole,
            "kernel": kernel,
            "all_rows": rows.count,
            "columns": columns,
            "depth": depth,
            "taps": taps,
            "window": rows.window,
            "skips_padding": rows.skips_padding,
            "depth_step": depth_step,
            "tap_step": tap_step,
            "strip": strip,
            "batch": batch,
            "groups": sharing,
            "table_offset": sums_bytes,
            "looks_ahead": unit.has_caches and not is_dots,
            "short": SHORT,
            "stores_down": kernel.block == 1 and not m.is_const,
            "fetched_columns": width if is_far and not is_dots else 0,
            "m": m,
            "row_fetches": row_fetches,
            "j": j,
            "input_index": rows.index and rows.index(g, m, column),
            "output_index": index(g, m, column),
        },
        tasks=tasks,
        # A row by itself waits for its weights as long as eight rows would compute.
        work=ir.product([2, groups, rows.count + 8, columns, taps, depth]),
        scratch=sums_bytes + taps * strip * _POINTER_BYTES,
        fused="output",
        banded=rows.reach and Banded({"input": rows.reach}, of_band),
    )
    return output
