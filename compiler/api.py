"""From a model to something that runs: the front of the pipeline and the toolchain."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import hashlib
import keyword
import operator
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from onnxc import forks, progress
from onnxc.errors import CompileError, ModelWarning
from onnxc.options import FixedValue, Options
from onnxc.runtime.manifest import Manifest, read_manifest
from onnxc.runtime.module import Model, load, unsupported_python
from onnxc.toolchain import cache, system
from onnxc.toolchain.cc import Compiler, find_compiler
from onnxc.toolchain.folder import Content, check_replaceable, publish
from onnxc.toolchain.glue import Glue
from onnxc.toolchain.package import copy_package, make_package
from onnxc.toolchain.scratch import Scratch
from onnxc.toolchain.sources import PUBLIC_HEADERS
from onnxc.toolchain.wheel import pack_wheel
from onnxc.units import Target, find_target, host_machine

if TYPE_CHECKING:
    from onnxc.codegen.generated import Generated
    from onnxc.extend.traces import Trace

PathLike = str | os.PathLike[str]
Source = PathLike | onnx.ModelProto

# What a user is shown after each of these stages of the pipeline has ended.
_FOLLOWING = {"import": "optimising", "fusion": "planning memory", "memory": "writing C"}
_OBJECTS_PER_COLLECTION = 500_000

_catching_warnings = threading.Lock()  # which changes the whole process's state


def compile(
    model: Source,
    output: PathLike | None = None,
    *,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    values: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    overridable: Iterable[str] = (),
    strict_math: bool = False,
    precision: str | None = None,
    target: str | None = None,
    threads: int | None = None,
) -> Model:
    """Compiles a model, given as a path or a ModelProto, or takes it from the cache.

    output: a folder to write the importable module to
    dims: sizes, or (low, high) bounds, for named dimensions
    shapes: replacements for the declared shapes of inputs
    values: constants to take the place of inputs
    state: for each input that a stream keeps, the output that replaces it; a * in both names
        stands for the same text
    overridable: the initializers that a run may feed
    strict_math: no fast algorithm that can spread a NaN to outputs that do not depend on it,
        and float16 is rounded after each operator
    precision: "bf16" lets products round their operands to bfloat16, where that is faster
    target: what the processor is assumed to have; by default ONNXC_TARGET, or else "native"
    threads: by default the cores that this process may use
    """
    options = make_options(dims or {}, shapes or {}, overridable, strict_math, precision)
    options = with_values_and_state(options, values or {}, state or {})
    return build(model, options, target, output=output, threads=threads)


def build(
    source: Source,
    options: Options | None = None,
    target: str | None = None,
    *,
    output: PathLike | None = None,
    threads: int | None = None,
) -> Model:
    """`compile`, with the options that are not public too."""
    return load(write_module(source, options or Options(), find_target(target), output), threads)


def write_module(source: Source, options: Options, target: Target, output: PathLike | None) -> Path:
    """Gives the module's folder, which is in the cache if there is no `output`."""
    with _using_files():
        if output is None:
            return _cached_module(source, "model", options, target)
        folder = Path(output)
        check_replaceable(folder)
        copy_package(_cached_module(source, name_of(folder), options, target), folder)
        return folder


def write_bundle(source: Source, options: Options, target: Target, output: PathLike) -> Path:
    folder = Path(output)
    with _using_files(), _progress(source), forks.postponed():
        from onnxc.toolchain.bundle import make_bundle

        check_replaceable(folder)
        options = dataclasses.replace(options, plain_outputs=True)
        generated = _generate(source, name_of(folder), options, target)
        progress.begin("writing the bundle")
        publish(folder, *make_bundle(generated, target))
    return folder


def write_wheel(source: Source, options: Options, target: Target, output: PathLike) -> Path:
    """Gives the wheel, which is in the folder `output`."""
    folder = Path(output)
    with _using_files(), Scratch() as scratch:
        check_replaceable(folder)
        module = _cached_module(source, name_of(folder), options, target)
        wheel = pack_wheel(module, scratch.folder)
        publish(folder, {wheel.name: wheel.read_bytes()}, {"kind": "wheel"})
    return folder / wheel.name


