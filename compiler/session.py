"""onnxruntime's Python interface, on a compiled model."""

from __future__ import annotations

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxc.api import compile
from onnxc.backend import COMPILE_OPTIONS
from onnxc.errors import RunError
from onnxc.frontend.load import load
from onnxc.ports import Port

_PROVIDER = "CPUExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """The thread count and fixed dimensions are honoured. The rest tunes only onnxruntime."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the session options have no entry {key!r}")
        return self._entries[key]


@dataclass
class RunOptions:
    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        """These tune only onnxruntime."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Compiles the model, or takes it from the cache. Takes `onnxc.compile`'s keywords too.

    `sess_options` may be onnxc's or onnxruntime's own.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self.set_providers(providers)
        loaded = load(path_or_bytes)
        graph, about = loaded.graph, loaded.metadata

        # onnxruntime passes over an override for a dimension that the model lacks.
        named = {d.dim_param for each in graph.inputs for d in each.type.tensor_type.shape.dim}
        dims = {k: n for k, n in getattr(self._options, "_dims", {}).items() if k in named}
        threads = self._options.intra_op_num_threads or None
        options: dict[str, Any] = {"threads": threads, "dims": dims}
        options |= {name: kwargs[name] for name in COMPILE_OPTIONS if name in kwargs}
        if isinstance(path_or_bytes, bytes):
            self._model = compile(onnx.load_from_string(path_or_bytes), **options)
        else:
            self._model = compile(path_or_bytes, **options)

        declared = {each.name: each.type for each in (*graph.outputs, *graph.inputs)}
        ports = (*self._model.outputs, *self._model.inputs)
        self._arguments = {port.name: _node_arg(port, declared.get(port.name)) for port in ports}
        self._metadata = ModelMetadata(
            about.producer,
            about.graph_name,
            about.domain,
            about.description,
            about.version,
            about.metadata_props,
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them."""
        if run_options is not None and run_options.terminate:
            raise RunError("the run options have `terminate` set")
        results = self._model.run(input_feed)
        try:
            return [results[name] for name in output_names or (p.name for p in self._model.outputs)]
        except KeyError as error:
            raise RunError(f"unknown output {error}; the model gives {list(results)}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [self._arguments[p.name] for p in self._model.inputs if p.default is None]

    def get_outputs(self) -> list[NodeArg]:
        return [self._arguments[p.name] for p in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._arguments[p.name] for p in self._model.inputs if p.default is not None]

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """As in onnxruntime, a provider that is not available gets a warning."""
        for provider in [providers] if isinstance(providers, str) else providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
                warnings.warn(f"onnxc runs on the CPU; {name} is not available", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """onnxc keeps no log."""


def disable_telemetry_events() -> None:
    """onnxc sends none."""


def _node_arg(port: Port, declared: onnx.TypeProto | None) -> NodeArg:
    """Sizes that the compiler knows come first, and then the names that the model declares."""
    shape = list(port.shape or ())
    dims = declared.tensor_type.shape.dim if declared else []
    if port.kind == "any_rank":
        shape = [None] * len(dims)
    for axis, dim in enumerate(dims if len(dims) == len(shape) else ()):
        if not isinstance(shape[axis], int):
            shape[axis] = dim.dim_value if dim.dim_value > 0 else dim.dim_param or shape[axis]
    return NodeArg(port.name, _type_name(port), shape)


def _type_name(port: Port) -> str:
    def element(dtype: Any) -> str:
        code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        return str(onnx.TensorProto.DataType.Name(code)).lower()

    text = f"tensor({element(port.dtype)})"
    if port.kind.startswith("map"):
        text = f"map({element(port.parts[-2][0])},{text})"
    if port.kind.endswith("sequence"):
        text = f"seq({text})"
    return f"optional({text})" if port.optional else text
