"""What a session says of its model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxc.frontend.model import ModelGraph
from onnxc.runtime.module import Model
from onnxc.runtime.ports import Port
from onnxc.session.values import element_name, tensor_type


class _Facts:
    """Callers edit a shape to make an input's, and onnxruntime gives them a new list each time."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value.copy() if name in ("shape", "custom_metadata_map") else value


@dataclass(frozen=True)
class NodeArg(_Facts):
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None] = field(hash=False)


@dataclass(frozen=True)
class ModelMetadata(_Facts):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str] = field(hash=False)
    graph_description: str = ""


def axis_name(tensor: str, axis: int) -> str:
    """For a dimension that needs a name of its own. Callers are not shown it."""
    return f"{tensor}[{axis}]"


def node_args(graph: ModelGraph, model: Model | None) -> dict[str, NodeArg]:
    """Of the inputs and outputs, by name. Until there is a compiled model, as they are declared."""
    declared = {each.name: each.type for each in (*graph.outputs, *graph.inputs)}
    if model is None:
        return {name: _declared_arg(name, kind) for name, kind in declared.items()}
    ports = (*model.outputs, *model.inputs)
    made_up = {axis_name(p.name, axis) for p in model.inputs for axis in range(len(p.shape or ()))}
    return {port.name: _compiled_arg(port, declared.get(port.name), made_up) for port in ports}


def _declared_arg(name: str, kind: onnx.TypeProto) -> NodeArg:
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    ]
    return NodeArg(name, _declared_type(kind), shape)


def _declared_type(kind: onnx.TypeProto) -> str:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"seq({_declared_type(kind.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_declared_type(kind.optional_type.elem_type)})"
        case "map_type":
            key = element_name(kind.map_type.key_type)
            return f"map({key},{_declared_type(kind.map_type.value_type)})"
    return tensor_type(kind.tensor_type.elem_type)


def _compiled_arg(port: Port, declared: onnx.TypeProto | None, made_up: set[str]) -> NodeArg:
    """Sizes that the compiler knows come first, and then the names that the model declares."""
    shape = [None if dim in made_up else dim for dim in port.shape or ()]
    dims = declared.tensor_type.shape.dim if declared else []
    if port.kind == "any_rank":
        shape = [None] * len(dims)
    for axis, dim in enumerate(dims if len(dims) == len(shape) else ()):
        if not isinstance(shape[axis], int):
            shape[axis] = dim.dim_value if dim.dim_value > 0 else dim.dim_param or shape[axis]
    return NodeArg(port.name, _compiled_type(port), shape)


def _compiled_type(port: Port) -> str:
    text = tensor_type(port.dtype)
    if port.kind.startswith("map"):
        text = f"map({element_name(port.parts[-2][0])},{text})"
    if port.kind.endswith("sequence"):
        text = f"seq({text})"
    return f"optional({text})" if port.optional else text