def write_web(source: Source, options: Options, target: Target, output: PathLike) -> Path:
    folder = Path(output)
    if target.machine != "wasm32":
        raise CompileError(f"a web package is for the target wasm32, not {target.name}")
    with _using_files(), _progress(source):
        with forks.postponed():
            from onnxc.toolchain.wasm import find_wasm_compiler
            from onnxc.toolchain.web import make_web_package

        check_replaceable(folder)
        compiler = find_wasm_compiler()
        with forks.postponed():
            generated = _generate(source, name_of(folder), options, target)
        with _blaming(_custom_operators(source, options)):
            publish(folder, *make_web_package(generated, target, compiler))
    return folder


WRITERS = {
    "module": write_module,
    "c": write_bundle,
    "wheel": write_wheel,
    "web": write_web,
}  # by the value of --emit


def make_options(
    dims: Mapping[str, Any],
    shapes: Mapping[str, Any],
    overridable: Iterable[str],
    strict_math: bool,
    precision: str | None = None,
) -> Options:
    """Checks the form alone. Whether the names are in the model is for the frontend to say."""
    if not isinstance(dims, Mapping) or not isinstance(shapes, Mapping):
        raise CompileError("dims and shapes must be dicts, by name")
    if precision not in (None, "bf16"):
        raise CompileError(f"precision must be 'bf16' or None: got {precision!r}")
    return Options(
        dims={name: _dim_option(name, value) for name, value in dims.items()},
        shapes={name: _shape_option(name, value) for name, value in shapes.items()},
        overridable=(overridable,) if isinstance(overridable, str) else tuple(overridable),
        strict_math=bool(strict_math),
        precision=precision,
    )


def with_values_and_state(
    options: Options, values: Mapping[str, Any], state: Mapping[str, str]
) -> Options:
    if not isinstance(values, Mapping) or not isinstance(state, Mapping):
        raise CompileError("values and state must be dicts, by name")
    for pair in state.items():
        if not all(isinstance(name, str) for name in pair):
            raise CompileError(f"state pairs the names of an input and an output: got {pair!r}")
    fixed = {name: _value_option(name, value) for name, value in values.items()}
    return dataclasses.replace(options, values=fixed, state=dict(state))


@forks.postponed()
def name_of(folder: Path) -> str:
    """The name of a module or bundle, which is an identifier in both C and Python."""
    from onnxc.codegen.text import identifier

    name = Path(os.path.abspath(folder)).name
    if not (name.isascii() and name.isidentifier()):
        name = identifier(name)
    taken = keyword.iskeyword(name) or f"{name.lower()}.h" in PUBLIC_HEADERS
    return f"{name}_" if taken else name


def check_runnable(target: Target) -> None:
    if target.machine not in (None, host_machine()):
        way = "--emit web or --emit c" if target.machine == "wasm32" else "--emit c"
        raise CompileError(
            f"a Python module for {target.name} cannot be built on {host_machine()}; use {way}"
        )
    if reason := unsupported_python():
        raise CompileError(f"{reason}, or --emit c")


def _dim_option(name: str, value: Any) -> int | tuple[int, int]:
    is_range = isinstance(value, tuple | list)
    with contextlib.suppress(TypeError, ValueError):
        low, high = map(operator.index, value if is_range else (value, value))
        if 0 <= low <= high:
            return (low, high) if is_range else low
    raise CompileError(
        f"dimension {name!r} needs a size, or bounds from low to high: got {value!r}"
    )


def _shape_option(name: str, value: Any) -> tuple[int | str, ...]:
    with contextlib.suppress(TypeError):
        if not isinstance(value, str):
            return tuple(dim if isinstance(dim, str) else operator.index(dim) for dim in value)
    raise CompileError(f"the shape of {name!r} must be a tuple of sizes and names: got {value!r}")


