"""Reads what a pair of loops transposes through a tile on the stack, which shuffles fill."""

from __future__ import annotations

from dataclasses import replace

from onnxc.ir import Expr, substitute
from onnxc.ir.dtypes import VOID
from onnxc.ir.expr import intrinsic, pointer
from onnxc.loops import tree
from onnxc.loops.order import strip_length
from onnxc.loops.tree import Allocate, Block, Do, For, Let, Local, Store, stride

_SHUFFLED = 16  # bytes of a row that `ox_transpose.h` takes at once


def transposes(block: Block, lanes: int) -> Block:
    return tree.rewritten(block, _in_tiles) if lanes > 1 else block


def _in_tiles(outer: For) -> Block | None:
    match outer.body:
        case (*lets, For(body=(Store() as store,), kind="parallel") as inner) if (
            outer.kind == "parallel" and all(isinstance(each, Let) for each in lets)
        ):
            inside = {outer.index, *(each.name for each in lets if isinstance(each, Let))}
        case _:
            return None
    if inside & (inner.start.vars | inner.end.vars) or not inner.entered:
        return None
    for load in tree.certain(store.value):
        if load.op != "load" or load.args[0].tensors:  # or another load decides its address
            continue
        jump, side = stride(load.args[0], inner.index), strip_length(load)
        least = _SHUFFLED // load.dtype.itemsize
        if (
            jump is not None
            and jump.high >= least > 2
            and least <= inner.length.high <= side
            and least <= outer.length.high
            and stride(load.args[0], outer.index) == 1
            and inside & (load.vars | jump.vars) == {outer.index} - jump.vars
            and store.buffer not in load.tensors
        ):
            return tree.spans(outer, side, lambda rows: _tile(rows, inner, load, jump))  # noqa: B023
    return None


def _tile(rows: For, columns: For, load: Expr, jump: Expr) -> Block:
    side = strip_length(load)
    tile = Local("tile", load.dtype, side * side)
    corner = substitute(load, {rows.index: rows.start, columns.index: columns.start})
    text = f"ox_transpose_{load.dtype.itemsize}({{0}}, {side}, {{1}}, {{2}}, {{3}}, {{4}})"
    operands = pointer(tile[0]), pointer(corner), jump, rows.length, columns.length
    element = tile[(rows.index - rows.start) * side + columns.index - columns.start]
    body = tree.replaced(rows.body, {load: element})
    filling = Do(intrinsic(text, operands, VOID), "ox_transpose.h")
    return Allocate(tile), filling, replace(rows, body=body)
