"""onnxc in onnxruntime's place, for a whole process."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from onnxc import session, unsupported
from onnxc.errors import CompileError, Error, RunError
from onnxc.frontend.load import DamagedModelError
from onnxc.session.source import MissingModelError

# Libraries import from these modules of `onnxruntime.capi` too.
_INNER_MODULES = ("onnxruntime_inference_collection", "onnxruntime_pybind11_state", "_pybind_state")
_INNER_NAMES = {
    "Session": session.InferenceSession,
    "Fail": Error,
    "InvalidArgument": RunError,
    "RuntimeException": RunError,
    "InvalidGraph": CompileError,
    "NotImplemented": CompileError,
    # These two are narrow, since a library may answer them by downloading the model again.
    "InvalidProtobuf": DamagedModelError,
    "NoSuchFile": MissingModelError,
    **{  # which onnxc never raises
        name: type(name, (Error,), {})
        for name in ("EPFail", "EngineError", "ModelLoaded", "NoModel", "NotFound")
    },
}


def replace_onnxruntime() -> None:
    """Makes the libraries that this process imports afterwards run on onnxc.

    An installed onnxruntime keeps its tools, such as `onnxruntime.quantization`.
    """
    if importlib.util.find_spec("onnxruntime") is None:
        vars(_install("onnxruntime"))["__version__"] = session.get_version_string()
        _install("onnxruntime.capi")
    names = {name: getattr(session, name) for name in session.__all__}
    names |= {name: unsupported.absent(name) for name in unsupported.NAMES}
    vars(importlib.import_module("onnxruntime")).update(names)
    for inner in _INNER_MODULES:
        vars(_install(f"onnxruntime.capi.{inner}")).update(names | _INNER_NAMES)


def _install(name: str) -> ModuleType:
    """A copy of the module, or an empty one. Earlier sessions go on using the original."""
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    if original := sys.modules.get(name):
        vars(module).update(vars(original))
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module
