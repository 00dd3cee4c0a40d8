"""Recognises GELU: x * (1 + erf(x / sqrt(2))) / 2, in any association."""

from __future__ import annotations

import math
from collections.abc import Iterator

from onnxc.graph import Graph, Value
from onnxc.passes.driver import used_once
from onnxc.passes.spelling import either_way, is_about, multiples, number, operands


def _gates(value: Value) -> Iterator[tuple[Value, float]]:
    """Each (x, factor) for which value = factor * (1 + erf(x / sqrt(2)))."""
    total, outer = list(multiples(value))[-1]
    for term, offset in either_way(total, "Add"):
        erf, inner = list(multiples(term))[-1]
        if number(offset) == inner and used_once(erf, total):
            for argument in operands(erf, "Erf"):
                for x, factor in multiples(argument):
                    if is_about(factor, math.sqrt(0.5), x):
                        yield x, outer * inner


def recognise_gelu(graph: Graph, value: Value) -> Value | None:
    if not value.dtype.is_float:
        return None
    product, outer = list(multiples(value))[-1]
    for linear, gate in either_way(product, "Mul"):
        for x, inner in _gates(gate):
            for other, factor in multiples(linear):
                if other is x and is_about(outer * inner * factor, 0.5, x):
                    return graph.add("Gelu", x)
    return None
