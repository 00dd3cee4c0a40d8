"""Chooses the order of a nest's loops, and with it the axis that vectors run along."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from onnxc.ir import Expr, hint, polynomial, product, substitute, variable
from onnxc.ir.arithmetic import rejoined
from onnxc.ir.expr import has, walk
from onnxc.loops import tree
from onnxc.loops.tree import ZERO, Block, For, Store, stride
from onnxc.loops.work import cost
from onnxc.units.unit import CACHE_LINE

_JUMP = 6  # what an access costs that is not next to the one before, where one that is costs 1
_STRIP = 16  # cache lines that a transposition keeps in use at once, at the least
_WIDE = 8  # elements of a jump; over a shorter one, strips lose about as often as they win
_SHORT, _COSTLY = 8, 12  # trips; operations


def order(block: Block) -> Block:
    """For a perfect nest. One that is not parallel keeps the order of its stores."""
    loops, body = tree.perfect(block)
    if any(loop.start != 0 or loop.index.variable.name for loop in loops):
        return block  # a row of a template, which has chosen its order
    while loops and (split := _split_inner(loops[-1], body)):
        loops, body = loops[:-1] + split[0], split[1]
    loops, body = merged(loops, body)
    if not loops:
        return body
    if loops[0].kind != "parallel":
        stores = [each for each in tree.statements(body) if isinstance(each, Store)]
        if all(stride(each.address, loops[-1].index) == 1 for each in stores):
            loops[-1] = replace(loops[-1], kind="parallel")
        return tree.renest(loops, body)
    costs = [_access_cost(body, loop.index) for loop in loops]
    best = min(reversed(range(len(loops))), key=costs.__getitem__)
    if 2 * costs[best] <= costs[-1] and hint(loops[best].end) >= _STRIP:
        loops.append(loops.pop(best))
    return _in_strips(*_without_short_inner(loops, body))


def _without_short_inner(loops: list[For], body: Block) -> tuple[list[For], Block]:
    """A short inner loop with costly trips joins the one around it, so that it fills vectors."""
    match loops, body:
        case [*outer, a, b], (Store(_, address, value),) if (
            b.end.is_const
            and b.end.high <= _SHORT
            and stride(address, a.index) == b.end
            and stride(address, b.index) == 1
            and cost(value) >= _COSTLY
            and not has(value, "reduce", "fold")
        ):
            both = variable(a.end * b.end)
            body = tree.replaced(body, {a.index: both // b.end, b.index: both % b.end})
            body = tree.mapped(body, rejoined)
            return [*outer, replace(a, index=both, end=a.end * b.end)], body
    return loops, body


def _split_inner(loop: For, body: Block) -> tuple[list[For], Block] | None:
    """An inner loop that is divided by n becomes two loops, which need no division."""
    for e in walk(*tree.expressions(body)):
        if e.op in ("floordiv", "mod") and e.is_index and e.args[0] is loop.index:
            n = e.args[1]
            count, rest = polynomial.split(loop.end, n)
            if rest == 0 and not n.vars and not n.tensors and n.low >= 0:
                outer, within = variable(count), variable(n)
                parts = [
                    replace(loop, index=i, end=end) for i, end in ((outer, count), (within, n))
                ]
                values = {loop.index: outer * n + within}
                return [p for p in parts if not p.index.is_const], tree.replaced(body, values)
    return None


def merged(loops: list[For], body: Block) -> tuple[list[For], Block]:
    """Neighbours a and b become one loop where only `a * extent(b) + b` is ever used."""
    for k in reversed(range(len(loops) - 1)):
        a, b = loops[k : k + 2]
        if a.end.low < 0 or b.end.low < 0:
            continue
        both = variable(a.end * b.end)
        values, back = {a.index: ZERO, b.index: both}, {both: a.index * b.end + b.index}
        if all(substitute(substitute(e, values), back) is e for e in tree.expressions(body)):
            whole = replace(a, index=both, end=a.end * b.end, entered=a.entered and b.entered)
            loops, body = [*loops[:k], whole, *loops[k + 2 :]], tree.replaced(body, values)
    return loops, body


def _weighted(body: Block, index: Expr) -> Iterator[tuple[Expr, int]]:
    """Each access, and how often a trip makes it."""
    yield from ((load, 1) for load in tree.accesses(body))
    for e in walk(*tree.expressions(body)):
        if e.op == "reduce" and index in e.vars:
            for load in (each for each in walk(e.args[0]) if each.op == "load"):
                # One that runs along the reduction is read in vectors whatever the order.
                if not any(
                    stride(load.args[0], k) == 1 and hint(n) >= _STRIP
                    for k, n in zip(e.reduction.indices, e.args[1:])
                ):
                    yield load, min(hint(product(e.args[1:])), 100)


def _access_cost(body: Block, index: Expr) -> int:
    def each(load: Expr) -> int:
        step = stride(load.args[0], index)
        return 1 if step is not None and step.low >= 0 and step.high <= 1 else _JUMP

    return sum(each(load) * times for load, times in _weighted(body, index))


def strip_length(access: Expr) -> int:
    return max(CACHE_LINE // access.dtype.itemsize, _STRIP)


def _in_strips(loops: list[For], body: Block) -> Block:
    """Where an access jumps in the inner loop, another loop uses up the lines that it reads."""
    *outer, inner = loops
    if inner.end.high >= 2 * _STRIP and not any(
        has(e, "reduce", "fold") for e in tree.expressions(body)
    ):
        for access in tree.accesses(body):
            jump = stride(access.args[0], inner.index)
            along = [loop for loop in outer if stride(access.args[0], loop.index) == 1]
            if along and jump is not None and jump.high >= _WIDE:
                outer.remove(partner := along[-1])
                strips = tree.spans(
                    inner, strip_length(access), lambda piece: tree.renest([partner, piece], body)
                )
                return tree.renest(outer, strips)
    return tree.renest(loops, body)
