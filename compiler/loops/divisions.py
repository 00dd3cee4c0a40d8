"""Cuts an inner loop that is divided by n into runs, each with one quotient.

A run needs no division, and its addresses are evenly spaced. That is what a reshape across a
buffer's layout, a tile or a roll needs before it can be vectorised.
"""

from __future__ import annotations

from dataclasses import replace

from onnxc.ir import Expr, hint, maximum, minimum, polynomial, variable
from onnxc.ir.expr import name_for, walk
from onnxc.loops import tree
from onnxc.loops.tree import ZERO, Block, For, Store

_SHORTEST_RUN = 12  # trips


def divisions(block: Block) -> Block:
    return tree.rewritten(block, _in_runs)


def _in_runs(loop: For) -> Block | None:
    if loop.kind != "parallel" or len(loop.body) != 1 or not isinstance(loop.body[0], Store):
        return None
    everything = list(walk(*tree.expressions(loop.body)))
    found = [
        e for e in everything if e.op in ("floordiv", "mod") and e.is_index and loop.index in e.vars
    ]
    if not found or any(e.op in ("reduce", "fold") for e in everything):
        return None
    x, n = min((e.args for e in found if _counts_up(e, loop)), key=_size, default=(ZERO, ZERO))
    if hint(n) < _SHORTEST_RUN or loop.length.high < _SHORTEST_RUN:
        return None
    size, offset = maximum(n, 1), x - loop.index  # a division by 0 means nothing
    quotient, within = name_for(x // size), variable(size)
    before = quotient * size - offset
    values = {loop.index: before + within}
    for e in found:
        (more, left), (ratio, rest) = (polynomial.split(k, n) for k in (e.args[0] - x, e.args[1]))
        if left == 0 and rest == 0 and loop.index not in more.vars | ratio.vars:
            runs = quotient + more
            values[e] = runs // ratio if e.op == "floordiv" else runs % ratio * n + within
    start, end = maximum(loop.start - before, ZERO), minimum(loop.end - before, size)
    run = For(within, start, end, tree.replaced(loop.body, values), "parallel", loop.entered)
    first, last = (loop.start + offset) // size, (loop.end - 1 + offset) // size
    return (replace(loop, index=quotient, start=first, end=last + 1, body=(run,)),)


def _counts_up(division: Expr, loop: For) -> bool:
    x, n = division.args
    return tree.stride(x, loop.index) == 1 and not n.vars and not division.tensors and n.low >= 0


def _size(operands: tuple[Expr, ...]) -> tuple[int, int]:
    """Of two divisors that are likely equal, the simpler one may divide the other."""
    return hint(operands[1]), operands[1].size
