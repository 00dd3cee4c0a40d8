"""The builds of one model, for feeds that contradict what it declares.

onnxruntime checks a tensor's rank and fixed sizes, and nothing else. It takes any shape for a
declared scalar or a sequence's element, and gives no meaning to the names of dimensions.
"""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnxc import api, progress
from onnxc.errors import CompileError, RunError
from onnxc.frontend.importer import unsupported
from onnxc.frontend.inputs import declared_shape
from onnxc.frontend.model import ModelGraph
from onnxc.ir.control import IllTypedError
from onnxc.options import Options
from onnxc.runtime.module import Model, StopRequest
from onnxc.runtime.ports import Array, Shape
from onnxc.session.metadata import axis_name
from onnxc.session.source import KeptSource, Source
from onnxc.session.values import unwrapped

Shapes = tuple[tuple[str, Shape], ...]  # by input
Out = Mapping[str, Array] | None  # the caller's arrays, by output

_compiling: dict[int, threading.Lock] = {}  # by process: a fork may inherit a lock that is held


@dataclass(frozen=True)
class _Departure:
    """From the declarations."""

    shapes: Shapes = ()  # of the inputs whose declared shapes do not hold
    unshared: frozenset[str] = frozenset()  # the names that stand for several sizes


class _Declarations:
    """The shapes of the inputs, as the model or the user's options give them."""

    def __init__(self, graph: ModelGraph, options: Options) -> None:
        self._options = options
        self._tensors: dict[str, Shape | None] = {}
        self._elements: dict[str, Shape] = {}  # of sequences
        self._optional = {each.name for each in graph.inputs if each.type.HasField("optional_type")}
        self._defaults = {
            k: v.shape for k, v in graph.constants.items() if k in options.overridable
        }
        fixed = (graph.constants.keys() - self._defaults.keys()) | options.values.keys()
        for each in graph.inputs:
            if each.name not in fixed:
                self._declare(each.name, each.type)
        self.rankless = [
            name
            for name, shape in self._tensors.items()
            if shape is None and name not in self._defaults
        ]
        self.has_scalar = () in self._tensors.values()
        uses = Counter(dim for shape in self._tensors.values() for dim in shape or ())
        self.shared = frozenset(
            dim
            for dim, count in uses.items()
            if isinstance(dim, str) and count > 1 and not isinstance(options.dims.get(dim), int)
        )
        self.always_hold = all(self._tensors.values()) and not (self.shared or self._elements)

    def departure(self, feeds: Mapping[str, Any]) -> _Departure:
        """Its sizes are open. What onnxruntime would refuse is left for a build to refuse."""
        if missing := [k for k in self.rankless if k not in feeds and k not in self._optional]:
            raise RunError(f"missing input {', '.join(map(repr, missing))}")
        ranks, sizes, unshared = {}, dict[Any, int](), set()
        for name, declared in self._tensors.items():
            default = self._defaults.get(name, ())
            given = _shape_of(feeds[name]) if name in feeds else default
            if not declared:
                if name in self.rankless or given != default:
                    ranks[name] = len(given)
            elif len(given) == len(declared):
                for dim, size in zip(declared, given):
                    if dim in self.shared and sizes.setdefault(dim, size) != size:
                        unshared.add(str(dim))
        for name, declared in self._elements.items():
            for element in feeds[name] if isinstance(feeds.get(name), list | tuple) else ():
                if not _fits(given := _shape_of(element), declared):
                    ranks[name] = len(given)
        return _Departure(tuple((k, (None,) * n) for k, n in ranks.items()), frozenset(unshared))

    def with_sizes(self, departure: _Departure, feeds: Mapping[str, Any]) -> _Departure:
        shapes = tuple(
            (name, _shape_of(feeds.get(name)) if name in self._tensors else shape)
            for name, shape in departure.shapes
        )
        return replace(departure, shapes=shapes)

    def options_for(self, departure: _Departure) -> Options:
        shapes, dims = dict(self._options.shapes), dict(self._options.dims)
        changed = {
            name: shape
            for name, shape in self._tensors.items()
            if shape and not departure.unshared.isdisjoint(shape)
        }
        seen: set[str] = set()  # the first use of a name keeps it

        def parted(dim: int | str | None, place: str) -> int | str:
            if isinstance(dim, str) and dim in departure.unshared:
                if dim in seen:
                    if dim in dims:
                        dims[place] = dims[dim]
                    return place
                seen.add(dim)
            return place if dim is None else dim

        for name, shape in (changed | dict(departure.shapes)).items():
            shapes[name] = tuple(
                parted(dim, axis_name(name, axis)) for axis, dim in enumerate(shape)
            )
        return replace(self._options, shapes=shapes, dims=dims)

    def _declare(self, name: str, kind: onnx.TypeProto) -> None:
        kind = kind.optional_type.elem_type if name in self._optional else kind
        given = self._options.shapes.get
        if kind.HasField("tensor_type"):
            self._tensors[name] = given(name, declared_shape(kind.tensor_type, self._options.dims))
        elif (
            shape := given(name, declared_shape(kind.sequence_type.elem_type.tensor_type))
        ) is not None:
            self._elements[name] = shape


