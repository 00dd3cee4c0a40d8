"""Turns tensors into buffers, and the work that defines them into steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnxc.ir import (
    Call,
    Constant,
    Expr,
    Read,
    Result,
    Scatter,
    Tensor,
    apply,
    polynomial,
    substitute,
    variable,
)
from onnxc.ir.arithmetic import rewrite
from onnxc.ir.context import Check, Scope, at
from onnxc.ir.control import Branch, Loop
from onnxc.ir.expr import has
from onnxc.ir.labels import Label
from onnxc.ir.symbols import known_on_entry
from onnxc.ir.tensors import Index, Map, Write, loaded
from onnxc.loops import tree
from onnxc.schedule import carried, updates
from onnxc.schedule import program as steps
from onnxc.schedule.builder import Builder, constant_buffer, is_planned
from onnxc.schedule.carried import Kept
from onnxc.schedule.discover import Discovery, nested_expressions
from onnxc.schedule.fusion import Fusion, Tail
from onnxc.schedule.joins import slots
from onnxc.schedule.layout import follows_any_layout, inherited_order, lies_across_rows
from onnxc.schedule.program import Access, Buffer, Epilogue, Program, dense_strides
from onnxc.schedule.updates import Update
from onnxc.units import Unit


class Lowering(Builder):
    def __init__(
        self,
        scope: Scope,
        inputs: Sequence[Tensor],
        found: Discovery,
        unit: Unit,
        kept: Sequence[Kept] = (),
        may_overwrite: bool = True,
    ) -> None:
        super().__init__(scope, inputs, found)
        pairs = [(inputs[old], found.outputs[new]) for old, new, _ in kept]
        possible = updates.possible_updates(pairs, found, may_overwrite)
        self.fusion, self.unit = Fusion(found), unit
        safe = [each for each in possible if updates.is_safe(each, found, self.fusion)]
        # For each later version of a value that is updated in place.
        self.updates = {t: each for each in safe for t in each.versions[1:]}
        self.free_slots = {
            part: slot
            for part, slot in slots(scope, found).items()
            if not (slot.whole in self.updates and self.updates[slot.whole].overwriting)
        }
        self.shared: set[Buffer] = set()  # the buffers of those concatenations, and of updates
        self.origins: dict[Tensor, dict[Label, None]] = {}
        self.entry: list[steps.Require] = []
        self.required: set[tuple[Scope, Expr]] = set()
        self.states = carried.keep_states(self, kept, self.updates)

    def run(self) -> Program:
        ends = {tail.last: call for call, tail in self.fusion.tails.items()}
        for work in self.found.work:
            match work:
                case Map() | Scatter() if work in self.updates:
                    self._update(work, self.updates[work])
                case Map() if work in self.fusion.inlined:
                    self.origins[work] = self._origins(work, [work.body])
                    self.bodies[work] = self.expand(work.body)
                case Map() if work in ends:
                    self._launch(ends[work], self.fusion.tails[ends[work]])
                case Map():
                    self._map(work)
                case Scatter():
                    self._scatter(work)
                case Call():
                    tail = self.fusion.tails.get(work)
                    if tail is None or isinstance(tail.last, Result):
                        self._launch(work, tail)
                case Check():
                    self._check(work)
                case Branch():
                    carried.lower_branch(self, work)
                case Loop():
                    carried.lower_loop(self, work)
        outputs = [self.buffers[t] for t in self.found.outputs]
        return Program(self.inputs, outputs, self.entry, self.blocks[self.top], states=self.states)

    def _origins(self, work: Tensor | Call, exprs: Iterable[Expr]) -> dict[Label, None]:
        sources = {t for e in exprs for t in self.found.expression(e).tensors if t in self.origins}
        earlier = [
            label for t in sorted(sources, key=lambda t: t.stamp) for label in self.origins[t]
        ]
        return dict.fromkeys([*earlier, *work.place.labels])

    # Layouts

    def _create_or_join(self, t: Tensor, scope: Scope, order: Sequence[int]) -> None:
        """A part of a concatenation takes its memory from the whole, if the layouts agree."""
        if slot := self.free_slots.get(t):
            whole = self.buffers.get(slot.whole)
            layouts = [whole.order] if whole else self._wanted_orders(slot.whole)
            if all(_same_layout(t, order, each) for each in layouts):
                self.buffers[t] = whole or self.create(slot.whole, scope, order)
                self.joined[t] = slot
                self.shared.add(self.buffers[t])
                return
        self.create(t, scope, order)

    def _create_or_draft(self, t: Tensor, scope: Scope, order: Sequence[int]) -> Tensor:
        """What a kernel writes for `t`. Where that must be dense, it may be a draft in `order`."""
        if t in self.found.owned and self.unit.has_caches and lies_across_rows(t.shape, order):
            with at(t.place, position=t.stamp):
                draft = Result(t.dtype, t.shape)
            self.create(draft, scope, order)
            return draft
        self._create_or_join(t, scope, order)
        return t

    def _copy_draft(self, draft: Tensor, t: Tensor, scope: Scope) -> None:
        if draft is not t:
            self._create_or_join(t, scope, range(t.rank))
            index = tuple(variable(n) for n in t.shape)
            self._fill(t, scope, index, self.element(draft, index), dict.fromkeys(t.place.labels))

    # Work

    def _fill(
        self, t: Tensor, scope: Scope, index: Index, value: Expr, labels: Iterable[Label]
    ) -> None:
        if 0 not in t.shape:
            loops = [index[axis] for axis in self.buffers[t].order]
            self.emit(scope, steps.Nest(loops, (self.store(t, index, value),), True, tuple(labels)))

    def _map(self, t: Map) -> None:
        body = self.expand(t.body)
        order = self.fusion.wanted_order.get(t) or inherited_order(t.index, body, self.buffer)
        draft: Tensor = t
        if has(body, "reduce"):  # any other loop can transpose as it goes
            draft = self._create_or_draft(t, t.scope, order)
        else:
            self._create_or_join(t, t.scope, order)
        self._fill(draft, t.scope, t.index, self.addressed(body), self._origins(t, [t.body]))
        self._copy_draft(draft, t, t.scope)

    def _update(self, t: Map | Scatter, update: Update) -> None:
        buffer = self.buffers[t] = self.buffer(update.versions[0])
        self.shared.add(buffer)
        if buffer.storage == "output" and updates.overwrites(t):
            self.emit(t.scope, steps.Overwrite())
        if isinstance(t, Scatter):
            for write in t.writes[1:]:
                if not self._is_written(write):
                    self._write(t, buffer, write)

    def _scatter(self, t: Scatter) -> None:
        if (buffer := self.buffers.get(t)) is not None:
            writes = tuple(w for w in t.writes if not self._is_written(w))
        elif (buffer := self._in_place(t)) is not None:
            writes = t.writes[1:]
        else:
            buffer, writes = self.create(t, t.scope, self._scatter_order(t)), t.writes
        for write in writes:
            self._write(t, buffer, write)

    def _is_written(self, write: Write) -> bool:
        parts = self.found.expression(write.value).tensors
        return any(part in self.joined and self.joined[part].write is write for part in parts)

    def _wanted_orders(self, t: Tensor) -> list[tuple[int, ...]]:
        """The layouts in which others need `t` to lie."""
        reads = [
            u.reader.inputs[u.operand]
            for u in self.found.uses[t]
            if isinstance(u.reader, Call) and u.operand
        ]
        dense = [tuple(range(t.rank))] if t in self.found.owned else []
        return dense + [read.axes for read in reads if not read.inline]

    def _scatter_order(self, t: Scatter) -> tuple[int, ...] | None:
        orders = self._wanted_orders(t) + [
            inherited_order(write.index, value, self.buffer)
            for write in t.writes
            if follows_any_layout(write) and (value := self.expand(write.value)).tensors
        ]
        return max(orders, key=orders.count, default=None)

    def _in_place(self, t: Scatter) -> Buffer | None:
        """Take over the memory of a tensor that `t` starts as, if nothing reads it later."""
        source = updates.copied_first(t, self.found)
        if source is None or source in self.bodies or isinstance(source, Constant):
            return None
        is_whole = t.writes[0].shape == source.shape
        if not is_whole or not updates.is_last_read(source, t, t, self.found, self.fusion):
            return None
        old = self.buffer(source)
        if old in self.shared:
            return None  # its parts may have readers of their own
        if old.keep or (t in self.found.owned and list(old.order) != sorted(old.order)):
            return None
        if old.storage == "planned" and t.shape == source.shape and t not in self.found.owned:
            self.buffers[t] = old
            return old
        grows_at_end = all(t.shape[axis] == source.shape[axis] for axis in old.order[1:])
        if old.storage != "dynamic" or not grows_at_end or is_planned(t):
            return None
        buffer = self.new_buffer(t, old.order)
        self.emit(t.scope, steps.Create(buffer, allocate=False), nested_expressions(t.shape))
        self.emit(t.scope, steps.Move(buffer, old))
        self.emit(t.scope, steps.Grow(buffer))
        return buffer

    def _write(self, t: Scatter, buffer: Buffer, write: Write) -> None:
        when, value, *position = map(self.lower, write.expressions())
        element = buffer[buffer.address(position)]
        value = apply(write.combine, element, value) if write.combine else value
        index = list(write.index)
        if follows_any_layout(write):
            index = [index[axis] for axis in buffer.order]
        if body := tree.when(when, (tree.store(element, value),)):
            labels = tuple(self._origins(t, write.expressions()))
            self.emit(t.scope, steps.Nest(index, body, write.distinct, labels))

    def _operand(self, call: Call, name: str, labels: dict[Label, None]) -> Access:
        read = call.inputs[name]
        t, scope = self.found.resolve(read.tensor), call.place.scope
        index = tuple(variable(n) for n in t.shape)
        labels |= self.origins.get(t, {})
        if isinstance(t, Constant) and not read.inline:
            buffer = constant_buffer(t, read.axes, self.found.name_of(t, name))
            return Access(index, buffer[buffer.address(index)])
        value = (
            substitute(self.bodies[t], dict(zip(t.index, index)))
            if isinstance(t, Map) and t in self.bodies
            else t[index]
        )
        value = self.addressed(value)
        if read.inline or _is_dense(value, index, t, read):
            return Access(index, value)
        if scope.home.repeats_within(t.scope):
            scope = t.scope  # one copy serves every trip
        copy = Result(t.dtype, t.shape)
        buffer = self.create(copy, scope, read.axes)
        buffer.label = next(iter(call.place.labels), None)
        buffer.name = f"{self.found.name_of(t, name)}_copy"
        self._fill(
            copy,
            scope,
            index,
            value,
            {**self.origins.get(t, {}), **dict.fromkeys(call.place.labels)},
        )
        return Access(index, buffer[buffer.address(index)])

    def _launch(self, call: Call, tail: Tail | None) -> None:
        scope, labels = call.place.scope, dict[Label, None]()
        operands: dict[str, Access | Epilogue] = {}
        for name in call.inputs:
            operands[name] = self._operand(call, name, labels)
        labels |= dict.fromkeys(call.place.labels)
        written: list[Buffer] = []
        for name, result in call.outputs.items():
            if tail and name == call.fused:
                draft = self._create_or_draft(tail.last, result.scope, tail.order(result))
                operands[name] = self._epilogue(result, tail, draft, labels)
                written.append(self.buffers[draft])
            else:
                written.append(buffer := self.create(result, scope, result.order))
                index = tuple(variable(n) for n in result.shape)
                operands[name] = Access(index, buffer[buffer.address(index)])
        shapes = [
            t.shape for t in (*call.outputs.values(), *(r.tensor for r in call.inputs.values()))
        ]
        launch = steps.Launch(call, operands, written, tuple(labels))
        numbers = nested_expressions([call.params, call.tasks, launch.work, shapes])
        self.emit(scope, launch, numbers)
        if tail:
            self._copy_draft(draft, tail.last, tail.last.scope)

    def _epilogue(
        self, result: Result, tail: Tail, into: Tensor, labels: dict[Label, None]
    ) -> Epilogue:
        last, computed = tail.last, variable(None, dtype=result.dtype)
        value = computed
        if isinstance(last, Map):
            labels |= self._origins(last, [last.body])
            body = _with_element(self.expand(last.body), result, computed)
            value = self.addressed(substitute(body, dict(zip(last.index, tail.position))))
        return Epilogue(tail.index, computed, self.store(into, tail.position, value))

    def _check(self, check: Check) -> None:
        scope = check.place.scope.home
        condition, *numbers = map(self.lower, (check.condition, *check.numbers))
        if condition == 1 or any((outer, condition) in self.required for outer in scope.chain()):
            return
        self.required.add((scope, condition))
        step = steps.Require(condition, check.message, tuple(numbers))
        if scope is self.top and all(map(known_on_entry, (condition, *numbers))):
            self.entry.append(step)
        else:
            self.emit(scope, step)


def _with_element(e: Expr, t: Tensor, element: Expr) -> Expr:
    """`e` with `element` wherever it reads `t`."""
    return rewrite(
        e, lambda x: element if x.op == "load" and loaded(x) is t else x, lambda x: t in x.tensors
    )


def _same_layout(t: Tensor, a: Iterable[int], b: Iterable[int]) -> bool:
    return [axis for axis in a if t.shape[axis] != 1] == [axis for axis in b if t.shape[axis] != 1]


def _is_the_callers(t: Tensor) -> bool:
    return isinstance(t, Buffer) and t.storage in ("input", "output")


def _is_dense(value: Expr, index: Index, t: Tensor, read: Read) -> bool:
    if value.op != "load":
        return False
    axes = read.axes[t.rank - (t.rank if read.dense is None else read.dense) :]
    strides, rest = dense_strides(t.shape, read.axes), value.args[0]
    for axis in axes:
        rest = rest - index[axis] * strides[axis]
    if read.aligned and (rest != 0 or _is_the_callers(loaded(value))):
        return False
    if read.even is not None and not (i := index[read.even]).is_const:
        step, others = polynomial.split(rest, i)
        if step.vars or step.low < 1 or i in others.vars:
            return False
    return not rest.tensors and rest.vars.isdisjoint(index[axis] for axis in axes)
