"""Finds the first node that computes something wrong.

The model is compiled again with inner values as outputs, and the oracle computes each from onnxc's
own earlier values. An error then shows where it arises, and rounding does not add up. At first only
the results of kernels are exposed, because exposing more would undo the fusions that may be at
fault. Then the kernels that disagree are taken apart.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from onnxc import api
from onnxc.options import Options
from onnxc.tools.compare import Difference, compare
from onnxc.tools.files import Values
from onnxc.tools.oracle import Oracle, nested_nodes, subgraphs

_MARGIN = 4  # an error is rounding if right answers differ by at least this fraction of it

# The smallest change of an input may change these completely, so they are judged alone.
_STEPPED = {
    *("ArgMax", "ArgMin", "Cast", "CastLike", "Ceil", "DynamicQuantizeLinear", "Equal", "Floor"),
    *("Greater", "GreaterOrEqual", "Hardmax", "Less", "LessOrEqual", "Mod", "NonMaxSuppression"),
    *("NonZero", "Round", "Sign", "ThresholdedRelu", "TopK", "Unique", "Binarizer", "Shrink"),
    *("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor"),
}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Fault:
    """One node, or several that are right one by one and wrong together."""

    nodes: list[onnx.NodeProto]
    value: str
    difference: Difference


def node_name(node: onnx.NodeProto) -> str:
    """The same as in the compiler's messages."""
    return node.name or f"{node.op_type}_{next(filter(None, node.output), '')}"


def is_rounding(error: Difference, between_right_answers: Difference) -> bool:
    return error.relative <= _MARGIN * between_right_answers.relative


def _quantises(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("QLinear", "QGemm", "QuantizeLinear", "DynamicQuantizeLinear"))


def _is_random(node: onnx.NodeProto) -> bool:
    return any(
        each.op_type.startswith(_RANDOM) or (each.op_type == "Dropout" and len(each.input) > 2)
        for each in nested_nodes([node])
    )


class Locator:
    def __init__(self, oracle: Oracle, options: Options, inputs: Values) -> None:
        self._oracle, self._options, self._inputs = oracle, options, inputs
        self._proto = oracle.variant()
        nodes = self._proto.graph.node
        self._producers = {name: node for node in nodes for name in node.output if name}

    def search(self, kernels: Sequence[dict[str, Any]]) -> tuple[Fault | None, Values]:
        """Gives the first fault, and the outputs of the build that was checked."""
        borders = self._borders(kernels)
        seen = self._expose(borders)
        suspects = {k: d for k, d in self._judge(seen, borders).items() if not d.agrees}
        return self._take_apart(suspects, borders) if suspects else None, seen

    def _take_apart(self, suspects: dict[str, Difference], borders: list[str]) -> Fault | None:
        groups = {name: self._group(name, borders) for name in suspects}
        everything = self._in_order({*borders}.union(*groups.values()))
        seen = self._expose(everything)
        alone, together = self._judge(seen, everything), self._judge(seen, borders)
        for name, group in groups.items():
            for value in group:
                if value in alone and not alone[value].agrees:
                    return Fault([self._producers[value]], value, alone[value])
            if not is_rounding(suspects[name], together[name]):
                return Fault([self._producers[value] for value in group], name, suspects[name])
        return None

    def _borders(self, kernels: Sequence[dict[str, Any]]) -> list[str]:
        last_nodes = {kernel["nodes"][-1] for kernel in kernels if kernel["nodes"]}
        functions = {(each.domain, each.name) for each in self._proto.functions}
        sums = {k for k, node in self._producers.items() if node.op_type.endswith("Integer")}
        names = {each.name for each in self._proto.graph.output}
        for node in self._proto.graph.node:
            is_opaque = (node.domain, node.op_type) in functions or any(subgraphs(node))
            if is_opaque or (node.op_type in _STEPPED and sums.isdisjoint(node.input)):
                names.update(node.input, node.output)
            elif node_name(node) in last_nodes or _quantises(node) or _is_random(node):
                names.update(node.output)
        return self._in_order(names)

    def _in_order(self, names: Collection[str]) -> list[str]:
        return [name for name in self._producers if name in names]

    def _group(self, result: str, borders: Collection[str]) -> list[str]:
        """The values that lie between earlier borders and `result`, and itself."""
        found, stack = {result}, [result]
        while stack:
            for node in nested_nodes([self._producers[stack.pop()]]):
                for name in node.input:
                    if name in self._producers and name not in found and name not in borders:
                        found.add(name)
                        stack.append(name)
        return self._in_order(found)

    def _expose(self, names: Sequence[str]) -> Values:
        path = self._oracle.save(self._oracle.variant(names))
        return api.build(path, self._options).run(self._inputs)

    def _judge(self, seen: Values, names: Sequence[str]) -> dict[str, Difference]:
        # A constant stays one, since some operators take nothing else.
        given = {k: seen[k] for k in names if self._producers[k].op_type != "Constant"}
        expected = self._oracle.run(self._inputs, given)
        return {
            name: compare(seen[name], expected[name], _quantises(self._producers[name]))
            for name in given
            if not _is_random(self._producers[name])
        }
