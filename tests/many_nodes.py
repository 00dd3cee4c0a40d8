"""Puts many cases into one model, because the C compiler's start-up dominates a small one."""

import onnx
from support import parse


def model_of(inputs, lines, opset=21, **constants):
    """A model of `lines` in ONNX's text syntax. Values whose names start with y are outputs."""
    body = "\n".join(lines) if isinstance(lines, list) else lines
    model = parse(f"g ({inputs}) => () {{ {body} }}", opset, **constants)
    names = (name for node in model.graph.node for name in node.output if name.startswith("y"))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model
