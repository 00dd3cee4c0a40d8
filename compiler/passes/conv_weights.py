"""Folds linear work on a convolution's result into its constant weights and bias."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onnxc.graph import Const, Graph, Node, Op, Value
from onnxc.ir import hint
from onnxc.ir.dtypes import Array
from onnxc.passes.driver import used_once
from onnxc.passes.spelling import either_way


class _Layer(NamedTuple):
    node: Node
    weight: Array
    bias: Array


def _layer(value: Any) -> _Layer | None:
    """A convolution with constant weights. Narrow floats would lose precision in new ones."""
    match value:
        case Op("Conv" | "ConvTranspose", [_, Const(weight), *rest]) if not value.dtype.wide:
            if not rest:
                return _Layer(value.node, weight, np.zeros(hint(value.shape[1]), weight.dtype))
            if isinstance(rest[0], Const):
                return _Layer(value.node, weight, rest[0].array)
    return None


def _rebuilt(graph: Graph, layer: _Layer, weight: Array, bias: Array) -> Value | None:
    arrays = [each.astype(layer.weight.dtype, copy=False) for each in (weight, bias)]
    if not all(np.isfinite(each).all() for each in arrays):
        return None
    return graph.add(layer.node.op_type, layer.node.inputs[0], *arrays, **layer.node.attributes)


def _per_channel(constant: Any, like: Value) -> Array | None:
    """A constant that varies along axis 1 of `like` alone, as a vector or a single number."""
    if not isinstance(constant, Const) or constant.rank > like.rank:
        return None
    shape = (1,) * (like.rank - constant.rank) + constant.array.shape
    if any(n != 1 for n in (shape[0], *shape[2:])) or shape[1] not in (1, like.shape[1]):
        return None
    return constant.array.astype(np.float64).ravel()


def _batch_norm(value: Op) -> tuple[Any, Any] | None:
    settings, (_, *statistics) = value.node.arguments(), value.operands
    is_training = settings["training_mode"] or not settings.get("is_test", True)
    arrays = [each.array.astype(np.float64) for each in statistics if isinstance(each, Const)]
    if is_training or value.node.output_count > 1 or not settings["spatial"] or len(arrays) < 4:
        return None
    scale, bias, mean, variance = arrays
    gain = scale / np.sqrt(variance + settings["epsilon"])
    return gain, bias - mean * gain


def _affine(value: Value, x: Value) -> tuple[Any, Any] | None:
    """(gain, offset), each by channel, if value = x * gain + offset."""
    assert isinstance(value, Op)
    if value.op_type == "BatchNormalization":
        return _batch_norm(value)
    for name in ("Mul", "Add", "Div", "Sub"):
        pairs = either_way(value, name)[: 2 if name in ("Mul", "Add") else 1]
        for first, second in pairs:
            if first is x and (c := _per_channel(second, x)) is not None:
                return {"Mul": (c, 0), "Add": (1, c), "Div": (1 / c, 0), "Sub": (1, -c)}[name]
    return None


def _scaled_filters(layer: _Layer, gain: Array) -> Array:
    weight = layer.weight
    if np.all(gain == 1):
        return weight
    if layer.node.op_type == "Conv":
        factors = gain.reshape(-1, 1)
    else:  # [input channels, output channels of one group, ...]
        groups = layer.node.attributes.get("group", 1)
        factors = np.repeat(gain.reshape(groups, -1), len(weight) // groups, axis=0)
    scaled: Array = weight * factors.reshape(factors.shape + (1,) * (weight.ndim - 2))
    return scaled


@np.errstate(all="ignore")
def fold_affine(graph: Graph, value: Value) -> Value | None:
    """Batch norm, or arithmetic with one constant for each channel."""
    assert isinstance(value, Op)
    if value.op_type not in ("BatchNormalization", "Mul", "Add", "Div", "Sub"):
        return None
    for x in value.operands:
        layer = _layer(x)
        if layer and isinstance(x, Value) and used_once(x) and (found := _affine(value, x)):
            gain, offset = (np.broadcast_to(each, layer.bias.shape) for each in found)
            return _rebuilt(graph, layer, _scaled_filters(layer, gain), layer.bias * gain + offset)
    return None


def _is_dense(layer: _Layer) -> bool:
    return layer.node.op_type == "Conv" and layer.node.attributes.get("group", 1) == 1


@np.errstate(all="ignore")
def fold_pointwise(graph: Graph, value: Value) -> Value | None:
    """A 1x1 convolution straight after another, if one does their work in fewer products."""
    second = _layer(value)
    between = second.node.inputs[0] if second else None
    first = _layer(between)
    if not (first and second and _is_dense(first) and _is_dense(second) and used_once(between)):
        return None
    settings = second.node.attributes
    moves = any(settings.get("pads", ())) or any(n != 1 for n in settings.get("strides", ()))
    if moves or any(n != 1 for n in second.weight.shape[2:]):
        return None
    mixing = second.weight.reshape(second.weight.shape[:2]).astype(np.float64)
    if len(mixing) * np.prod(first.weight.shape[1:]) >= first.weight.size + mixing.size:
        return None
    weight = np.tensordot(mixing, first.weight, 1)
    return _rebuilt(graph, first, weight, mixing @ first.bias + second.bias)
