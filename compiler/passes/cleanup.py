"""Removes nodes that nothing uses, and nodes that repeat an earlier one."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from onnxc.graph import Const, Graph, Node, Value

_LARGEST_COMPARED = 1024  # bytes of a constant; larger ones are equal only if they are one


def remove_dead_code(graph: Graph) -> None:
    for node in reversed(graph.nodes()):
        graph.remove_if_unused(node)


def _key(item: Any) -> Hashable:
    """Equal only for equal bits: 0.0 and -0.0 differ."""
    if isinstance(item, Const):
        item = item.array
    if isinstance(item, np.ndarray) and item.nbytes <= _LARGEST_COMPARED and item.dtype != object:
        return item.dtype.name, item.shape, item.tobytes()
    if isinstance(item, Value) and item.elements is not None and None not in item.elements.flat:
        return item.shape, *item.elements.flat
    if isinstance(item, list | tuple):
        return tuple(map(_key, item))
    return repr(item) if isinstance(item, int | float | str) else id(item)


def merge_common_subexpressions(graph: Graph) -> None:
    first: dict[Hashable, Node] = {}
    for node in graph.nodes():
        assert node.definition is not None
        if not node.definition.pure or node not in graph.flow:
            continue
        attributes = _key(sorted(node.attributes.items()))
        key = (
            node.definition,
            node.place.scope.home,
            _key(node.inputs),
            attributes,
            node.output_count,
        )
        earlier = first.setdefault(key, node)
        if earlier not in graph.flow:
            first[key] = node
        elif earlier is not node:
            for old, new in zip(node.outputs, earlier.outputs):
                if (
                    isinstance(old, Value)
                    and isinstance(new, Value)
                    and old is not new
                    and old.shape == new.shape
                ):
                    graph.replace(old, new)
