"""Loop nests as C."""

from __future__ import annotations

from collections.abc import Sequence

from onnxc.codegen.function import Function
from onnxc.codegen.printer import Printer, Row, always_computed, stride
from onnxc.ir import Dim, Expr, hint, product, unravel, variable
from onnxc.ir.expr import const, has, walk
from onnxc.schedule.fusion import cost
from onnxc.schedule.loops import extent
from onnxc.schedule.program import Nest, Store

_BLOCK = 256  # elements that are reduced side by side
_STRIP = 16  # elements of a transposition's inner loop that are copied at a time
_ENOUGH_TASKS = 16
_UNROLLED = 4  # trips; the C compiler unrolls such a loop, and vectorises the one around it
_MEMORY_COST = 12  # of an element, in operations


def print_store(printer: Printer, store: Store) -> None:
    if store.when != 1:
        with printer.block(f"if ({printer.text(store.when)})"):
            print_store(
                printer, Store(store.buffer, store.address, store.value, const(True), store.combine)
            )
        return
    target = f"{printer.names.pointer(store.buffer)}[{printer.text(store.address)}]"
    printer.lines.append(f"{target} = {printer.stored(store.new_value)};")


def _unconditional(store: Store) -> Sequence[Expr]:
    return (store.address, store.value) if store.when == 1 else (store.when,)


def print_row(
    printer: Printer, store: Store, index: Expr, start: str, end: str, free: bool
) -> None:
    """The innermost loop, whose range is not empty. If it is `free`, no trip depends on another."""
    printer.hoist(_unconditional(store), [index])
    is_long = not end.isdigit() or int(end) > _UNROLLED
    simd = "OX_SIMD" if free and is_long and printer.vectorises(*store.expressions()) else ""
    with printer.loop(index, start, end, simd):
        print_store(printer, store)


def _side_by_side(store: Store, index: Expr) -> list[Expr]:
    """The reductions that are better made for many values of `index` at once."""
    found, stack = {}, list(_unconditional(store))
    while stack:
        e = stack.pop()
        if index in e.vars and e not in found:
            found[e] = e.op == "reduce" and _runs_along(e, index)
            stack += always_computed(e)
    return [e for e, chosen in found.items() if chosen] if hint(extent(index)) >= 4 else []


def _runs_along(reduction: Expr, index: Expr) -> bool:
    body, *extents = reduction.args
    loads = [e for e in walk(body) if e.op == "load" and index in e.vars]
    steady = not any(index in n.vars for n in extents) and not has(body, "ensure", "reduce", "fold")
    return steady and bool(loads) and all(stride(load, index) == 1 for load in loads)


def _print_blocked(
    printer: Printer, store: Store, index: Expr, start: str, end: str, reductions: list[Expr]
) -> None:
    size = min(_BLOCK, extent(index).high)
    with printer.spans(start, end, size) as (low, high):
        i = printer.bind(index, printer.fresh("i"))
        head = f"for (int64_t {i} = {low}; {i} < {high}; {i}++)"
        for e in reductions:
            printer.bind(e, printer.reduction(e, Row(index, head, f"{i} - {low}", size)))
        with printer.block(head):
            print_store(printer, store)


def _transposes(store: Store, outer: Expr, inner: Expr) -> bool:
    """Whether a load runs along the outer loop, and jumps by cache lines in the inner one."""
    if has(store.value, "reduce", "fold") or hint(extent(inner)) < 2 * _STRIP:
        return False
    loads = (e for e in walk(store.value) if e.op == "load")
    return any(stride(e, outer) == 1 and hint(stride(e, inner)) >= _STRIP for e in loads)


def _print_strips(
    printer: Printer, store: Store, outer: Expr, inner: Expr, start: str, end: str
) -> None:
    """The few cache lines of a strip stay close while the outer loop uses them up."""
    length = printer.operand(extent(inner))
    with printer.spans("0", length, _STRIP) as (low, high), printer.loop(outer, start, end):
        print_row(printer, store, inner, low, high, True)


def _print_loops(printer: Printer, nest: Nest, loops: Sequence[Expr], start: str, end: str) -> None:
    index, *inner = loops
    printer.hoist(_unconditional(nest.store), loops)
    if len(inner) == 1 and nest.free and _transposes(nest.store, index, inner[0]):
        _print_strips(printer, nest.store, index, inner[0], start, end)
    elif inner:
        with printer.loop(index, start, end):
            _print_loops(printer, nest, inner, "0", printer.text(extent(inner[0])))
    elif reductions := _side_by_side(nest.store, index):
        _print_blocked(printer, nest.store, index, start, end, reductions)
    else:
        print_row(printer, nest.store, index, start, end, nest.free or _moves(nest.store, index))


def _moves(store: Store, index: Expr) -> bool:
    """Whether each trip of a loop stores to the next element."""
    return index not in (store.address - index).vars


def _work(nest: Nest) -> Dim:
    each: Dim = _MEMORY_COST + 2 * cost(nest.store.value)
    for e in walk(nest.store.value):
        if e.op in ("reduce", "fold"):
            counts = e.args[1:] if e.op == "reduce" else e.args[2:]
            steps = product(min(hint(n), 8) if n.vars or n.tensors else n for n in counts)
            each = each + steps * (4 if e.op == "reduce" else 20)
    return product([*map(extent, nest.loops), each])


def print_nest(nest: Nest) -> tuple[Function, list[str]]:
    loops, store = nest.loops, nest.store
    shared = min(1, len(loops)) if nest.free else 0
    while (
        0 < shared < len(loops) - 1 and hint(product(map(extent, loops[:shared]))) < _ENOUGH_TASKS
    ):
        shared += 1
    sizes = [extent(i) for i in loops[:shared]]
    function = Function([store.buffer], product(sizes), _work(nest))
    printer = function.printer
    printer.prepare(store.address, store.new_value, store.when)
    if may_be_empty := [extent(i) for i in loops if extent(i).low <= 0]:
        tests = " || ".join(f"{printer.text(n)} <= 0" for n in dict.fromkeys(may_be_empty))
        printer.lines.append(f"if ({tests}) return ONNXC_OK;")
    if not loops:
        print_store(printer, store)
    elif not function.is_shared:
        _print_loops(printer, nest, loops, "0", printer.text(extent(loops[0])))
    elif shared == 1:
        _print_loops(printer, nest, loops, function.first, function.last)
    else:
        task = variable(product(sizes))
        with printer.loop(task, function.first, function.last):
            for index, value in zip(loops, unravel(task, sizes)):
                if any(index in e.vars for e in store.expressions()):
                    printer.bind(index, printer.variable(value))
            _print_loops(printer, nest, loops[shared:], "0", printer.text(extent(loops[shared])))
    return function, printer.lines