def _value_option(name: str, value: Any) -> FixedValue:
    try:
        array = np.array(value)
    except (TypeError, ValueError) as error:
        raise CompileError(f"the value of {name!r} is not a tensor: {error}") from None
    is_python = type(value) in (list, tuple, int, float, bool, str)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    digest = cache.key_of(is_python, array.dtype, array.shape, hashlib.sha256(content).digest())
    return FixedValue(value if is_python else array, digest)


@contextlib.contextmanager
def _using_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        in_cache = str(error.filename).startswith(str(cache.cache_folder().parent))
        advice = "; set ONNXC_CACHE_DIR to a folder that can be written" if in_cache else ""
        advice += system.WHY_DENIED if isinstance(error, PermissionError) else ""
        raise CompileError(f"cannot write the compiled model: {error}{advice}") from None
    finally:
        with forks.postponed():
            from onnxc.frontend.external import release_files
        release_files()


def _cached_module(source: Source, name: str, options: Options, target: Target) -> Path:
    with forks.postponed():
        from onnxc.frontend.load import fingerprint

        versions = cache.source_digest(), onnx.__version__, np.__version__

    def check() -> None:  # last of all: external weights are read as the module's are written
        if content.is_stale():
            raise CompileError(f"{source} changed while it was being compiled")

    check_runnable(target)
    compiler = find_compiler()
    content = fingerprint(_checked(source))
    custom = _custom_operators(source, options)
    key = cache.key_of(content, name, options, target, compiler, versions, custom)
    if not (folder := cache.find(key)):
        with _progress(source), _blaming(custom):
            folder = cache.store(key, *_make_module(source, name, options, target, compiler), check)
    # Kept in the entry, so that what a compile says does not depend on the cache.
    for remark in (read_manifest(folder) or {}).get("warnings", ()):
        warnings.warn(remark, ModelWarning, stacklevel=5)
    return folder


def _custom_operators(source: Source, options: Options) -> Trace | None:
    if "onnxc.extend" not in sys.modules:  # none is defined, and the compiler is slow to import
        return None
    with forks.postponed(), _catching_warnings:
        from onnxc.extend.traces import trace_of

        return trace_of(source, options)


def _blaming(custom: Trace | None) -> contextlib.AbstractContextManager[None]:
    return custom.blaming() if custom else contextlib.nullcontext()


def _make_module(
    source: Source, name: str, options: Options, target: Target, compiler: Compiler
) -> tuple[dict[str, Content], Manifest]:
    glue = Glue(compiler)
    with forks.postponed(), _catching_warnings, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        generated = _generate(source, name, options, target)
    for other in (w for w in caught if w.category is not ModelWarning):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    remarks = [str(w.message) for w in caught if w.category is ModelWarning]
    files, facts = make_package(generated, target, compiler, glue)
    return files, facts | {"warnings": list(dict.fromkeys(remarks))}


def _progress(source: Source) -> contextlib.AbstractContextManager[None]:
    is_path = isinstance(source, str | os.PathLike)
    return progress.shown(f"compiling {Path(source).name if is_path else 'a model'}")


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A compile makes many objects and little garbage."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_PER_COLLECTION:  # as the user or another compile has set it
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_rarely()
def _generate(source: Source, name: str, options: Options, target: Target) -> Generated:
    # Imported late: a model from the cache needs none of the compiler.
    progress.begin("starting")
    from onnxc.codegen.template import environment
    from onnxc.frontend.load import load as load_model
    from onnxc.pipeline import generate
    from onnxc.toolchain.template_cache import TemplateCache

    environment().bytecode_cache = TemplateCache()
    progress.begin("reading")

    def observe(stage: str, made: object) -> None:
        options.observer(stage, made)
        if stage in _FOLLOWING:
            progress.begin(_FOLLOWING[stage])

    model = load_model(_checked(source))
    return generate(model, name, target.units, dataclasses.replace(options, observer=observe))


def _checked(source: Source) -> Source:
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise CompileError(f"expected a path or a ModelProto, got {type(source).__name__}")
    return source
