"""Rewrites of the dataflow graph. None of them knows the target."""

from __future__ import annotations

from onnxc.graph import Graph
from onnxc.passes.cleanup import merge_common_subexpressions, remove_dead_code


def run(graph: Graph) -> None:
    remove_dead_code(graph)
    merge_common_subexpressions(graph)
