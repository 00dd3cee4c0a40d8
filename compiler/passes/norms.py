"""Recognises layer, RMS and group norm. Their gain and bias stay as they are, and fuse later."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnxc.graph import Const, Graph, Op, Value
from onnxc.passes.driver import used_once
from onnxc.passes.spelling import either_way, number, operands


class _Spread(NamedTuple):
    """sqrt(mean(x * x, axes) + epsilon)"""

    x: Value
    axes: list[int]
    epsilon: float


def _mean(value: Any) -> tuple[Value, list[int]] | None:
    """What a mean is taken of, and over which axes, if they are kept and are neighbours."""
    if not (isinstance(value, Op) and value.op_type == "ReduceMean"):
        return None
    x, *rest = value.operands
    given = rest[0] if rest else value.node.attributes.get("axes")
    listed = given.array.ravel().tolist() if isinstance(given, Const) else given
    if not isinstance(x, Value) or not isinstance(listed, list) or x.rank != value.rank:
        return None
    axes = sorted(axis % x.rank for axis in listed)
    return (x, axes) if axes and axes[-1] - axes[0] == len(axes) - 1 else None


def _base(value: Any, exponent: float) -> Any:
    match operands(value, "Pow"):
        case [base, power] if number(power) == exponent and base.shape == value.shape:
            return base
    return None


def _under_root(value: Any) -> _Spread | None:
    for variance, offset in either_way(value, "Add"):
        mean, epsilon = _mean(variance), number(offset)
        if mean and epsilon is not None and variance.shape == value.shape:
            squares, axes = mean
            for a, b in [*either_way(squares, "Mul"), (_base(squares, 2),) * 2]:
                if a is b and a is not None:
                    return _Spread(a, axes, epsilon)
    return None


def _spread(value: Any) -> _Spread | None:
    return _under_root(next(iter(operands(value, "Sqrt")), _base(value, 0.5)))


def _inverse_spread(value: Any) -> _Spread | None:
    match operands(value, "Div") or operands(value, "Reciprocal"):
        case [one, root] if number(one) == 1 and root.shape == value.shape:
            return _spread(root)
        case [root]:
            return _spread(root)
    return _under_root(_base(value, -0.5))


def _uncentred(spread: _Spread) -> Value | None:
    match operands(spread.x, "Sub"):
        case [Value() as x, mean] if _mean(mean) == (x, spread.axes):
            return x
    return None


def _normalized(graph: Graph, spread: _Spread) -> Value:
    original = _uncentred(spread)
    return graph.add(
        "onnxc.Normalize",
        original or spread.x,
        axis=spread.axes[0],
        count=len(spread.axes),
        epsilon=spread.epsilon,
        centre=original is not None,
    )


def recognise_norm(graph: Graph, value: Value) -> Value | None:
    """x / spread or x * (1 / spread), where x may be centred."""
    if not value.dtype.is_float:
        return None
    candidates = [(x, _inverse_spread(other)) for x, other in either_way(value, "Mul")]
    candidates += [(x, _spread(other)) for x, other in either_way(value, "Div")[:1]]
    for x, spread in candidates:
        if spread and spread.x is x:
            return _normalized(graph, spread)
    return None


def recognise_distributed_norm(graph: Graph, value: Value) -> Value | None:
    """TensorFlow's x * factor + (bias - mean * factor), where factor = gain * (1 / spread)."""
    for scaled, shift in either_way(value, "Add"):
        bias, offset = operands(shift, "Sub") or (None, None)
        for x, factor in either_way(scaled, "Mul"):
            means = [_mean(mean) for mean, other in either_way(offset, "Mul") if other is factor]
            for inverse, gain in either_way(factor, "Mul") if means else ():
                spread = _inverse_spread(inverse)
                if spread and _uncentred(spread) is x and (x, spread.axes) in means:
                    return graph.add(
                        "Add", graph.add("Mul", _normalized(graph, spread), gain), bias
                    )
    return None


def recognise_group_norm(graph: Graph, value: Value) -> Value | None:
    """PyTorch exports it as an instance norm of the input reshaped to [N, groups, the rest]."""
    match value:
        case Op("Reshape", [Op("InstanceNormalization", [grouped, *gains]) as norm, *_]):
            samples, groups = norm.shape[:2]
        case _:
            return None
    match grouped:
        case Op("Reshape", [Value() as x, *_]) if x.shape == value.shape and x.rank > 2:
            is_whole = isinstance(groups, int) and groups > 0 and x.shape[1] % groups == 0
            if is_whole and samples == x.shape[0] and used_once(norm):
                settings = {**norm.node.attributes, "num_groups": groups}
                return graph.add("onnxc.GroupNorm", x, *gains, **settings)
    return None
