"""Rewrites of the dataflow graph. None of them knows the target."""

from __future__ import annotations

from onnxc.graph import Graph
from onnxc.passes.attention import recognise_attention
from onnxc.passes.attention_sizes import settle_attention_sizes
from onnxc.passes.cleanup import merge_common_subexpressions, remove_dead_code
from onnxc.passes.conv_padding import absorb_padding
from onnxc.passes.conv_weights import fold_affine, fold_pointwise
from onnxc.passes.driver import rewrite
from onnxc.passes.gelu import recognise_gelu
from onnxc.passes.message_passing import project_before_edges
from onnxc.passes.norms import recognise_distributed_norm, recognise_group_norm, recognise_norm
from onnxc.passes.quantization import fuse_quantization
from onnxc.passes.tiny_weights import zero_tiny_weights


def run(graph: Graph, strict_math: bool = False) -> None:
    remove_dead_code(graph)
    merge_common_subexpressions(graph)
    fuse_quantization(graph)
    rewrite(
        graph, [recognise_norm, recognise_distributed_norm, recognise_group_norm, recognise_gelu]
    )
    rewrite(graph, [recognise_attention, settle_attention_sizes])
    rewrite(graph, [absorb_padding, fold_affine, fold_pointwise, project_before_edges])
    if not strict_math:
        rewrite(graph, [zero_tiny_weights])
