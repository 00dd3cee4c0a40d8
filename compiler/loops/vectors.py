"""Writes the innermost loops as operations on vectors, with their tails.

What has no vector form is computed ahead, a row at a time. Loops on 64-bit numbers, and those on
bytes alone, are left to the C compiler.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from onnxc.ir import Expr, apply, minimum, substitute, variable
from onnxc.ir.dtypes import FLOAT64, INT32, STRING
from onnxc.ir.expr import const, has, name_for, walk
from onnxc.ir.scalars import identity_of
from onnxc.loops import tree
from onnxc.loops.lanes import Lanes, across, combined, fits
from onnxc.loops.staging import Row, staged
from onnxc.loops.tree import Allocate, Block, For, Let, Local, Statement, Store
from onnxc.loops.work import cost

_WORTH_STAGING = 8  # operations that are left for the vectors
_REGROUPED = "add", "mul", "min", "max", "and", "or"
_FAR = 256  # elements; gcc 12 can spend minutes on shuffling loads that lie so far apart
_TOTALS = 4  # hide the latency of an addition
_CHEAP_TERM = 8  # operations; more hide it by themselves
_UNROLLED = 4  # trips; the C compiler unrolls such a loop, and vectorises the one around it


def vectors(block: Block, count: int) -> Block:
    """`count` is the number of 32-bit lanes."""
    result: list[Statement] = []
    for each in map(_from_zero, block):
        if not isinstance(each, For):
            result.append(tree.with_blocks(each, lambda inner: vectors(inner, count)))
        elif len(each.body) != 1 or not isinstance(store := each.body[0], Store):
            result.append(_scalar(replace(each, body=vectors(each.body, count))))
        elif each.kind == "parallel":
            result += _parallel(each, store, count)
        elif each.kind == "reduction" and count > 1:
            result += _reduction(each, store, count)
        else:
            result.append(_scalar(each))
    return tuple(result)


def _scalar(loop: For) -> For:
    """gcc 12 unrolls a short loop with conditional loads, masks them, and loses their order."""
    for e in walk(*tree.expressions(loop.body)):
        if e.op in ("select", "guard") and any(arm.tensors for arm in e.args[1:]):
            return loop if loop.kind == "short" else replace(loop, kind="rolled")
    return loop


def _left_to_compiler(loop: For, store: Store) -> For:
    steps = (tree.stride(each.args[0], loop.index) for each in tree.accesses(loop.body))
    if any(step is not None and step.is_const and abs(step.integer) >= _FAR for step in steps):
        return replace(loop, kind="short")
    exprs = walk(store.address, store.value)
    is_plain = not any(e.op == "ensure" or e.dtype is STRING for e in exprs)
    return (
        replace(loop, kind="simd") if is_plain and loop.length.high > _UNROLLED else _scalar(loop)
    )


def _fills_lanes(value: Expr, index: Expr) -> bool:
    varying = (e for e in walk(value) if index in e.vars and not e.is_index)
    is_copy = value.op == "load" and value.dtype.wide
    return not is_copy and any(e.dtype.compute.itemsize >= 4 for e in (value, *varying))


def _from_zero(loop: Statement) -> Statement:
    """So that the C compiler sees a fixed number of trips. It would call memcpy for one vector."""
    match loop:
        case For(kind="parallel", body=(Store(),)) if (
            loop.start.vars and loop.length.is_const and loop.length.high > 1
        ):
            index = variable(loop.length)
            body = tree.replaced(loop.body, {loop.index: loop.start + index})
            return replace(loop, index=index, start=tree.ZERO, end=loop.length, body=body)
    return loop


def _parallel(loop: For, store: Store, count: int) -> Block:
    lanes = Lanes(loop.index, count)
    suits = fits(store.value) and _fills_lanes(store.value, loop.index)
    if (
        not suits
        or not 1 < count <= loop.length.high
        or tree.stride(store.address, loop.index) is None
    ):
        return (_left_to_compiler(loop, store),)
    if awkward := lanes.awkward(store.value):
        if cost(store.value) - cost(*awkward) < _WORTH_STAGING:
            return (_left_to_compiler(loop, store),)
        return _with_staging(loop, awkward, count)

    whole = replace(loop, body=(lanes.store(store),), kind="vector", step=count)
    tail = replace(loop, kind="short", entered=False)
    if loop.length % count == 0:
        return (whole,)
    if store.buffer in store.value.tensors:
        end = loop.end - loop.length % count
        return replace(whole, end=end, entered=False), replace(tail, start=end)
    # The last vector overlaps the one before it.
    step = name_for(loop.index)
    moved = Let(loop.index, minimum(step, loop.end - count))
    return tree.when(
        loop.length >= count, (replace(whole, index=step, body=(moved, *whole.body)),), (tail,)
    )


def _with_staging(loop: For, awkward: list[Expr], count: int) -> Block:
    fillers: list[Statement] = []

    def stage(e: Expr, row: Row) -> tuple[Block, Expr]:
        held = e.astype(INT32) if e.dtype.is_integer and e.dtype.bits > 16 else e
        allocate, element = row.allocate("row", held.dtype.compute)
        filling = tree.store(element, held.astype(element.dtype))
        fillers.append(_left_to_compiler(row.each(filling), filling))
        return (allocate, fillers[-1]), element.astype(e.dtype)

    def finish(block: Block) -> Block:
        *before, last = block
        if not before:  # the loop over the rows
            return (tree.with_blocks(last, finish),)
        assert isinstance(last, For)
        (store,) = last.body
        assert isinstance(store, Store)
        is_done = fits(store.value) and not Lanes(last.index, count).awkward(store.value)
        return *before, *(
            _parallel(last, store, count) if is_done else [_left_to_compiler(last, store)]
        )

    return finish(staged(loop, awkward, stage))


def _reduction(loop: For, store: Store, count: int) -> Block:
    total, operation = store.buffer[store.address], store.value.op
    if operation not in _REGROUPED or store.value.args[0] is not total:
        return (_scalar(loop),)
    term, in_totals = store.value.args[1], _in_totals(loop, store, count)
    if total.dtype is not FLOAT64 or not _is_streamed(term, loop.index):
        return in_totals
    return tree.when(loop.length >= _TOTALS * count, _in_row(loop, store, count), in_totals)


def _is_streamed(term: Expr, index: Expr) -> bool:
    steps = (tree.stride(e.args[0], index) for e in walk(term) if e.op == "load")
    return all(step in (0, 1) for step in steps) and not has(term, "ensure", "guard", "select")


def _in_row(loop: For, store: Store, count: int) -> Block:
    """The C compiler makes vectors of a row of `count` totals, which are then folded in halves."""
    (total, term), operation = store.value.args, store.value.op
    parts, end = Local("parts", total.dtype, count), loop.end - loop.length % count

    def each(n: int, value: Callable[[Expr], Expr]) -> For:
        k = variable(n)
        return For(k, tree.ZERO, const(n), (tree.store(parts[k], value(k)),), "simd")

    def step(k: Expr) -> Expr:
        return apply(operation, parts[k], substitute(term, {loop.index: loop.index + k}))

    def halved(n: int) -> For:
        return each(n, lambda k: apply(operation, parts[k], parts[k + n]))

    return (
        Allocate(parts),
        each(count, lambda _: const(identity_of(operation, total.dtype), total.dtype)),
        For(loop.index, loop.start, end, (each(count, step),), "vector", step=count),
        *(halved(count >> k) for k in range(1, count.bit_length() - 1)),
        tree.store(total, apply(operation, total, apply(operation, parts[0], parts[1]))),
        replace(loop, start=end, kind="short", entered=False),
    )


def _in_totals(loop: For, store: Store, count: int) -> Block:
    (total, term), operation = store.value.args, store.value.op
    suits = fits(total) and fits(term) and _fills_lanes(term, loop.index)
    if not suits or loop.length.high < count or Lanes(loop.index, count).awkward(term):
        count = 1
    several = cost(term) <= _CHEAP_TERM and loop.length.high >= 2 * _TOTALS * count
    if count == 1 and not (several and total.dtype.is_float):  # the C compiler regroups integers
        return (_scalar(loop),)

    def lifted(e: Expr, index: Expr) -> Expr:
        moved = substitute(e, {loop.index: index})
        return Lanes(index, count).vector(moved) if count > 1 else moved

    def joined(a: Expr, b: Expr) -> Expr:
        return combined(operation, a, b, total.dtype) if count > 1 else apply(operation, a, b)

    neutral = lifted(const(identity_of(operation, total.dtype), total.dtype), loop.index)
    memory = [Local("part", neutral.dtype) for _ in range(_TOTALS if several else 1)]
    parts, result = [each[0] for each in memory], list[Statement](map(Allocate, memory))
    result += [tree.store(part, neutral) for part in parts]
    start = loop.start
    for used in [parts, parts[:1]] if several and count > 1 else [parts]:
        body: list[Statement] = []
        for k, part in enumerate(used):
            index = name_for(loop.index) if k else loop.index
            body += [Let(index, loop.index + k * count)] if k else []
            body.append(tree.store(part, joined(part, lifted(term, index))))
        end = loop.end - loop.length % (step := len(used) * count)
        if end is not start:
            result.append(For(loop.index, start, end, tuple(body), "vector", step=step))
        start = end
    while len(parts) > 1:
        parts = [joined(a, b) for a, b in zip(parts[::2], parts[1::2])]
    value = across(operation, parts[0], total.dtype, count) if count > 1 else parts[0]
    tail = [replace(loop, start=start, kind="short", entered=False)] * (start is not loop.end)
    return *result, tree.store(total, apply(operation, total, value)), *tail
