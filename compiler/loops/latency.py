"""Cuts a long chain of dependent operations into loops over a row.

A processor overlaps trips only while several fit its window. One trip of a dozen fused functions
fills it, and then every operation waits for the one before.
"""

from __future__ import annotations

from onnxc.ir import Expr
from onnxc.ir.dtypes import FLOAT32
from onnxc.ir.expr import has, walk
from onnxc.ir.scalars import OPERATIONS
from onnxc.loops import tree
from onnxc.loops.staging import Row, staged
from onnxc.loops.tree import Block, For, Store

_LONG = 60  # operations in a chain that is cut
_LINK = 15  # operations in each piece, at least


def latency(block: Block, lanes: int) -> Block:
    def in_links(loop: For) -> Block | None:
        match loop:
            case For(kind="parallel", body=(Store(value=value),)) if (
                1 < lanes <= loop.length.high // 4 and (cuts := _cuts(value, loop.index))
            ):
                return staged(loop, cuts, _stage)
        return None

    return tree.rewritten(block, in_links)


def _cuts(value: Expr, index: Expr) -> list[Expr]:
    if value.size < 8 or has(value, "guard", "ensure", "reduce", "fold"):
        return []
    whole: dict[Expr, int] = {}
    since_cut: dict[Expr, int] = {}
    cuts = []
    for e in walk(value):
        is_work = e.op in OPERATIONS and index in e.vars and not e.is_index
        own = OPERATIONS[e.op].cost if is_work else 0
        whole[e] = own + max((whole[arg] for arg in e.args), default=0)
        since_cut[e] = own + max((since_cut[arg] for arg in e.args), default=0)
        if since_cut[e] > _LINK and e.dtype is FLOAT32 and e is not value:
            cuts.append(e)
            since_cut[e] = 0
    return cuts if whole[value] > _LONG else []


def _stage(e: Expr, row: Row) -> tuple[Block, Expr]:
    allocate, element = row.allocate("link", FLOAT32)
    return (allocate, row.each(tree.store(element, e))), element
