"""Pairs each input that is state with the output that replaces it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import networkx as nx

from onnxc.errors import CompileError, DefinitionError
from onnxc.graph import Graph, StatePair
from onnxc.ir import Data, Dim, Expr, Tensor, as_expr, polynomial
from onnxc.ir.composite import AnyRank, kind_of, parts
from onnxc.ir.context import at
from onnxc.ir.dtypes import STRING
from onnxc.ir.expr import const, walk
from onnxc.ir.labels import Label

_SHOWN_NAMES = 20


def matched_names(
    patterns: Mapping[str, str], inputs: Sequence[str], outputs: Sequence[str]
) -> dict[str, str]:
    """The output for each input that is state, in the order of the inputs."""
    pairs: dict[str, str] = {}
    for pattern, replacement in patterns.items():
        for name, output in _matches(pattern, replacement, inputs):
            if output not in outputs:
                raise _no_such("output", output, outputs)
            if pairs.setdefault(name, output) != output:
                raise CompileError(
                    f"state '{name}' is paired with both '{pairs[name]}' and '{output}'"
                )
    taken: dict[str, str] = {}
    for name, output in pairs.items():
        if taken.setdefault(output, name) != name:
            raise CompileError(f"state: '{output}' replaces both '{taken[output]}' and '{name}'")
        if outputs.count(output) > 1:
            raise CompileError(f"state '{name}': the model lists the output '{output}' twice")
    return {name: pairs[name] for name in inputs if name in pairs}


def _matches(pattern: str, replacement: str, inputs: Sequence[str]) -> list[tuple[str, str]]:
    if pattern in inputs:
        return [(pattern, replacement)]
    if "*" in pattern and not pattern.count("*") == replacement.count("*") == 1:
        raise CompileError(f"state: '{pattern}' and '{replacement}' must each have one *, or none")
    if found := _fitting(pattern, inputs):
        return [(match[0], replacement.replace("*", match[1])) for match in found]
    raise _no_such("input", pattern, inputs)


def _fitting(pattern: str, names: Iterable[str]) -> list[re.Match[str]]:
    before, star, after = map(re.escape, pattern.partition("*"))
    expression = re.compile(before + "(.*)" * bool(star) + after, re.S)
    return [match for name in names if (match := expression.fullmatch(name))]


def _no_such(side: str, name: str, known: Sequence[str]) -> CompileError:
    choices = ", ".join(map(repr, known[:_SHOWN_NAMES])) or "none"
    return CompileError(f"state: the model has no {side} '{name}'; it has {choices}")


def pair_state(graph: Graph, patterns: Mapping[str, str], initializers: Collection[str]) -> None:
    """Sets `graph.states`."""
    for pattern in patterns:
        if not _fitting(pattern, graph.inputs) and (found := _fitting(pattern, initializers)):
            raise CompileError(
                f"state: '{found[0][0]}' is an initializer, and so a constant; "
                "name it in `overridable` (--overridable) too"
            )
    output_names = [name for name, _ in graph.outputs]
    names = matched_names(patterns, list(graph.inputs), output_names)
    fed = {
        dim
        for name, value in graph.inputs.items()
        if name not in names
        for part in parts(value)
        for dim in part.shape
    }
    ties = nx.Graph(_ties(graph) if names else ())
    for name, output in names.items():
        position = output_names.index(output)
        old = _numbers(graph.inputs[name], name, "it")
        new = _replacement(graph, old, name, *graph.outputs[position])
        graph.outputs[position] = output, new
        first = (_first_size(*sizes, fed, ties) for sizes in zip(old.shape, new.shape))
        graph.states.append(StatePair(name, output, tuple(first)))


def _numbers(value: Data, state: str, subject: str) -> Tensor:
    if isinstance(value, Tensor) and value.dtype is not STRING:
        return value
    kind = "tensor of strings" if isinstance(value, Tensor) else kind_of(value)
    raise CompileError(f"state '{state}': {subject} is a {kind}, and not a tensor of numbers")


def _replacement(graph: Graph, old: Tensor, name: str, output: str, value: Data) -> Tensor:
    if isinstance(value, AnyRank):  # the run checks that it has the input's rank
        try:
            with at(labels=[Label("state", name)]):
                value = graph.value(value.value.of_rank(old.rank).at(const(0)))
        except DefinitionError:
            raise CompileError(
                f"state '{name}' is {old}, but '{output}' has another rank"
            ) from None
        graph.hold([value])
    new = _numbers(value, name, f"'{output}'")
    sizes = zip(map(as_expr, old.shape), map(as_expr, new.shape))
    never_fits = any(a.high < b.low or b.high < a.low for a, b in sizes)
    if new.dtype is not old.dtype or new.rank != old.rank or never_fits:
        raise CompileError(f"state '{name}' is {old}, but '{output}' is {new}")
    return new


def _ties(graph: Graph) -> Iterator[tuple[Expr, Expr]]:
    """The sizes that some node compares: to match them, join them or broadcast them."""
    scopes = dict.fromkeys([graph.scope, *(node.place.scope.home for node in graph.flow)])
    for e in walk(*(check.condition for scope in scopes for check in scope.checks)):
        if e.op == "equal" and all(side.op in ("symbol", "const") for side in e.args):
            yield e.args[0], e.args[1]


def _first_size(old: Dim, new: Dim, fed: set[Dim], ties: nx.Graph[Expr]) -> Dim | None:
    """For a stream that is given no value: a number, a size of another input, or None."""
    if not isinstance(old, Expr) or old in fed:
        return old
    if new is not old and polynomial.at_most(old, as_expr(new)):
        return 0
    if old in ties:
        symbols = nx.subgraph_view(ties, filter_node=lambda size: not size.is_const)
        related = list(nx.bfs_tree(symbols, old))
        if given := [n for n in related if n in fed]:
            return given[0]
        numbers = [n.integer for each in related for n in ties[each] if n.is_const]
        if (size := max(numbers, default=0)) > 0 and old.low <= size <= old.high:
            return size
    return None if new is old else 0
