"""Models of ai.onnx.ml, whose attributes are too long for ONNX's text syntax."""

import numpy as np
import onnx
from onnx import helper


def node(op_type, inputs, outputs=1, **attributes):
    """An array of several axes becomes a flat list."""
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = value.ravel().tolist()
    return helper.make_node(
        op_type, inputs.split(), [""] * outputs, None, None, "ai.onnx.ml", **attributes
    )


def model_of(inputs, nodes, version=3):
    """Every result of every node is an output."""
    imports = f'"": 21, "ai.onnx.ml": {version}'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]> g ({inputs}) => () {{}}"
    )
    for position, each in enumerate(nodes):
        added = model.graph.node.add()
        added.CopyFrom(each)
        added.output[:] = (f"{each.op_type}_{position}_{k}" for k in range(len(each.output)))
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added.output)
    return model
