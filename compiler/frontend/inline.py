"""Replaces calls of functions by their bodies."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxc import limits
from onnxc.errors import CompileError
from onnxc.frontend.external import ExternalData
from onnxc.frontend.model import ModelGraph, ModelNode, graphs_in
from onnxc.frontend.order import ordered
from onnxc.frontend.read import Function, Reader, Reference, check_nesting, naming

FunctionKey = tuple[str, str, str]  # domain, name, overload

# Inlining multiplies whatever a body holds, so its names and operands are bounded too.
_LONGEST_NAME = 300
_OPERANDS_PER_NODE = 16


def inline(graph: ModelGraph, functions: Mapping[FunctionKey, Function]) -> ModelGraph:
    """The graph with no call of `functions` left, at any depth."""
    if not functions:
        return graph
    inliner = _Inliner(functions, set(_mentioned_names(graph)))
    inliner.reserve(graph)
    return inliner.graph(graph, _Scope(ChainMap(), {}))


def expand(function: onnx.FunctionProto, call: ModelNode, opsets: Mapping[str, int]) -> ModelGraph:
    """The body of a standard operator, for one call. It keeps the function's names.

    Its inputs and outputs are those that the call does not skip.
    """
    reader = Reader(opsets, ExternalData(None))
    parsed = reader.function(function)
    body = parsed.body
    _check_operands(call, body)
    declared = _declared_attributes(call).values()
    defaults = reader.attributes(a.default_value for a in declared if a.default_value.type)
    inputs = [value for value, given in zip(body.inputs, call.inputs) if given]
    outputs = [value for value, wanted in zip(body.outputs, call.outputs) if wanted]
    skipped = {value.name: "" for value in body.inputs if value not in inputs}
    scope = _Scope(ChainMap(skipped), defaults | parsed.defaults | call.attributes)
    with naming(call):
        return ordered(ModelGraph(_Inliner({}, set()).nodes(body, scope), inputs, outputs))


def to_proto(call: ModelNode) -> onnx.NodeProto:
    proto = helper.make_node(call.op_type, call.inputs, call.outputs, call.name, None, call.domain)
    declared = _declared_attributes(call)
    for name, value in call.attributes.items():
        kind: Any = None
        if isinstance(value, list) and not value:  # it does not show its own type
            attribute: Any = declared.get(name)
            kind = int(attribute.type) if attribute else onnx.AttributeProto.INTS
        try:
            proto.attribute.append(helper.make_attribute(name, _value_proto(value), None, kind))
        except (TypeError, ValueError):
            raise CompileError(f"{call}: attribute '{name}' has the wrong type") from None
    return proto


def _value_proto(value: Any) -> Any:
    match value:
        case list():
            return [_value_proto(item) for item in value]
        case np.ndarray():
            return numpy_helper.from_array(value)
        case ModelGraph(nodes, inputs, outputs, constants):
            tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
            return helper.make_graph(list(map(to_proto, nodes)), "body", inputs, outputs, tensors)
    return value


def _declared_attributes(call: ModelNode) -> Mapping[str, onnx.defs.OpSchema.Attribute]:
    if not onnx.defs.has(call.op_type, call.opset, call.domain):
        return {}
    return onnx.defs.get_schema(call.op_type, call.opset, call.domain).attributes


@dataclass(frozen=True)
class _Scope:
    """How to copy a body. With no prefix, the names that it defines stay as they are."""

    names: ChainMap[str, str]
    attributes: Mapping[str, Any]
    prefix: str = ""
    depth: int = 0

    def rename(self, name: str) -> str:
        if self.prefix and name and name not in self.names:
            raise CompileError(
                f"'{self.prefix}' reads '{name}', which its function does not define"
            )
        return self.names.get(name, name)

    def rename_value(self, value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        declared = value.type if value.HasField("type") else None
        return onnx.ValueInfoProto(name=self.rename(value.name), type=declared)


class _Inliner:
    def __init__(self, functions: Mapping[FunctionKey, Function], taken: set[str]) -> None:
        self._functions = functions
        self._taken = taken
        self._clashes: Counter[str] = Counter()
        self._sizes: dict[int, int | None] = {}  # by a function's id; None while it is measured
        self._reserved = 0

    def reserve(self, graph: ModelGraph) -> None:
        """Counts nodes before they are made, so that a blow-up is refused at once."""
        self._reserved += self._size(graph, 0)
        if self._reserved > limits.MAX_NODES:
            raise CompileError(
                f"with its functions inlined, the model is past the limit of {limits.MAX_NODES}"
                " nodes"
            )

    def graph(self, graph: ModelGraph, outer: _Scope) -> ModelGraph:
        check_nesting(outer.depth)
        own = {name: self._fresh(name, outer.prefix) for name in graph.defined_names()}
        scope = replace(outer, names=outer.names.new_child(own))
        return ModelGraph(
            self.nodes(graph, scope),
            [scope.rename_value(value) for value in graph.inputs],
            [scope.rename_value(value) for value in graph.outputs],
            {scope.rename(name): array for name, array in graph.constants.items()},
        )

    def nodes(self, graph: ModelGraph, scope: _Scope) -> list[ModelNode]:
        nodes = []
        for original in graph.nodes:
            node = replace(
                original,
                name=_qualified(scope.prefix, original.name),
                inputs=[scope.rename(name) for name in original.inputs],
                outputs=[scope.rename(name) for name in original.outputs],
                attributes=self._attributes(original, scope),
            )
            function = self._callee(node)
            nodes += self._call(function, node, scope.depth + 1) if function else [node]
        return nodes

    def _callee(self, node: ModelNode) -> Function | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def _attributes(self, node: ModelNode, scope: _Scope) -> dict[str, Any]:
        bound = {}
        for name, value in node.attributes.items():
            if not isinstance(value, Reference):
                inner = replace(scope, depth=scope.depth + 1)
                graphs = [self.graph(graph, inner) for graph in graphs_in(value)]
                bound[name] = graphs[0] if isinstance(value, ModelGraph) else graphs or value
            elif value.name in scope.attributes:  # otherwise the operator's own default applies
                bound[name] = scope.attributes[value.name]
                for graph in graphs_in(bound[name]):
                    self.reserve(graph)
        return bound

    def _call(self, function: Function, call: ModelNode, depth: int) -> list[ModelNode]:
        check_nesting(depth)
        body = function.body
        _check_operands(call, body)
        if unknown := call.attributes.keys() - function.attributes:
            raise CompileError(f"{call}: its function has no attribute '{min(unknown)}'")

        names = {value.name: "" for value in body.inputs}
        names.update((value.name, given) for value, given in zip(body.inputs, call.inputs))
        computed = {name for node in body.nodes for name in node.outputs if name}
        if len(names) < len(body.inputs) or computed & names.keys():
            raise CompileError(f"{call}: an input of its function is defined twice")
        copies = []
        for value, wanted in zip(body.outputs, call.outputs):
            if not wanted:
                continue
            if value.name in computed and value.name not in names:
                names[value.name] = wanted
            elif names.get(value.name):  # an input passed through, or an output listed twice
                copies.append(_identity(call, names[value.name], wanted))
            else:
                raise CompileError(f"{call}: nothing defines its function's output '{value.name}'")
        for name in body.defined_names():
            if name not in names:
                names[name] = self._fresh(name, call.name)

        unset = {name: v for name, v in function.defaults.items() if name not in call.attributes}
        scope = _Scope(ChainMap(names), {}, call.name, depth)
        defaults = self._attributes(replace(call, attributes=unset), scope)
        return self.nodes(body, replace(scope, attributes=defaults | call.attributes)) + copies

    def _fresh(self, name: str, prefix: str) -> str:
        if not prefix:
            return name
        fresh = stem = _qualified(prefix, name)
        while fresh in self._taken:
            self._clashes[stem] += 1
            fresh = f"{stem}_{self._clashes[stem]}"
        self._taken.add(fresh)
        return fresh

    def _size(self, graph: ModelGraph, depth: int) -> int:
        check_nesting(depth)
        values = len(graph.inputs) + len(graph.outputs) + len(graph.constants)
        size = len(graph.nodes) + values // _OPERANDS_PER_NODE
        for node in graph.nodes:
            operands = len(node.inputs) + len(node.outputs) + len(node.attributes)
            size += operands // _OPERANDS_PER_NODE
            size += sum(self._size(subgraph, depth + 1) for subgraph in node.subgraphs())
            if function := self._callee(node):
                size += self._function_size(function, depth + 1)
        return size

    def _function_size(self, function: Function, depth: int) -> int:
        if id(function) not in self._sizes:
            self._sizes[id(function)] = None
            defaults = [graph for v in function.defaults.values() for graph in graphs_in(v)]
            self._sizes[id(function)] = sum(
                self._size(g, depth) for g in [function.body, *defaults]
            )
        size = self._sizes[id(function)]
        if size is None:
            raise CompileError(f"function '{function.name}' is recursive")
        return size


def _qualified(prefix: str, name: str) -> str:
    return f"{prefix}/{name}"[-_LONGEST_NAME:] if prefix else name


def _identity(call: ModelNode, source: str, target: str) -> ModelNode:
    opset = onnx.defs.onnx_opset_version()  # the newest takes every type
    return ModelNode(_qualified(call.name, target), "Identity", "", opset, [source], [target])


def _check_operands(call: ModelNode, body: ModelGraph) -> None:
    for kind, given, formal in (
        ("inputs", call.inputs, body.inputs),
        ("outputs", call.outputs, body.outputs),
    ):
        if any(given[len(formal) :]):
            raise CompileError(f"{call} has {len(given)} {kind}, but takes at most {len(formal)}")


def _mentioned_names(graph: ModelGraph) -> Iterator[str]:
    yield from graph.defined_names()
    yield from (value.name for value in graph.outputs)
    for node in graph.nodes:
        yield from node.inputs
        for subgraph in node.subgraphs():
            yield from _mentioned_names(subgraph)
