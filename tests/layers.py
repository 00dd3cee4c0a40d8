"""Puts many small networks into one model, so that one run of the C compiler tests them all."""

import re
from collections import Counter

from support import parse

from onnxc import passes
from onnxc.frontend.importer import import_model
from onnxc.frontend.load import load
from onnxc.ir.context import Place, at
from onnxc.options import Options


def model_of(inputs, body, opset=21, **constants):
    """Every value whose name starts with `y` is an output."""
    results = re.findall(r"^\s*([\w, \"]+?)\s*=", body, re.MULTILINE)
    outputs = ", ".join(re.findall(r"\by\w*", " ".join(results)))
    return parse(f"layers ({inputs}) => ({outputs}) {{ {body} }}", opset, **constants)


def each(*nodes):
    """A body with one output for each node."""
    return "\n".join(f"y{k} = {node}" for k, node in enumerate(nodes))


def operators(model):
    """How many nodes of each operator the passes leave."""
    with at(Place()):
        graph = import_model(load(model), Options())
        passes.run(graph)
        return Counter(node.op_type for node in graph.nodes())
