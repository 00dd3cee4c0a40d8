"""The buffers and steps of a program, while lowering makes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onnxc.ir import (
    Constant,
    Expr,
    Result,
    Tensor,
)
from onnxc.ir.arithmetic import rewrite
from onnxc.ir.context import Scope
from onnxc.ir.control import Branch, Loop
from onnxc.ir.expr import in_order
from onnxc.ir.symbols import known_on_entry
from onnxc.ir.tensors import Index, Map, element_at, loaded
from onnxc.loops import tree
from onnxc.loops.tree import Store
from onnxc.schedule import program as steps
from onnxc.schedule.discover import Discovery, nested_expressions
from onnxc.schedule.joins import Slot
from onnxc.schedule.program import Buffer, Step


class Builder:
    def __init__(self, scope: Scope, inputs: Sequence[Tensor], found: Discovery) -> None:
        self.found, self.top = found, scope
        self.buffers: dict[Tensor, Buffer] = {}
        self.bodies: dict[Tensor, Expr] = {}  # of inlined maps
        self.joined: dict[Tensor, Slot] = {}  # parts that lie in their concatenation
        self.blocks: dict[Scope, list[Step]] = {scope: []}
        self.defined: set[Expr] = set()
        self.slots = {t: slot for slot, t in enumerate(found.outputs)}
        self.movable = {
            t
            for (step, role, k), t in found.handed_over.items()
            if role != "slice" and not is_planned(_targets(step)[k])
        }
        for slot, t in enumerate(inputs):
            self.buffers[t] = Buffer(t.dtype, t.shape, range(t.rank), "input")
            self.buffers[t].slot, self.buffers[t].name = slot, found.name_of(t, "input")
        self.inputs = [self.buffers[t] for t in inputs]

    # Expressions

    def expand(self, e: Expr) -> Expr:
        """`e` with inlined maps spelled out, so that it reads only tensors that have memory."""

        def inline(x: Expr) -> Expr:
            if x.op == "load" and isinstance(t := loaded(x), Map) and t in self.bodies:
                return element_at(self.bodies[t], t.index, x.args)
            return x

        return rewrite(self.found.expression(e), inline, lambda x: x.tensors)

    def addressed(self, expanded: Expr) -> Expr:
        def address(x: Expr) -> Expr:
            if x.op != "load":
                return x
            return self.element(loaded(x), x.args)

        return rewrite(expanded, address, lambda x: x.tensors)

    def element(self, t: Tensor, index: Index) -> Expr:
        buffer = self.buffer(t)
        return buffer[buffer.address(self.joined[t].position(index) if t in self.joined else index)]

    def store(self, t: Tensor, index: Index, value: Expr) -> Store:
        return tree.store(self.element(t, index), value)

    def lower(self, e: Expr) -> Expr:
        return self.addressed(self.expand(e))

    # Buffers and symbols

    def buffer(self, t: Tensor) -> Buffer:
        """Constants get theirs on first use, and so does a loop's state, which its body reads."""
        if t not in self.buffers:
            assert isinstance(t, Constant) or (isinstance(t, Result) and t in t.step.state), t
            self.buffers[t] = (
                constant_buffer(t, range(t.rank), self.found.name_of(t, "constant"))
                if isinstance(t, Constant)
                else self.new_buffer(t)
            )
        return self.buffers[t]

    def new_buffer(self, t: Tensor, order: Iterable[int] | None = None) -> Buffer:
        axes = tuple(range(t.rank) if order is None or t in self.found.owned else order)
        keep = isinstance(t, Result) and t.keep
        planned = is_planned(t) and t not in self.movable and not keep
        buffer = self.buffers[t] = Buffer(
            t.dtype, t.shape, axes, "planned" if planned else "dynamic"
        )
        buffer.label = t.place.labels[-1] if t.place.labels else None
        buffer.name, buffer.keep = self.found.name_of(t, "result"), keep or t in self.slots
        if t in self.slots and planned:
            buffer.storage, buffer.slot = "output", self.slots[t]
        return buffer

    def create(self, t: Tensor, scope: Scope, order: Iterable[int] | None = None) -> Buffer:
        buffer = self.new_buffer(t, order)
        self.emit(scope, steps.Create(buffer), nested_expressions(t.shape))
        return buffer

    def emit(self, scope: Scope, step: Step, also: Iterable[Expr] = ()) -> None:
        self._define([*steps.expressions(step), *also])
        self.blocks.setdefault(scope.home, []).append(step)

    def _define(self, exprs: Iterable[Expr]) -> None:
        """Compute each symbol that depends on data, in its own scope, just before its first use."""
        stack = [(s, False) for e in exprs for s in in_order(e.symbols)]
        while stack:
            symbol, ready = stack.pop()
            info = symbol.symbol
            if symbol in self.defined or info.place is None or info.definition is None:
                continue
            value = self.lower(info.definition)
            if ready:
                self.defined.add(symbol)
                self.blocks.setdefault(info.place.home, []).append(steps.Assign([(symbol, value)]))
            else:
                stack += [(symbol, True), *((s, False) for s in in_order(value.symbols))]


def _targets(step: Branch | Loop) -> list[Result]:
    return step.results if isinstance(step, Branch) else step.state


def is_planned(t: Tensor) -> bool:
    return all(map(known_on_entry, t.shape))


def constant_buffer(t: Constant, order: Iterable[int], name: str) -> Buffer:
    buffer = Buffer(t.dtype, t.shape, tuple(order), "constant")
    buffer.array, buffer.name = t.array.transpose(buffer.order), name
    return buffer
