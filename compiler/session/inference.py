"""onnxruntime's InferenceSession, on a compiled model."""

from __future__ import annotations

import dataclasses
import functools
import os
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxc.api import make_options, with_values_and_state
from onnxc.errors import CompileError, RunError
from onnxc.frontend.inputs import declared_shape
from onnxc.frontend.load import load
from onnxc.frontend.model import ModelGraph
from onnxc.options import Options
from onnxc.session.binding import IOBinding
from onnxc.session.environment import PROVIDER, logs_warnings
from onnxc.session.metadata import ModelMetadata, NodeArg, axis_name, node_args
from onnxc.session.options import EXACT_PRODUCTS, SessionOptions, readable, stop_request
from onnxc.session.source import source_of, write_unoptimised
from onnxc.session.values import OrtValue, unwrapped
from onnxc.session.variants import Variants
from onnxc.unsupported import absent, refuse

Provider = str | tuple[str, Mapping[str, Any]]


class InferenceSession:
    """Compiles the model, or takes it from the cache. Takes `onnxc.compile`'s options too.

    `sess_options` may be onnxc's or onnxruntime's own. Private attributes that share a name with
    onnxruntime's mean the same, because libraries read them.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._sess_options = sess_options or SessionOptions()
        self._providers, self._provider_options = [PROVIDER], {PROVIDER: dict[str, str]()}
        self.set_providers(providers)
        settings = readable(self._sess_options)
        source = source_of(path_or_bytes, settings)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)

        loaded = load(source)
        graph, about = loaded.graph, loaded.metadata
        options = _compile_options(graph, settings, kwargs)
        threads = kwargs.get("threads", max(settings.intra_op_num_threads, 0) or None)
        announces = logs_warnings(settings.log_severity_level)
        self._variants = Variants(source, graph, options, kwargs.get("target"), threads, announces)
        if settings.optimized_model_filepath:
            write_unoptimised(source, Path(settings.optimized_model_filepath))

        arguments = node_args(graph, self._variants.first)
        self._inputs_meta = [arguments[each.name] for each in _fed_inputs(graph, options)]
        self._outputs_meta = [arguments[each.name] for each in graph.outputs]
        self._overridable_initializers = [
            each for name, each in arguments.items() if name in options.overridable
        ]
        self._output_names = [each.name for each in graph.outputs]
        self._output_types = {each.name: each.type for each in self._outputs_meta}
        self._model_meta = ModelMetadata(
            about.producer,
            about.graph_name,
            about.domain,
            about.description,
            about.version,
            about.metadata_props,
            about.graph_description,
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them. A feed of None counts as not given."""
        stop = None if run_options is None else stop_request(run_options)
        results = self._variants.run(_feeds(input_feed), stop, None)
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as error:
            if isinstance(output_names, str):
                raise RunError(f"expected a list of output names, got {output_names!r}") from None
            raise self._unknown_output(error.args[0]) from None

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and a message if it failed."""
        names, feeds = list(output_names or ()), dict(_feeds(input_feed))

        def run_and_report() -> None:
            try:
                outputs, message = self.run(names, feeds, run_options), ""
            except Exception as error:  # the callback is the only one who can be told
                outputs, message = [], str(error) or type(error).__name__
            try:
                callback(outputs, user_data, message)
            except Exception:
                traceback.print_exc()

        _executor(os.getpid()).submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        names = output_names or self._output_names
        results = self.run(names, input_dict_ort_values, run_options)
        return [OrtValue(each, self._output_types[name]) for name, each in zip(names, results)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if getattr(iobinding, "_session", None) is not self:
            raise RunError("expected an IOBinding of this session")
        stop = None if run_options is None else stop_request(run_options)
        iobinding._run(lambda feeds, out: self._variants.run(_feeds(feeds), stop, out))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """As in onnxruntime, a provider that is not available gets a warning."""
        for provider in [providers] if isinstance(providers, str) else providers or ():
            if (
                name := provider[0] if isinstance(provider, tuple | list) else provider
            ) != PROVIDER:
                warnings.warn(f"onnxc runs on the CPU; {name} is not available", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        if self._sess_options.enable_profiling:
            refuse("a session's profile, unlike `onnxc bench --profile`,")
        return ""

    def _unknown_output(self, name: str) -> RunError:
        return RunError(f"unknown output {name!r}; the model gives {self._output_names}")

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)
    get_input_epdevices = absent("get_input_epdevices")
    get_input_memory_infos = absent("get_input_memory_infos")
    get_output_memory_infos = absent("get_output_memory_infos")
    get_profiling_start_time_ns = absent("get_profiling_start_time_ns")
    get_provider_graph_assignment_info = absent("get_provider_graph_assignment_info")
    get_tuning_results = absent("get_tuning_results")
    release_captured_graph = absent("release_captured_graph")
    run_with_ortvaluevector = absent("run_with_ortvaluevector")
    set_ep_dynamic_options = absent("set_ep_dynamic_options")
    set_tuning_results = absent("set_tuning_results")


def _fed_inputs(graph: ModelGraph, options: Options) -> list[onnx.ValueInfoProto]:
    fixed = graph.constants.keys() | options.values.keys()
    return [each for each in graph.inputs if each.name not in fixed]


def _compile_options(
    graph: ModelGraph, settings: SessionOptions, keywords: Mapping[str, Any]
) -> Options:
    asked = make_options(
        keywords.get("dims") or {},
        keywords.get("shapes") or {},
        keywords.get("overridable", ()),
        keywords.get("strict_math", settings._entries.get(EXACT_PRODUCTS) == "1"),
        keywords.get("precision"),
    )
    asked = with_values_and_state(asked, keywords.get("values") or {}, {})
    shapes, named = dict(asked.shapes), set[object]()
    for each in _fed_inputs(graph, asked):
        tensor = each.type.tensor_type
        declared = declared_shape(tensor, settings._dims) or ()
        sizes = [settings._denotations.get(axis.denotation.lower()) for axis in tensor.shape.dim]
        if each.name not in shapes and any(size is not None for size in sizes):
            shapes[each.name] = tuple(
                _overridden(dim, size, axis_name(each.name, axis))
                for axis, (dim, size) in enumerate(zip(declared, sizes))
            )
        named.update(shapes.get(each.name, declared))
    # onnxruntime passes over an override for a dimension that the model lacks.
    dims = {name: size for name, size in settings._dims.items() if name in named}
    checked = make_options({**dims, **asked.dims}, shapes, (), False)
    return dataclasses.replace(asked, dims=checked.dims, shapes=checked.shapes)


def _overridden(dim: int | str | None, size: int | None, place: str) -> int | str:
    if size is None:
        return place if dim is None else dim
    if isinstance(dim, int) and dim != size:
        raise CompileError(f"the size of {place} is {dim}, and cannot be overridden by {size}")
    return size


def _feeds(given: Mapping[str, Any]) -> Mapping[str, Any]:
    if type(given) is dict:
        for value in given.values():
            if type(value) is not np.ndarray:
                break
        else:
            return given
    elif not isinstance(given, Mapping):
        raise RunError(f"expected a dict of inputs by name, got {type(given).__name__}")
    return {k: value for k, each in given.items() if (value := unwrapped(each)) is not None}


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="onnxc")
