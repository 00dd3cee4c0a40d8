"""Types a model's nodes, in order, into the dataflow graph."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from onnxc import ir
from onnxc.errors import CompileError, DefinitionError, UnsupportedError
from onnxc.frontend import schemas
from onnxc.frontend.inputs import type_inputs
from onnxc.frontend.model import LoadedModel, ModelGraph, ModelNode
from onnxc.graph import Graph, Value
from onnxc.ir import Data
from onnxc.ir.context import Label, at, here
from onnxc.ir.control import IllTypedError, RanksDifferError
from onnxc.limits import MAX_RANK_FORKS
from onnxc.ops import registry
from onnxc.options import Options

Names = ChainMap[str, Any]
Rest = Callable[[list[Data]], list[Data]]  # types what follows a graph, given its outputs


def _definition(node: ModelNode) -> registry.Definition | None:
    name = registry.qualified(node.domain, node.op_type)
    if "." in node.op_type or node.domain == registry.INTERNAL:
        return None
    return registry.find(name, node.opset)


def all_nodes(graph: ModelGraph) -> Iterator[ModelNode]:
    for node in graph.nodes:
        yield node
        for subgraph in node.subgraphs():
            yield from all_nodes(subgraph)


def unsupported(graph: ModelGraph) -> dict[str, list[ModelNode]]:
    """The nodes of each operator that has neither a definition nor a function body."""
    found: dict[str, list[ModelNode]] = {}
    for node in all_nodes(graph):
        if not _definition(node) and not schemas.has_function(node):
            found.setdefault(registry.qualified(node.domain, node.op_type), []).append(node)
    return found


@contextmanager
def _blamed_on(label: Label, inputs: Sequence[Any]) -> Iterator[None]:
    try:
        with at(labels=[label]):
            yield
    except UnsupportedError as error:
        raise CompileError(f"{label}: {error}") from None
    except DefinitionError as error:
        raise IllTypedError(f"{label}: {error}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError, MemoryError) as error:
        # Definitions unpack shapes and lists freely, and so meet most wrong ranks this way.
        shown = ", ".join(str(each) for each in inputs if isinstance(each, ir.Tensor))
        raise IllTypedError(f"{label}: its attributes or inputs ({shown}) do not fit") from error


@dataclass
class _Subgraph:
    importer: _Importer
    body: ModelGraph
    names: Names

    def __post_init__(self) -> None:
        self.input_count, self.output_count = len(self.body.inputs), len(self.body.outputs)

    def __call__(self, *inputs: Data) -> list[Data]:
        if len(inputs) != self.input_count:
            raise DefinitionError(
                f"its subgraph takes {self.input_count} inputs, not {len(inputs)}"
            )
        outputs = self.importer.run(self.body, self.names, inputs)
        self.importer.graph.hold(outputs)
        return outputs


class _Importer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.forks = 0
        self.function: Label | None = None  # the standard operator whose body is being typed

    def run(
        self, body: ModelGraph, outer: Names, inputs: Sequence[Any], rest: Rest | None = None
    ) -> list[Data]:
        names = outer.new_child({k: self.graph.value(v) for k, v in body.constants.items()})
        names.update({v.name: self.graph.value(given) for v, given in zip(body.inputs, inputs)})
        return self.resume(body, 0, names, rest)

    def resume(self, body: ModelGraph, start: int, names: Names, rest: Rest | None) -> list[Data]:
        for position in range(start, len(body.nodes)):
            node = body.nodes[position]
            try:
                _name(node, self.add(node, names), names)
            except RanksDifferError:
                if node.op_type != "If" or rest is None:
                    raise
                return self.fork(body, position, names, rest)
        outputs = [names[output.name] for output in body.outputs]
        return rest(outputs) if rest else outputs

    def fork(self, body: ModelGraph, position: int, names: Names, rest: Rest) -> list[Data]:
        """Type the rest of the model under each branch of an If whose results differ in rank."""
        node = body.nodes[position]
        label = Label(node.op_type, node.name)
        self.forks += 1
        if self.forks > MAX_RANK_FORKS:
            raise CompileError(f"{label}: over the limit of {MAX_RANK_FORKS} undecided ranks")

        def after(outputs: list[Data]) -> list[Data]:
            later = names.new_child()
            _name(node, outputs, later)
            return self.resume(body, position + 1, later, rest)

        def arm(attribute: str) -> Callable[[], list[Data]]:
            return lambda: self.run(node.attributes[attribute], names, (), after)

        with _blamed_on(label, []):
            condition = ir.item(names[node.inputs[0]])
            return ir.branch(condition, arm("then_branch"), arm("else_branch"), any_rank=True)

    def add(self, node: ModelNode, names: Names) -> Sequence[Data | None]:
        inputs = [names[name] if name else None for name in node.inputs]
        label = self.function or Label(node.op_type, node.name)
        with _blamed_on(label, inputs):
            definition, attributes = _definition(node), schemas.attributes_of(node)
            if not (definition and definition.any_type):
                schemas.check_types(node, inputs)
            if definition is None:
                return self.expand(node, inputs, names, label)
            for key, value in attributes.items():
                if isinstance(value, ModelGraph):
                    attributes[key] = _Subgraph(self, value, names)
            count = max((k + 1 for k, name in enumerate(node.outputs) if name), default=0)
            name = registry.qualified(node.domain, node.op_type)
            outputs = self.graph.add_node(name, definition, inputs, attributes, count)
            if any(name and value is None for name, value in zip(node.outputs, outputs)):
                raise DefinitionError("it does not give one of the outputs that are asked of it")
            return outputs

    def expand(
        self, node: ModelNode, inputs: list[Any], names: Names, label: Label
    ) -> list[Data | None]:
        if not schemas.has_function(node):
            raise UnsupportedError(f"its definition needs {node.op_type}, which is not supported")
        outer, self.function = self.function, label
        try:
            given = [each for each in inputs if each is not None]
            results = iter(self.run(schemas.function_body(node, inputs), names, given))
            return [next(results) if name else None for name in node.outputs]
        finally:
            self.function = outer


def _name(node: ModelNode, outputs: Sequence[Data | None], names: Names) -> None:
    for name, value in zip(node.outputs, outputs):
        if name:
            names[name] = value
            if isinstance(value, Value):
                value.name = value.name or name


def import_model(model: LoadedModel, options: Options) -> Graph:
    if missing := unsupported(model.graph):
        lines = (
            f"  {name} (opset {nodes[0].opset}): node '{nodes[0].name}'"
            + (f" and {len(nodes) - 1} more" if len(nodes) > 1 else "")
            for name, nodes in missing.items()
        )
        raise CompileError("\n".join(["the model uses operators that are not supported:", *lines]))
    graph = Graph(here().scope)
    graph.inputs = type_inputs(model.graph, options)
    names = ChainMap({k: graph.value(v) for k, v in (model.graph.constants | graph.inputs).items()})

    def finish(outputs: list[Data]) -> list[Data]:
        graph.hold(outputs)
        return outputs

    outputs = _Importer(graph).resume(model.graph, 0, names, finish)
    graph.outputs = [(info.name, value) for info, value in zip(model.graph.outputs, outputs)]
    return graph
