"""Lowers the values that are handed on: from a branch, between trips and between runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from onnxc.ir import Dim, Expr, Result, Tensor, as_expr, equal, hint, replaced, select
from onnxc.ir.context import Scope
from onnxc.ir.control import Branch, Loop
from onnxc.ir.expr import Symbol, const, make_symbol
from onnxc.ir.labels import Message
from onnxc.ir.symbols import step_symbol
from onnxc.schedule import program as steps
from onnxc.schedule.builder import Builder, is_planned
from onnxc.schedule.discover import nested_expressions
from onnxc.schedule.updates import Update

# A stream's state: the slots of its input and its output, and its first sizes.
Kept = tuple[int, int, tuple[Dim | None, ...]]


def keep_states(
    builder: Builder, kept: Sequence[Kept], updates: Mapping[Tensor, Update]
) -> list[steps.State]:
    """Where it can be updated in place, every version of a state lies in its output."""
    states: list[steps.State] = []
    capacities: dict[tuple[Dim, Dim], tuple[Expr, int]] = {}  # equal lengths share one
    for number, (slot, output, first) in enumerate(kept):
        given, t = builder.inputs[slot], builder.found.outputs[output]
        if (update := updates.get(t)) is None:
            states.append(
                steps.State(given, output, first, "swapped" if is_planned(t) else "copied")
            )
            continue
        buffer, capacity = builder.create(t, builder.top), None
        if (axis := update.axis) is not None:
            lengths = given.dims[axis], t.shape[axis]
            info = Symbol("capacity", hint(lengths[1]), owner=("state", number))
            fresh = make_symbol(info, 0, max(as_expr(n).high for n in lengths)), number
            symbol, group = capacities.setdefault(lengths, fresh)
            capacity = steps.Capacity(symbol, axis, group)
            buffer.room = replaced(t.shape, axis, symbol)
        builder.emit(builder.top, steps.Restore(buffer, given, axis))
        builder.buffers |= dict.fromkeys(update.versions, buffer)
        states.append(steps.State(given, output, first, "in_place", capacity))
    return states


def lower_branch(builder: Builder, step: Branch) -> None:
    scope = step.place.scope
    _declare(builder, scope, step, step.results)
    for side, (arm, _) in enumerate(step.arms):
        _take_over(builder, arm, step, _handed(builder, step, side, step.results))
    then, otherwise = (builder.blocks.pop(arm) for arm, _ in step.arms)
    builder.emit(scope, steps.If(builder.lower(step.condition), then, otherwise))


def lower_loop(builder: Builder, step: Loop) -> None:
    scope, trip, going = step.place.scope, step.scope.trip, step_symbol(step)
    assert trip is not None
    _declare(builder, scope, step, step.stacks)
    again = select(builder.lower(step.again), 1, 0)
    unknown = [n for t in step.stacks for n in nested_expressions(t.shape) if _owned_by(n, step)]
    start = [(trip, const(0)), (going, select(builder.lower(step.enter), 1, 0))]
    start += [(n, const(0)) for n in dict.fromkeys(unknown)]
    for t in step.state:
        builder.emit(scope, steps.Create(builder.buffer(t), allocate=False))
    _take_over(builder, scope, step, _handed(builder, step, "first", step.state), *start)

    builder.emit(step.scope, steps.Assign([(going, again)]))
    for stack, piece in _handed(builder, step, "slice", step.stacks):
        _append(builder, step, trip, stack, piece)
    following = _handed(builder, step, "following", step.state)
    _take_over(builder, step.scope, step, following, (trip, trip + 1))
    condition = (
        going > 0 if step.limit is None else (going > 0) & (trip < builder.lower(step.limit))
    )
    builder.emit(scope, steps.While(condition, builder.blocks.pop(step.scope)))

    _declare(builder, scope, step, step.finals)
    counts = {n for t in step.stacks for n in nested_expressions(t.shape[:1]) if _owned_by(n, step)}
    _take_over(builder, scope, step, zip(step.finals, step.state), *((n, trip) for n in counts))


def _append(builder: Builder, step: Loop, trip: Expr, stack: Result, piece: Tensor) -> None:
    message = Message(step.place.labels[0], "a scan output changes its size from %d to %d")
    for held, size in zip(map(as_expr, stack.shape[1:]), map(as_expr, piece.shape)):
        if _owned_by(held, step):
            builder.emit(
                step.scope,
                steps.Require(equal(trip, 0) | equal(held, size), message, (held, size)),
            )
            builder.emit(step.scope, steps.Assign([(held, size)]))
    builder.emit(step.scope, steps.Append(builder.buffers[stack], trip, builder.buffers[piece]))


def _take_over(
    builder: Builder,
    scope: Scope,
    step: Branch | Loop,
    pairs: Iterable[tuple[Result, Tensor]],
    *also: tuple[Expr, Expr],
) -> None:
    """Move tensors into a step's results, and set the sizes that the step owns."""
    sizes = list(also)
    for target, source in pairs:
        move = steps.Move(builder.buffers[target], builder.buffers[source])
        if move.target is not move.source:
            builder.emit(scope, move, nested_expressions(source.shape))
        sizes += [
            (a, as_expr(b))
            for a, b in zip(target.shape, source.shape)
            if a != b and _owned_by(a, step) and isinstance(a, Expr)
        ]
    builder.emit(scope, steps.Assign(sizes))


def _handed(
    builder: Builder, step: Branch | Loop, role: object, targets: Sequence[Result]
) -> list[tuple[Result, Tensor]]:
    return [(t, builder.found.handed_over[step, role, k]) for k, t in enumerate(targets)]


def _declare(
    builder: Builder, scope: Scope, step: Branch | Loop, results: Iterable[Result]
) -> None:
    for t in results:
        sizes = [n for n in nested_expressions(t.shape) if not _owned_by(n, step)]
        builder.emit(scope, steps.Create(builder.new_buffer(t), allocate=False), sizes)


def _owned_by(dim: object, step: Branch | Loop) -> bool:
    return isinstance(dim, Expr) and dim.op == "symbol" and dim.symbol.owner is step
