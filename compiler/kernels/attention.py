"""Attention in blocks, with no full matrix of scores."""

from __future__ import annotations

from typing import Any

from onnxc import ir
from onnxc.ir import Dim, Expr, Read, Result, Shape, Tensor, forms, variable
from onnxc.ir.dtypes import BFLOAT16, FLOAT32
from onnxc.ir.tensors import Map, loaded, underlying
from onnxc.kernels.tiles import Tile
from onnxc.units import Microkernel, Unit

_LARGEST_HEAD = 1024
_PIECE = 96  # keys that are read at once; a multiple of every panel
_FEW_ROWS, _FEW_ODD_ROWS = 12, 3  # are quicker one by one; odd heads end in part of a vector
_WAITING_ROWS, _SHORT_PIECE = 4, 32  # so few rows wait for memory, and fetch just that far ahead
_MANY_QUERIES = 512  # repay a copy that puts each head's keys and values together
_SHORTEST_PART, _MOST_PARTS = 128, 16  # of the keys of a single block of queries


def _varies(e: Expr, index: Expr) -> bool:
    """Whether `e` may change with the index, seen through the maps that only move elements."""
    while index in e.vars and e.op in ("load", "cast"):
        if e.op == "cast":
            e = e.args[0]
        elif isinstance(t := underlying(loaded(e)), Map) and t.body.op in ("load", "cast"):
            e = t.at(e.args)
        else:
            break
    return index in e.vars


