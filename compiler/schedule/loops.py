"""Chooses the order of axes in memory, and the loops that visit them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from onnxc.ir import Expr, Tensor, hint, polynomial, substitute, variable
from onnxc.ir.arithmetic import rewrite
from onnxc.ir.expr import const, walk
from onnxc.ir.tensors import Write
from onnxc.schedule.discover import guess_size
from onnxc.schedule.program import Buffer, Store


def extent(loop: Expr) -> Expr:
    end: Expr = loop.attr.extent
    return end


def inherited_order(
    index: Sequence[Expr], body: Expr, buffer_of: Callable[[Tensor], Buffer]
) -> tuple[int, ...]:
    """The layout in which `body` reads its largest operand from front to back."""
    loops = {i for i in index if not i.is_const}
    loads = [e for e in walk(body) if e.op == "load" and loops <= e.vars]
    if len(loops) < 2 or not loads:
        return tuple(range(len(index)))

    def weight(load: Expr) -> tuple[bool, int]:
        return buffer_of(load.attr).storage != "constant", guess_size(load.attr.shape)

    load = max(loads, key=weight)
    strides = [guess_size([n]) for n in buffer_of(load.attr).strides]

    def stride(axis: int) -> float:
        i = index[axis]
        return min(
            (
                step * abs(hint(polynomial.split(arg, i)[0]) or 1)
                for arg, step in zip(load.args, strides)
                if i in arg.vars
            ),
            default=float("inf"),
        )

    return tuple(sorted(range(len(index)), key=lambda axis: -stride(axis)))


def follows_any_layout(write: Write) -> bool:
    """Whether its loops, one for each axis, may nest in any order: collisions keep theirs."""
    if len(write.index) != len(write.position):
        return False
    return write.distinct or sum(i is not p for i, p in zip(write.index, write.position)) <= 1


def rejoined(e: Expr) -> Expr:
    return rewrite(e, polynomial.rejoin, lambda x: x.vars)


def _substituted(store: Store, values: dict[Expr, Expr]) -> Store:
    address, value, when = (substitute(e, values) for e in store.expressions())
    return replace(store, address=address, value=value, when=when)


def _split_inner(loops: list[Expr], store: Store) -> tuple[list[Expr], Store] | None:
    """An inner loop that is divided by n becomes two loops, which need no division."""
    inner = loops[-1]
    for e in walk(*store.expressions()):
        if e.op in ("floordiv", "mod") and e.is_index and e.args[0] is inner and not e.args[1].vars:
            count, rest = polynomial.split(extent(inner), e.args[1])
            if rest == 0 and not e.args[1].tensors and e.args[1].low >= 0:
                outer, within = variable(count), variable(e.args[1])
                parts = [i for i in (outer, within) if not i.is_const]
                return loops[:-1] + parts, _substituted(store, {inner: outer * e.args[1] + within})
    return None


def _merge(a: Expr, b: Expr, store: Store) -> tuple[Expr, Store] | None:
    """Two loops become one where only `a * extent(b) + b` is ever used."""
    if extent(a).low < 0 or extent(b).low < 0:
        return None
    both = variable(extent(a) * extent(b))
    values = {a: const(0), b: both}
    back = {both: a * extent(b) + b}
    if any(substitute(substitute(e, values), back) is not e for e in store.expressions()):
        return None
    return both, _substituted(store, values)


def arrange(loops: list[Expr], store: Store) -> tuple[list[Expr], Store]:
    """The same stores in the same order, with as long and plain an inner loop as can be had."""
    while loops and (split := _split_inner(loops, store)):
        loops, store = split
    for k in reversed(range(len(loops) - 1)):
        if merged := _merge(loops[k], loops[k + 1], store):
            loops, store = [*loops[:k], merged[0], *loops[k + 2 :]], merged[1]
    return loops, store
