"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from onnxc import ir
from onnxc.errors import UnsupportedError
from onnxc.ir import Data, Dim, Expr, Scalar, Tensor, TensorSequence, Trip, require
from onnxc.ir.checks import remark
from onnxc.ir.composite import (
    AnyRank,
    RanksDifferError,
    of_any_rank,
    parts,
    table_row,
)
from onnxc.ir.dtypes import BOOL
from onnxc.limits import MAX_RANK
from onnxc.ops.registry import Subgraph, op
from onnxc.ops.tensor.slicing import zero_of


@runtime_checkable
class LoopBody(Subgraph, Protocol):
    input_ranks: list[int | None]  # as declared


@op("If", pure=False)
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Data]:
    """Where the ranks differ, it asks to be typed for each branch, with the nodes that follow."""
    test = ir.item(condition)
    try:
        results = ir.branch(test, then_branch, else_branch)
    except RanksDifferError:
        ir.decide(test, "the branch")
        raise
    if any(isinstance(each, AnyRank) for each in results):
        ir.decide(test, "the branch")
    return results


def _stack_of_any_rank(piece: AnyRank, data: Tensor, tables: Tensor) -> AnyRank:
    """From the flat elements and the table of each trip."""
    trips, patterns = ir.as_expr(data.shape[0]), piece.value.patterns
    longest = max(patterns or [()], key=lambda pattern: (len(pattern), str(pattern)))
    no_trip = ir.elements(table_row(0, [n or 0 for n in longest]))
    _, rank, *sizes = (ir.guard(trips > 0, tables[0, 0, k], n) for k, n in enumerate(no_trip))
    require(rank < MAX_RANK, "a scan output's rank is over the limit of {}", MAX_RANK)
    table = ir.stack([ir.literal([0, rank + 1, trips, *sizes[:-1]])])
    stacked = None if patterns is None else frozenset((None, *each) for each in patterns)
    return AnyRank(TensorSequence(ir.reshape(data, [data.size]), table, stacked))


def _repeat(
    limit: Dim | None,
    first: Sequence[Data],
    body: Callable[[Expr, list[Data]], tuple[list[Data], Scalar]],
    enter: Scalar = True,
) -> tuple[list[Data], list[Tensor | AnyRank]]:
    """`body` gives the next state followed by the scan outputs, and whether to go on."""
    pieces: list[Tensor | AnyRank] = []

    def step(trip: Expr, state: list[Data]) -> Trip:
        results, again = body(trip, state)
        pieces[:] = of_any_rank(results[len(first) :], "a scan output")
        return Trip(results[: len(first)], [t for each in pieces for t in parts(each)], again)

    last, stacks = ir.loop(limit, first, step, enter)
    rest = iter(stacks)
    return last, [
        next(rest) if isinstance(each, Tensor) else _stack_of_any_rank(each, next(rest), next(rest))
        for each in pieces
    ]


@op("Loop", pure=False)
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *first: Data, body: LoopBody
) -> list[Data]:
    counter_rank, condition_rank, *_ = *body.input_ranks, None, None
    if counter_rank:
        remark("its body declares the counter as a vector; as in onnxruntime, it has the shape [1]")
    if condition is not None:
        condition_rank = condition.rank

    def step(trip: Expr, state: list[Data]) -> tuple[list[Data], Expr]:
        counter = ir.literal([trip], [1] if counter_rank else [])
        running = ir.literal([True], [1] if condition_rank else [], BOOL)
        results = body(counter, running, *state)
        require(len(results) > 0, "its body gives no condition")
        again = ir.item(parts(*of_any_rank(results[:1], "a condition"))[0])
        require(again.dtype is BOOL, "its body's condition must be bool, not {}", str(again.dtype))
        if condition is None and again != 1:
            remark("it has no condition operand; as in onnxruntime, its body can still stop it")
        endless = limit is None and condition is None and again == 1
        require(not endless, "with no trip count and no condition, it never ends")
        return results[1:], again

    trips = None if limit is None else ir.scalar(ir.maximum(ir.item(limit), 0))
    state, stacks = _repeat(trips, first, step, True if condition is None else ir.item(condition))
    return [*state, *stacks]


def _each(given: Sequence[int] | None, count: int, name: str) -> Sequence[int]:
    require(not given or len(given) == count, "{} needs {} entries", name, count)
    return given or [0] * count


def _common_length(inputs: Sequence[Tensor]) -> Dim:
    length = inputs[0].shape[0]
    for t in inputs:
        text = "the scanned inputs differ in length: {} and {}"
        length = ir.same_dim(length, t.shape[0], text, length, t.shape[0])
    return length


def _facing(t: Tensor, direction: int) -> Tensor:
    require(direction in (0, 1), "a direction must be 0 or 1, not {}", direction)
    return ir.narrow(t, 0, t.shape[0] - 1, t.shape[0], -1) if direction else t


def _split_inputs(inputs: Sequence[Tensor], scanned: int) -> tuple[list[Tensor], list[Tensor]]:
    require(0 < scanned <= len(inputs), "it cannot scan {} of {} inputs", scanned, len(inputs))
    return list(inputs[:-scanned]), list(inputs[-scanned:])


@op("Scan", since=9, pure=False)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> list[Tensor | AnyRank]:
    first, scanned = _split_inputs(inputs, num_scan_inputs)
    axes = _each(scan_input_axes, len(scanned), "scan_input_axes")
    ways = _each(scan_input_directions, len(scanned), "scan_input_directions")
    scanned = [_facing(ir.move_axis(t, axis, 0), way) for t, axis, way in zip(scanned, axes, ways)]

    def step(trip: Expr, state: list[Data]) -> tuple[list[Data], bool]:
        return body(*state, *(ir.take(t, 0, trip) for t in scanned)), True

    last, stacks = _repeat(_common_length(scanned), first, step)
    axes = _each(scan_output_axes, len(stacks), "scan_output_axes")
    ways = _each(scan_output_directions, len(stacks), "scan_output_directions")
    return [*of_any_rank(last, "a state"), *map(_arranged, stacks, axes, ways)]


def _arranged(stack: Tensor | AnyRank, axis: int, direction: int) -> Tensor | AnyRank:
    if axis == direction == 0:
        return stack
    return ir.move_axis(_facing(_ranked(stack), direction), 0, axis)


def _ranked(value: Tensor | AnyRank) -> Tensor:
    if isinstance(value, AnyRank):
        raise UnsupportedError("the ranks of its outputs must be known at compile time")
    return value


def _padded(t: Tensor, length: Dim) -> Tensor:
    return ir.pad(t, [0] * t.rank, [length, *t.shape[1:]], zero_of(t.dtype))


@op("Scan", pure=False)
def scan_batches(
    sequence_lens: Tensor | None = None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> list[Tensor]:
    """In opset 8, every operand has a batch axis in front."""
    batch = _common_length([*inputs, sequence_lens] if sequence_lens else inputs)

    def one_sample(sample: Expr, _: list[Data]) -> Trip:
        first, scanned = _split_inputs([ir.take(t, 0, sample) for t in inputs], num_scan_inputs)
        length = longest = _common_length(scanned)
        if sequence_lens is not None:
            length = ir.dimension(sequence_lens[sample], "a sequence's length")
            require(ir.as_expr(length) <= longest, "the length {} is over {}", length, longest)
        scans = scan(
            *first,
            *(ir.narrow(t, 0, 0, length) for t in scanned),
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        results = list(map(_ranked, scans))
        stacks = [_padded(t, longest) for t in results[len(first) :]]
        return Trip([], [*results[: len(first)], *stacks])

    return ir.loop(batch, [], one_sample)[1]
