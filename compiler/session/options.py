"""onnxruntime's option objects."""

from __future__ import annotations

import copy
import enum
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from onnxc.errors import CompileError, Error, RunError
from onnxc.runtime.module import StopRequest
from onnxc.runtime.ports import Array
from onnxc.session.environment import PROVIDER
from onnxc.session.values import tensor_of
from onnxc.unsupported import absent, refuse

# The config entries that bear on a result. The others tune onnxruntime, or let it be less exact.
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
EXACT_PRODUCTS = "mlas.qnbit.force_fp32"
_CACHE_LAYOUT = "session.gqa_value_layout"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class SessionOptions:
    """Threads, dimensions and initializers are honoured. Most else tunes only onnxruntime."""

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
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    profile_file_prefix: str = "onnxruntime_profile_"
    use_per_session_threads: bool = True
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denotations: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _external_initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _providers: dict[str, Mapping[str, str]] = field(default_factory=dict, init=False, repr=False)

    __hash__ = object.__hash__  # as onnxruntime's, which callers use as the keys of caches

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denotations[denotation.lower()] = size

    def add_initializer(self, name: str, value: Any) -> None:
        """A session reads the value when it is made."""
        if name in self._initializers:
            raise Error(f"the session options already have an initializer {name!r}")
        self._initializers[name] = tensor_of(value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        if len(names) != len(values):
            raise Error(f"got {len(names)} names for {len(values)} initializers")
        self._external_initializers |= dict(zip(names, map(tensor_of, values)))

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key == _CACHE_LAYOUT and value != "BNSH":
            refuse(f"{key} = {value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the session options have no entry {key!r}")
        return self._entries[key]

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        if name not in ("CPU", PROVIDER):
            refuse(f"the provider {name}")
        self._providers[PROVIDER] = options

    def has_providers(self) -> bool:
        return bool(self._providers)

    add_external_initializers_from_files_in_memory = absent(
        "add_external_initializers_from_files_in_memory"
    )
    add_provider_for_devices = absent("add_provider_for_devices")
    clear_ep_context_data_read_func = absent("clear_ep_context_data_read_func")
    register_custom_ops_library = absent("register_custom_ops_library")
    set_ep_context_data_read_func = absent("set_ep_context_data_read_func")
    set_load_cancellation_flag = absent("set_load_cancellation_flag")
    set_provider_selection_policy = absent("set_provider_selection_policy")
    set_provider_selection_policy_delegate = absent("set_provider_selection_policy_delegate")


@dataclass
class RunOptions:
    """Any thread may set `terminate`, to stop the runs that have these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        self._stop = StopRequest()
        self._stop.set(bool(self.terminate))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "terminate" and hasattr(self, "_stop"):
            self._stop.set(bool(value))

    def __copy__(self) -> RunOptions:
        """With a `terminate` of its own."""
        return copy.deepcopy(self)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """These tune only onnxruntime."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the run options have no entry {key!r}")
        return self._entries[key]

    add_active_adapter = absent("add_active_adapter")


def readable(options: Any) -> SessionOptions:
    """onnxruntime's own options hide the dimensions and initializers that were added to them."""
    if not isinstance(getattr(options, "intra_op_num_threads", None), Integral):
        raise CompileError(f"expected session options with a whole thread count, got {options!r}")
    if isinstance(options, SessionOptions):
        return options
    if getattr(sys.modules.get("onnxruntime"), "SessionOptions", None) is SessionOptions:
        raise CompileError(
            "these are onnxruntime's own session options, which cannot be read in full;"
            " call onnxc.replace_onnxruntime() before they are imported or made"
        )
    ours = SessionOptions(
        options.intra_op_num_threads,
        optimized_model_filepath=options.optimized_model_filepath,
        log_severity_level=options.log_severity_level,
    )
    for key in (DATA_FOLDER, EXACT_PRODUCTS, _CACHE_LAYOUT):
        try:
            value = options.get_session_config_entry(key)
        except RuntimeError:  # it is not set
            continue
        ours.add_session_config_entry(key, value)
    return ours


def stop_request(options: Any) -> StopRequest | None:
    if not hasattr(options, "terminate"):
        raise RunError(f"expected run options, got {type(options).__name__}")
    if options.terminate:
        raise RunError("the run options have `terminate` set")
    return getattr(options, "_stop", None)  # onnxruntime's own have none
