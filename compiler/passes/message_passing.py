"""Multiplies a graph's features by a narrowing weight before they travel along its edges.

Gathering rows, summing them and scaling whole rows are all linear, so a product that follows them
may come first. Each edge then carries the product's few columns, not all of the features.
"""

from __future__ import annotations

from typing import Any

from onnxc import ir
from onnxc.graph import Const, Graph, Op, Value
from onnxc.ir.context import at
from onnxc.ir.tensors import Map, underlying
from onnxc.passes.driver import used_once
from onnxc.passes.spelling import either_way


def _column(value: Any) -> Value | None:
    """The one column that a matrix repeats."""
    match value:
        case Op("Expand", [Value() as column, *_]) if column.shape == (value.shape[0], 1):
            return column
    return value if value.shape[1:] == (1,) else None


def _is_along_rows(value: Op) -> bool:
    return value.node.arguments()["axis"] in (0, -2)


def _projected(graph: Graph, value: Any, weight: Value, nodes: ir.Dim) -> Value | None:
    """`value @ weight`, if `value` is made of rows that are gathered from one for each node."""
    if not isinstance(value, Op) or value.rank != 2 or not used_once(value):
        return None
    for name, pairs in (("Mul", either_way(value, "Mul")), ("Div", either_way(value, "Div")[:1])):
        for rows, factors in pairs:
            column = _column(factors) if rows.shape == value.shape else None
            if column and (narrow := _projected(graph, rows, weight, nodes)):
                return graph.add(name, narrow, column)
    match value:
        case Op("Gather", [Value() as x, Value() as sources]) if _is_along_rows(value):
            if sources.rank == 1 and x.shape[0] == nodes:
                narrow = graph.add("MatMul", x, weight)
                with at(labels=value.node.place.labels):  # a bad index still names its node
                    return graph.add("Gather", narrow, sources)
        case Op("ScatterElements", [Value() as start, Value() as targets, Value() as messages]):
            adds = value.node.arguments()["reduction"] == "add" and _is_along_rows(value)
            column = _column(targets) if targets.shape[1] == start.shape[1] else None
            is_plain_sum = adds and column and _is_zero(start)
            if is_plain_sum and (narrow := _projected(graph, messages, weight, nodes)):
                zeros = ir.full((start.shape[0], weight.shape[1]), 0, start.dtype)
                wide = graph.add("Expand", column, ir.literal(narrow.shape))
                with at(labels=value.node.place.labels):
                    return graph.add("ScatterElements", zeros, wide, narrow, reduction="add")
    return None


def _is_zero(value: Value) -> bool:
    source = underlying(value)
    if isinstance(source, ir.Constant):
        return not source.array.any()
    return isinstance(source, Map) and source.body is ir.const(0, value.dtype)


def project_before_edges(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op("MatMul" | "Gemm", [Op() as x, Const(array), *rest]) if array.ndim == 2:
            settings = value.node.arguments()
        case _:
            return None
    array = array.T if settings.get("transB") else array
    is_plain = not settings.get("transA") and settings.get("alpha", 1) == 1 == settings.get(
        "beta", 1
    )
    narrows = x.shape[1:] == array.shape[:1] and array.shape[1] < array.shape[0]
    if not (is_plain and narrows) or not value.dtype.is_float or value.dtype.wide:
        return None
    y = _projected(graph, x, graph.value(array), x.shape[0])
    return graph.add("Add", y, *rest) if y and rest else y
