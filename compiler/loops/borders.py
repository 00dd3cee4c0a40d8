"""Splits a loop into an interior, which needs no bounds tests, and its edges.

A test is a comparison, a min or a max of indices. The interior is the range in which each test
comes out as it does in the middle of the loop, for plausible sizes. A wrong guess costs only speed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from onnxc.ir import Expr, clamp, hint, maximum, minimum, polynomial, select, substitute, variable
from onnxc.ir.dtypes import BOOL
from onnxc.ir.expr import const, name_for, walk
from onnxc.loops import tree
from onnxc.loops.tree import ZERO, Block, For, If, Let, Store

_MOST_TESTS = 12
_SHORTEST, _LONG_EDGE = 4, 16  # trips


def borders(block: Block, outer_loops: bool = True) -> Block:
    """Edges are split again only in their innermost loop, so the code grows linearly with rank."""
    return tree.rewritten(block, lambda loop: _split(loop, outer_loops))


def _split(loop: For, outer_loops: bool) -> Block | None:
    if loop.kind != "parallel" or loop.length.high < _SHORTEST:
        return None
    leaves = (each for each in tree.statements(loop.body) if isinstance(each, Store | If))
    everything = list(walk(*(e for each in leaves for e in tree.operands(each))))
    reductions = [e for e in everything if e.op == "reduce"]
    # A test that an inner loop does not change costs little, unless it sizes a reduction.
    if not tree.is_innermost(loop) and not (outer_loops and reductions):
        return None
    bound = {each.index for each in tree.statements(loop.body) if isinstance(each, For)}
    bound |= {each.name for each in tree.statements(loop.body) if isinstance(each, Let)}
    taps = {k for e in reductions for k in e.reduction.indices}
    bound |= {k for e in everything if e.op == "fold" for k in e.fold}
    starts, ends, outcomes = dict[Expr, Expr](), dict[Expr, Expr](), dict[Expr, Expr]()
    for test in everything:
        if loop.index in test.vars and not test.tensors and bound.isdisjoint(test.vars):
            for margin, outcome in _outcomes(test, outcomes):
                if limit := _limit(margin, loop.index, taps):
                    (starts if limit[0] else ends)[test], outcomes[test] = limit[1], outcome
                    break
    if not outcomes or len(outcomes) > _MOST_TESTS:
        return None
    low = minimum(reduce(maximum, starts.values(), loop.start), loop.end)
    high = clamp(reduce(minimum, ends.values(), loop.end), low, loop.end)
    is_long = hint(loop.length - (high - low)) >= _LONG_EDGE
    lets = tuple(Let(name_for(e), e) for e in (low, high) if e.vars)
    low, high = (next((let.name for let in lets if let.value is e), e) for e in (low, high))
    inside = borders(tree.replaced(loop.body, outcomes), outer_loops)
    interior = replace(loop, start=low, end=high, body=inside, entered=(low < high) == 1)
    count = loop.length - (high - low)
    if count == 0:
        return *lets, interior
    if all(
        test.dtype is BOOL
        and taps.isdisjoint(test.vars)
        and outcomes.keys().isdisjoint(walk(*test.args))
        for test in outcomes
    ):
        # Beyond the only test on its side, an edge needs no tests either.
        sides = [
            replace(loop, start=start, end=end, entered=False, body=body)
            for tests, start, end in ((starts, loop.start, low), (ends, high, loop.end))
            for body in (tree.replaced(loop.body, {test: ~outcomes[test]}) for test in tests)
        ]
        is_fill = not any(e.tensors for side in sides for e in tree.expressions(side.body))
        if max(len(starts), len(ends)) == 1 and (is_fill or (is_long and len(sides) == 1)):
            return *lets, interior, *sides
    edge = variable(maximum(count, 2))  # of both edges, one after the other
    index = loop.start + edge + select(loop.start + edge < low, ZERO, high - low)
    edges: Block = (Let(loop.index, index), *borders(loop.body, False))
    return *lets, interior, For(edge, ZERO, count, edges, "short")


def _outcomes(test: Expr, known: dict[Expr, Expr]) -> Iterator[tuple[Expr, Expr]]:
    """What a test can come to, each after a number that is then not negative."""
    if test.op in ("less", "less_equal", "min", "max") and all(arg.is_index for arg in test.args):
        a, b = map(tree.replacer(known), test.args)
        if test.op in ("min", "max"):
            yield b - a, a if test.op == "min" else b
            yield a - b, b if test.op == "min" else a
        else:
            strict = int(test.op == "less")
            yield b - a - strict, const(True)
            yield a - b + strict - 1, const(False)


def _limit(margin: Expr, index: Expr, taps: set[Expr]) -> tuple[bool, Expr] | None:
    """Whether `margin >= 0` for all taps gives the index a start, or else an end; and that."""
    margin = _without_division(margin, index)
    for k in sorted(margin.vars & taps, key=lambda k: k.key):
        step, end = tree.stride(margin, k), k.variable.extent
        if step is None or not step.is_const or end is None:
            return None
        margin = substitute(margin, {k: ZERO if step.integer > 0 else end - 1})
    step = tree.stride(margin, index)
    if step is None or not step.is_const or step == 0 or index.variable.extent is None:
        return None
    middle = {i: const(hint(n) // 2) for i in margin.vars if (n := i.variable.extent) is not None}
    if hint(substitute(margin, middle)) < 0:
        return None
    rest = margin - index * step
    return (True, -(rest // step)) if step.integer > 0 else (False, rest // -step + 1)


def _without_division(margin: Expr, index: Expr) -> Expr:
    """x // n + c >= 0 is x + c * n >= 0, and c - x // n >= 0 is c * n + n - 1 - x >= 0."""
    for factors, sign in polynomial.terms(margin).items():
        if len(factors) == 1 and abs(sign) == 1 and factors[0].op == "floordiv":
            x, n = factors[0].args
            if index in x.vars and n.is_const:
                rest = (margin - factors[0] * sign) * n
                return x + rest if sign == 1 else rest + n - 1 - x
    return margin
