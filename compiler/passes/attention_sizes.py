"""Drops a broadcast of attention's queries that the layer after it rules out.

A mask whose rows are counted by another formula than the queries may, as far as shapes can tell,
repeat a single query. The merged heads then have a width known only at run time, and are slow to
read. But the projection that follows has a fixed depth, and the run is refused unless they match.
"""

from __future__ import annotations

from onnxc import ir
from onnxc.graph import Graph, Op, Value


def _is_checked_equal(value: Value, a: ir.Dim, b: ir.Dim) -> bool:
    wanted = {ir.equal(a, b), ir.equal(b, a)}
    return any(check.condition in wanted for check in value.scope.checks)


def settle_attention_sizes(graph: Graph, value: Value) -> Value | None:
    match value:
        case Op(
            str(name), [Op("Reshape", [Op("Transpose", [heads]) as turned, *_]) as merged, *rest]
        ):
            if not (isinstance(heads, Op) and heads.op_type == "onnxc.Attention" and merged.rank):
                return None
        case _:
            return None
    q = heads.operands[0]
    assert isinstance(q, Value) and value.node.definition is not None
    plain = *q.shape[:-1], heads.shape[-1]
    if plain == heads.shape or q.rank != 4 or value.node.output_count != 1:
        return None
    width = ir.product([plain[1], plain[3]])
    shape = *merged.shape[:-1], width
    same_size = ir.product(shape) == ir.product(plain)
    if not same_size or not _is_checked_equal(value, merged.shape[-1], width):
        return None
    settings = {**heads.node.attributes, "shape": plain}
    result = graph.add("onnxc.Attention", *heads.operands, **settings)
    result = graph.add("Transpose", result, **turned.node.attributes)
    result = graph.add("Reshape", result, ir.literal(shape), allowzero=1)
    new = graph.add_node(name, value.node.definition, [result, *rest], value.node.attributes, 1)[0]
    return new if isinstance(new, Value) else None
