"""An ONNX model as plain data: checked and in order, but not yet typed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxc.ir.dtypes import Array


@dataclass
class ModelNode:
    """An attribute is an int, float, str, array, ModelGraph or TypeProto, or a list of them."""

    name: str
    op_type: str
    domain: str  # "" for the default one
    opset: int  # the version of `domain` that is in force here
    inputs: list[str]  # "" for a skipped one
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    overload: str = ""  # tells local functions of one name apart

    def __str__(self) -> str:
        return f"node '{self.name}' ({self.op_type})"

    def subgraphs(self) -> Iterator[ModelGraph]:
        for value in self.attributes.values():
            yield from graphs_in(value)


@dataclass
class ModelGraph:
    nodes: list[ModelNode]
    inputs: list[onnx.ValueInfoProto]  # as declared, even those that are constants too
    outputs: list[onnx.ValueInfoProto]
    constants: dict[str, Array] = field(default_factory=dict)
    captures: list[str] = field(default_factory=list)  # outer names read here or further in

    def defined_names(self) -> Iterator[str]:
        yield from (value.name for value in self.inputs)
        yield from self.constants
        for node in self.nodes:
            yield from filter(None, node.outputs)


@dataclass
class ModelMetadata:
    producer: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    metadata_props: dict[str, str]


@dataclass
class LoadedModel:
    graph: ModelGraph
    opsets: dict[str, int]
    metadata: ModelMetadata


def graphs_in(attribute: Any) -> list[ModelGraph]:
    """The graphs that an attribute's value holds."""
    values = attribute if isinstance(attribute, list) else [attribute]
    return values if values and isinstance(values[0], ModelGraph) else []
