"""Recognises attention: softmax(q @ k * scale + bias) @ v."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnxc import ir
from onnxc.graph import Graph, Op, Value
from onnxc.ir import Tensor, forms
from onnxc.ops.registry import op
from onnxc.passes.driver import used_once
from onnxc.passes.spelling import either_way, multiples, number, operands

_MOST_BIASES = 3


@op("onnxc.Attention", widen=True)
def attention(
    q: Tensor,
    keys: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    *,
    scale: float,
    nan_to_zero: bool,
    shape: Sequence[Any],
) -> Tensor:
    """`keys` is transposed. `shape` is the result's, to which the bias may have broadcast q."""
    k = ir.swap_last(keys)
    if bias is not None:
        q = ir.broadcast_to(q, (*shape[:-1], q.shape[-1]))
        k = ir.broadcast_to(k, (*k.shape[:-2], v.shape[-2], k.shape[-1]))
    return ir.reshape(forms.attention(q, k, v, scale, bias, nan_to_zero=nan_to_zero), shape)


@op("onnxc.FoldedBias")
def folded_bias(bias: Tensor, *, unfolded: Sequence[Any], folded: Sequence[Any]) -> Tensor:
    """A bias for [batch, heads, ...] as one for [batch * heads, ...]."""
    return ir.reshape(ir.broadcast_to(bias, unfolded), folded)


class _Scores(NamedTuple):
    q: Value
    keys: Value
    scale: float
    biases: tuple[Value, ...] = ()


def _scores(graph: Graph, value: Any, depth: int = _MOST_BIASES) -> _Scores | None:
    steps = list(multiples(value))
    if not used_once(*(step for step, _ in steps)):
        return None
    match operands(steps[-1][0], "MatMul"):
        case [left, right] if left.rank > 1 and right.rank > 1:
            (q, a), (keys, b) = list(multiples(left))[-1], list(multiples(right))[-1]
            return _Scores(q, keys, steps[-1][1] * a * b)
    for rest, bias in either_way(value, "Add") if depth else ():
        if found := _scores(graph, rest, depth - 1):
            return found._replace(biases=(*found.biases, bias))
    return _masked_between_reshapes(graph, value, depth) if depth else None


def _masked_between_reshapes(graph: Graph, value: Value, depth: int) -> _Scores | None:
    """Models written with `bmm` part the batch from the heads just to add the mask."""
    match value:
        case Op("Reshape", [Value() as total, *_]) if used_once(total):
            for parted, bias in either_way(total, "Add"):
                match parted:
                    case Op("Reshape", [Value() as rest, *_]) if used_once(parted):
                        same = rest.shape == value.shape and parted.shape == total.shape
                        if same and (found := _scores(graph, rest, depth - 1)):
                            shapes = {"unfolded": total.shape, "folded": rest.shape}
                            bias = graph.add("onnxc.FoldedBias", bias, **shapes)
                            return found._replace(biases=(*found.biases, bias))
    return None


def _before_nan_to_zero(weights: Value) -> Value | None:
    match operands(weights, "Where"):
        case [Op("IsNaN", [tested]) as test, zero, Value() as kept] if tested is kept:
            alone = len(kept.users) == 2 and used_once(test)
            return kept if alone and number(zero) == 0 and kept.shape == weights.shape else None
    return None


def recognise_attention(graph: Graph, value: Value) -> Value | None:
    weights, v = operands(value, "MatMul") or (None, None)
    if weights is None or v is None or v.rank < 2 or not used_once(weights):
        return None
    raw = _before_nan_to_zero(weights)
    match raw or weights:
        case Op("Softmax", [Value() as logits]) as softmax:
            is_last = softmax.node.arguments()["axis"] in (-1, logits.rank - 1)
            scores = _scores(graph, logits) if is_last else None
        case _:
            return None
    if scores is None:
        return None
    bias = None
    for each in scores.biases:
        bias = each if bias is None else graph.add("Add", bias, each)
    settings = {"scale": scores.scale, "nan_to_zero": raw is not None, "shape": value.shape}
    return graph.add("onnxc.Attention", scores.q, scores.keys, v, bias, **settings)
