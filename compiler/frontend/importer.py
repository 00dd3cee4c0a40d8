"""Types a model's nodes, in order, into the dataflow graph."""

from __future__ import annotations

import contextlib
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from onnxc import ir
from onnxc.blame import RefusedError, reporting_bugs
from onnxc.errors import CompileError, DefinitionError, UnsupportedError
from onnxc.frontend import schemas
from onnxc.frontend.cases import Cases, Names, StaleRankError
from onnxc.frontend.inputs import declared_rank, output_ranks, type_inputs
from onnxc.frontend.model import LoadedModel, ModelGraph, ModelNode
from onnxc.frontend.ranks import with_input_ranks
from onnxc.frontend.state import pair_state
from onnxc.frontend.values import with_values
from onnxc.graph import Graph, Value
from onnxc.ir import Data
from onnxc.ir.composite import AnyRank, parts
from onnxc.ir.context import Scope, at, here
from onnxc.ir.control import IllTypedError
from onnxc.ir.decisions import UndecidedError
from onnxc.ir.labels import Label
from onnxc.ops import registry
from onnxc.options import Options

# Definitions take shapes apart freely, and so meet most wrong ranks as one of these.
_WRONG_LENGTH = re.compile(
    r"(not enough|too many) values to unpack|zip\(\) arg|tuple index out of"
    r"|\S+<locals>\S+ (missing \d+ required|takes \d+) positional"  # a function of the indices
)
_MACHINE_DOMAINS = ("com.microsoft.nchwc.", "com.ms.internal.nhwc.")
_PLAIN_MODEL = (
    "onnxruntime optimised this file for one machine. Use the original model, or save it again"
    " with graph_optimization_level = ORT_ENABLE_EXTENDED or lower."
)
_DEFINE_IT = (
    "You can define an operator in a few lines with onnxc.extend, and give the file with --plugin:"
    " see docs/custom-operators.md."
)


def _definition(node: ModelNode) -> registry.Definition | None:
    if custom := registry.CUSTOM.get((node.domain, node.op_type)):
        return custom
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
def _blamed_on(label: Label, node: ModelNode, inputs: Sequence[Any]) -> Iterator[None]:
    with reporting_bugs(label, UndecidedError), at(labels=[label]) as place:
        try:
            yield
        except UnsupportedError as error:
            if isinstance(error, UndecidedError) and error.place.scope.home is place.scope.home:
                raise
            raise RefusedError(f"{label}: {error}") from None
        except DefinitionError as error:
            raise IllTypedError(f"{label}: {error}") from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            if not _WRONG_LENGTH.match(str(error)) and schemas.accepts(node, inputs):
                raise
            shown = ", ".join(str(each) for each in inputs if isinstance(each, ir.Tensor))
            text = f"{label}: its attributes or inputs ({shown}) do not fit"
            raise IllTypedError(text) from error


@dataclass
class _Subgraph:
    importer: _Importer
    body: ModelGraph
    names: Names

    def __post_init__(self) -> None:
        self.input_count, self.output_count = len(self.body.inputs), len(self.body.outputs)
        self.input_ranks = list(map(declared_rank, self.body.inputs))

    def __call__(self, *inputs: Data) -> list[Data]:
        if len(inputs) != self.input_count:
            raise DefinitionError(
                f"its subgraph takes {self.input_count} inputs, not {len(inputs)}"
            )
        outputs = self.importer.run(self.body, self.names, inputs)
        self.importer.graph.hold(outputs)
        return outputs


class _Importer:
    def __init__(self, graph: Graph, trusts_outputs: bool) -> None:
        self.graph = graph
        self.trusts_outputs = trusts_outputs  # whether their declared ranks rule out guesses
        self.function: Label | None = None  # the standard operator whose body is being typed

    def run(self, body: ModelGraph, outer: Names, inputs: Sequence[Any]) -> list[Data]:
        names = outer.new_child({k: self.graph.value(v) for k, v in body.constants.items()})
        names.update({v.name: self.graph.value(given) for v, given in zip(body.inputs, inputs)})
        for name, value in names.maps[0].items():
            if isinstance(value, Value):
                value.name = value.name or name
        declared = output_ranks(body) if self.trusts_outputs else {}
        return Cases(self.graph, body, self.add, declared).run(names)

    def add(self, node: ModelNode, names: Names) -> Sequence[Data | None]:
        inputs = [names[name] if name else None for name in node.inputs]
        label = self.function or Label(node.op_type, node.name)
        with _blamed_on(label, node, inputs):
            inputs[:] = (
                self.graph.value(v.decided()) if isinstance(v, AnyRank) else v for v in inputs
            )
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
            if (node.domain, node.op_type) in registry.CUSTOM:
                name = f"custom {name}"  # no pass may take it for onnxc's operator of that name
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


def _typed(body: ModelGraph, inputs: Mapping[str, Data], trusts_outputs: bool) -> Graph:
    graph = Graph(here().scope)
    graph.inputs = dict(inputs)
    outer = ChainMap({name: graph.value(value) for name, value in inputs.items()})
    for name, value in inputs.items():
        for part in parts(value):
            part.name = name
    constants = {name: array for name, array in body.constants.items() if name not in inputs}
    outputs = _Importer(graph, trusts_outputs).run(replace(body, constants=constants), outer, ())
    graph.hold(outputs)
    graph.outputs = [(info.name, value) for info, value in zip(body.outputs, outputs)]
    return graph


def import_model(model: LoadedModel, options: Options) -> Graph:
    if missing := unsupported(model.graph):
        lines = (
            f"  {name} (opset {nodes[0].opset}): node '{nodes[0].name}'"
            + (f" and {len(nodes) - 1} more" if len(nodes) > 1 else "")
            for name, nodes in missing.items()
        )
        is_optimised = any(name.startswith(_MACHINE_DOMAINS) for name in missing)
        advice = _PLAIN_MODEL if is_optimised else _DEFINE_IT
        heading = "the model uses operators that are not supported:"
        own = ", ".join(registry.qualified(*key) for key in registry.CUSTOM)
        defined = [f"The custom operators so far are {own}."] if own else []
        raise CompileError("\n".join([heading, *lines, advice, *defined]))
    graph = _typed_model(with_values(model.graph, options), options)
    with at(scope=graph.scope):
        pair_state(graph, options.state, model.graph.constants)
    return graph


def _typed_model(body: ModelGraph, options: Options) -> Graph:
    body = with_input_ranks(body, options, partial(_typed, trusts_outputs=False))
    inputs = type_inputs(body, options)
    graph = _typed_as_declared(body, inputs)
    if options.plain_outputs and _open_ranks(graph):
        with contextlib.suppress(CompileError), at(scope=Scope(keeps_open_axes=True)):
            plain = _typed_as_declared(body, inputs)
            return plain if _open_ranks(plain) < _open_ranks(graph) else graph
    return graph


def _open_ranks(graph: Graph) -> int:
    return sum(isinstance(value, AnyRank) for _, value in graph.outputs)


def _typed_as_declared(body: ModelGraph, inputs: Mapping[str, Data]) -> Graph:
    try:
        return _typed(body, inputs, trusts_outputs=True)
    except StaleRankError:
        here().scope.checks.clear()
        here().scope.facts.clear()
        return _typed(body, inputs, trusts_outputs=False)