def _sharing(form: forms.Attention, batch: Shape) -> int:
    """How many neighbouring heads have the same keys and values, however those are repeated."""
    if not batch or not isinstance(heads := batch[-1], int):
        return 1

    def is_shared(t: Tensor, share: int) -> bool:
        member = variable(share)
        head = *map(variable, batch[:-1]), variable(heads // share) * share + member
        at = *ir.broadcast_index(head, batch, t.shape[:-2]), *map(variable, t.shape[-2:])
        return not _varies(t[at], member)

    divisors = (n for n in range(min(heads, _LARGEST_HEAD), 1, -1) if heads % n == 0)
    return next((n for n in divisors if is_shared(form.k, n) and is_shared(form.v, n)), 1)


def _unrepeated(t: Tensor, batch: Shape, share: int) -> Tensor:
    """The first head of each group. An open number of heads may turn out to be 1."""
    if share == 1 or t.rank < 3 or t.shape[-3] == 1:
        return t
    every = ir.broadcast_to(t, ir.replaced(t.shape, t.rank - 3, batch[-1]))
    return ir.narrow(every, t.rank - 3, 0, ir.as_dim(batch[-1] // share), share)


def _most_parts(rows: Dim, queries: Dim, keys: Dim, unit: Unit) -> Dim:
    """Into which threads may divide the keys. It follows from the sizes alone, as the bits do."""
    if keys == queries or ir.as_expr(keys).high <= _SHORTEST_PART:
        return 1
    return ir.as_dim(ir.select(ir.as_expr(rows) <= unit.floats.block, _MOST_PARTS, 1))


def _microkernel(unit: Unit, depth: int, width: int) -> Microkernel:
    """One for bfloat16 if the unit may use it, and `ox_rounding.h` takes heads of this size."""
    suitable = (
        each
        for each in unit.microkernels
        if each.left is BFLOAT16 and depth % each.group == 0 and min(depth, width) >= unit.lanes
    )
    return next(suitable, unit.floats)


def _tiling(unit: Unit, rows: Dim, depth: int, width: int) -> dict[str, Any]:
    """Only the code that some block of these rows can need."""
    kernel, most = _microkernel(unit, depth, width), ir.as_expr(rows).high
    few = _FEW_ODD_ROWS if depth % unit.lanes or width % unit.lanes else _FEW_ROWS
    counts = set(range(1, min(most, kernel.block) + 1))
    if isinstance(rows, int):
        counts &= {kernel.block, rows % kernel.block}
    needed = {n + -n % kernel.panel for n in counts if n > few}
    short = width % kernel.height or kernel.height
    tiles = [
        [Tile(unit, kernel, h, n, strided=True) if n in needed else None for h in heights]
        for n in range(kernel.panel, max(needed, default=0) + 1, kernel.panel)
        for heights in [(kernel.height, short)]
    ]
    kernel = kernel if tiles else unit.floats
    has_few = any(n <= few for n in counts)
    return {"kernel": kernel, "tiles": tiles, "short": short, "few_rows": few, "has_few": has_few}


def _slots(unit: Unit, keys: Dim, features: int) -> int:
    """For pieces of rounded keys and values: as many as there are, within the L2 cache."""
    fitting = unit.caches[1] // (_PIECE * features * BFLOAT16.itemsize)
    return max(min(-(-ir.as_expr(keys).high // _PIECE), fitting), 1)


def _scratch(
    unit: Unit, depth: int, width: int, tiled: bool, slots: int, added: str
) -> dict[str, int]:
    """The floats of each array. `staged` has a row for each query, and the others a column."""
    rows = {"staged": max(depth, width, _PIECE), "scores": _PIECE + -_PIECE % unit.floats.height}
    if tiled:
        rows |= {"queries": depth, "sums": width}
        rows |= {"turned": _PIECE} if added == "by_score" else {}
    if slots:
        pieces = -(-slots * _PIECE * (depth + width) // (2 * unit.floats.block))
        rows |= {"rounded_queries": depth // 2, "rounded_scores": _PIECE // 2}
        rows |= {"rounded_pieces": pieces}
    return {name: (n + -n % unit.lanes) * unit.floats.block for name, n in rows.items()}


def _is_blank(form: forms.Attention, weight: Expr) -> Expr:
    """Whether a row is zero, given the total of its exponentials."""
    if form.nan_to_zero:
        return ir.equal(weight, 0.0) | ~ir.equal(weight, weight)
    return ir.equal(weight, 0.0) if form.masked_to_zero else ir.equal(form.k.shape[-2], 0)


def attention(form: forms.Attention, shape: Shape, unit: Unit, strict_math: bool) -> Tensor | None:
    q, k, v = form.q, form.k, form.v
    depth, width, keys, batch = q.shape[-1], v.shape[-1], k.shape[-2], shape[:-2]
    if q.dtype is not FLOAT32 or min(q.rank, k.rank, v.rank) < 2:
        return None
    if not (isinstance(depth, int) and isinstance(width, int)):
        return None
    if not all(0 < n <= _LARGEST_HEAD for n in (depth, width)):
        return None

    # The queries of the heads that share their keys are the rows of one matrix.
    share = _sharing(form, batch)
    groups = (*batch[:-1], ir.as_dim(batch[-1] // share)) if batch else ()
    rows = ir.as_dim(shape[-2] * share)
    group, m = ir.unravel(variable(ir.product(groups), "group"), groups), variable(rows, "m")

    def row_of(t: Tensor) -> list[Expr]:
        head = (*group[:-1], group[-1] * share + m % share) if batch else ()
        return [*ir.broadcast_index(head, batch, t.shape[:-2]), m // share]

    # Heads come out side by side, which is how the projection that follows reads them.
    y = Result(FLOAT32, shape, (0, 2, 1, 3) if len(shape) == 4 else None)
    params = _tiling(unit, rows, depth, width)
    rounds = params["kernel"].left is BFLOAT16
    gathers = ir.hint(shape[-2]) >= _MANY_QUERIES and not rounds
    inputs = {"q": Read(q.map(lambda e: e * form.scale), inline=True)}
    places = {"q": row_of(q), "output": row_of(y)}
    for name, t in ("k", _unrepeated(k, batch, share)), ("v", _unrepeated(v, batch, share)):
        inputs[name] = Read(t, dense=2) if gathers else Read(t, dense=1, even=-2)
        places[name] = list(ir.broadcast_index(group, groups, t.shape[:-2]))
    added = "nothing"
    if form.bias is not None:
        inputs["bias"], places["bias"] = Read(form.bias, inline=True), row_of(form.bias)
        added = "by_score" if _varies(form.bias[*places["bias"], variable(keys)], m) else "by_key"

    weight, outputs = variable(None, "weight", FLOAT32), {"output": y}
    most, blank = _most_parts(rows, shape[-2], keys, unit), _is_blank(form, weight)
    parts = ir.as_dim(ir.clamp(ir.ceil_divide(keys, _SHORTEST_PART), 1, most))
    if most != 1:
        outputs["output"] = Result(FLOAT32, (*shape[:-1], most, width))
        outputs["shares"] = Result(FLOAT32, (*shape[:-1], most, 2))
        places["output"].append(variable(most, "part"))
    slots = _slots(unit, keys, depth + width) if rounds else 0
    scratch = _scratch(unit, depth, width, bool(params["tiles"]), slots, added)
    own_key = variable(rows, "m0") // share + keys - shape[-2]
    params |= {
        "scratch": scratch,
        "pitch": scratch["staged"] // unit.floats.block,
        "piece": _PIECE,
        "waiting_rows": _WAITING_ROWS,
        "short_piece": _SHORT_PIECE,
        "places": places,
        "rows": rows,
        "parts": parts,
        "blank": blank if most == 1 else ir.equal(weight, 0.0),
        "added": added,
        "rounds": rounds,
        "slots": slots,
        "cap": ir.const(form.cap, FLOAT32),
        "floor": ir.const(form.floor or 0.0, FLOAT32),
        "caps": int(form.cap != 0),
        "floors": int(form.floor is not None),
        "skips": form.bias is not None and not strict_math,
        "own_key": own_key if added == "by_score" else 0,
    }
    ir.Call(
        "attention",
        inputs,
        outputs,
        params,
        tasks=ir.product([*groups, ir.ceil_divide(rows, unit.floats.block), parts]),
        work=ir.product([*groups, rows + 8, keys, 2 * (depth + width) + 40]),
        scratch=sum(scratch.values()) * FLOAT32.itemsize,
        fused="output",
    )
    if most != 1:
        _join(outputs["output"], outputs["shares"], parts, blank, y)
    return y


def _join(results: Tensor, shares: Tensor, parts: Dim, blank: Expr, y: Result) -> None:
    rows = ir.product(y.shape[:-1])
    ir.Call(
        "attention_parts",
        {"results": results, "shares": shares},
        {"output": y},
        {
            "row": list(ir.unravel(variable(rows, "m"), y.shape[:-1])),
            "parts": parts,
            "blank": blank,
        },
        tasks=rows,
        work=y.size * parts * 4,
        scratch=ir.hint(y.shape[-1]) * FLOAT32.itemsize,
        fused="output",
    )