class Variants:
    """`first` is the build that was made before any feed was seen, if one could be."""

    def __init__(
        self,
        source: Source,
        graph: ModelGraph,
        options: Options,
        target: str | None,
        threads: int | None,
        announces: bool,
    ) -> None:
        self._target, self._threads, self._announces = target, threads, announces
        self._declared = declared = _Declarations(graph, options)
        self._source = None if declared.always_hold else KeptSource(source)
        self._builds: dict[_Departure, Model] = {}
        if not declared.rankless or unsupported(graph):  # an operator is refused at once
            try:
                self._build(source, _Departure())
            except IllTypedError:
                if not declared.has_scalar:  # whose feed may be of another rank
                    if not declared.shared:
                        raise
                    self._build(source, _Departure(unshared=declared.shared))
        self.first = next(iter(self._builds.values()), None)

    def run(self, feeds: Mapping[str, Any], stop: StopRequest | None, out: Out) -> dict[str, Any]:
        if not self.first:
            return _run(self._build_for(feeds), feeds, stop, out)
        try:
            return _run(self.first, feeds, stop, out)
        except RunError:
            if (variant := self._build_for(feeds)) is self.first:
                raise
        return _run(variant, feeds, stop, out)

    def _build_for(self, feeds: Mapping[str, Any]) -> Model:
        departure = self._declared.departure(feeds)
        if model := self._find(departure):
            return model
        # Some models, such as one that is fed the shape for a Reshape, need the sizes themselves.
        exact = self._declared.with_sizes(departure, feeds)
        if model := self._find(exact):
            return model
        with _compiling.setdefault(os.getpid(), threading.Lock()):
            try:
                return self._find(departure) or self._find(exact) or self._add(departure, exact)
            except CompileError as error:
                shapes = ", ".join(f"{k!r} {list(_shape_of(v))}" for k, v in feeds.items())
                raise RunError(f"the model cannot be compiled for {shapes}: {error}") from None

    def _find(self, wanted: _Departure) -> Model | None:
        for departure, model in self._builds.items():
            if departure.shapes == wanted.shapes and departure.unshared >= wanted.unshared:
                return model
        return None

    def _add(self, departure: _Departure, exact: _Departure) -> Model:
        assert self._source
        # A name that was contradicted once stays parted, which keeps the builds few.
        unshared = departure.unshared.union(*(each.unshared for each in self._builds))
        with self._source.opened() as source:
            try:
                return self._build(source, replace(departure, unshared=unshared))
            except CompileError:
                if exact == departure:
                    raise
                return self._build(source, replace(exact, unshared=unshared))

    def _build(self, source: Source, departure: _Departure) -> Model:
        options = self._declared.options_for(departure)
        with progress.announced(self._announces):
            model = api.build(source, options, self._target, threads=self._threads)
        self._builds = self._builds | {departure: model}  # other threads may be reading the old one
        return model


def _run(
    model: Model, feeds: Mapping[str, Any], stop: StopRequest | None, out: Out
) -> dict[str, Any]:
    return model._run_until(stop, feeds, out) if stop else model.run(feeds, out)


def _shape_of(value: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(unwrapped(value)))
    except ValueError:  # a ragged list, which every build refuses
        return ()


def _fits(shape: tuple[int, ...], declared: Shape) -> bool:
    return len(shape) == len(declared) and all(
        size == dim for size, dim in zip(shape, declared) if isinstance(dim, int)
    )
