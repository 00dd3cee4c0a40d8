"""Takes the C library's calls out of a loop that could be vectorised without them.

Some functions have a quick form with no branches, which gives NaN for rare arguments. One loop
computes it for a row of trips, and a second calls the library where it finds a NaN.
"""

from __future__ import annotations

from dataclasses import replace

from onnxc.ir import Expr, equal
from onnxc.ir.expr import intrinsic
from onnxc.ir.scalars import OPERATIONS
from onnxc.loops import tree
from onnxc.loops.staging import Row, staged
from onnxc.loops.tree import Block, For, If, Statement, Store


def quick(block: Block, lanes: int) -> Block:
    def with_quick_forms(loop: For) -> Block | None:
        match loop:
            case For(kind="parallel", body=(Store(value=value),)) if 1 < lanes <= loop.length.high:
                calls = [e for e in tree.certain(value) if loop.index in e.vars and _form(e)]
                return staged(loop, calls, _stage) if calls else None
        return None

    return tree.rewritten(block, with_quick_forms)


def _form(e: Expr) -> str | None:
    return OPERATIONS[e.op].quick.get(e.dtype) if e.op in OPERATIONS else None


def _stage(call: Expr, row: Row) -> tuple[Block, Expr]:
    """The operands get rows too, as they may need the vectors of `ox_lanes.h`."""
    before, operands = list[Statement](), []
    for operand in call.args:
        if operand.op not in ("load", "const"):
            allocate, element = row.allocate("operand", operand.dtype)
            before += allocate, row.each(tree.store(element, operand))
            operand = element
        operands.append(operand)
    allocate, result = row.allocate("row", call.dtype)
    form, complete = _form(call), tree.replacer(dict(zip(call.args, operands)))(call)
    assert form is not None
    first = row.each(tree.store(result, intrinsic(form, tuple(operands), call.dtype)))
    second = row.each(If(~equal(result, result), (tree.store(result, complete),)))
    return (*before, allocate, first, replace(second, kind="short")), result
