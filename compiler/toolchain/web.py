"""An npm package: a bundle built as WebAssembly, and the JavaScript that calls it."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from typing import Any

from onnxc import progress
from onnxc.codegen.generated import Generated
from onnxc.errors import CompileError, ModelWarning
from onnxc.ir.dtypes import STRING, DType, from_numpy
from onnxc.runtime.manifest import WEB_FORMAT, Manifest
from onnxc.runtime.ports import MAX_RANK, Port
from onnxc.toolchain import interface
from onnxc.toolchain.bundle import make_bundle
from onnxc.toolchain.folder import Content
from onnxc.toolchain.wasm import WasmCompiler
from onnxc.units import Target
from onnxc.units.simd128 import RELAXED_FLAGS

MOST_WEIGHTS_BYTES = 2000 << 20  # the addresses of static data stay below 2 GiB
_ARRAYS = {  # by the C type of an element
    "float": "Float32Array",
    "double": "Float64Array",
    "int8_t": "Int8Array",
    "int16_t": "Int16Array",
    "int32_t": "Int32Array",
    "int64_t": "BigInt64Array",
    "uint8_t": "Uint8Array",
    "uint16_t": "Uint16Array",
    "uint32_t": "Uint32Array",
    "uint64_t": "BigUint64Array",
    "onnxc_string": "Array",
}
_ALSO_TAKEN = {"float16": "Float16Array", "uint8": "Uint8ClampedArray"}


def make_web_package(
    generated: Generated, target: Target, compiler: WasmCompiler
) -> tuple[dict[str, Content], Manifest]:
    name, signature = generated.name, generated.signature
    if generated.weights.size > MOST_WEIGHTS_BYTES:
        raise CompileError(
            f"the weights take {generated.weights.size >> 20} MiB, over a web package's limit of "
            f"{MOST_WEIGHTS_BYTES >> 20} MiB"
        )
    bundle, facts = make_bundle(generated, target)
    builds: dict[str, tuple[str, ...]] = {f"{name}.wasm": ()}
    if compiler.has_relaxed_simd:
        builds[f"{name}.relaxed.wasm"] = RELAXED_FLAGS
    else:
        remark = "there is no build for relaxed SIMD: it needs clang 16, or: pip install ziglang"
        warnings.warn(remark, ModelWarning, stacklevel=2)
    ports = *signature.inputs, *signature.outputs
    dtypes = [from_numpy(part.dtype) for port in ports for part in port.parts]
    values = {
        "name": name,
        "format": WEB_FORMAT,
        "max_rank": MAX_RANK,
        "facts": facts,
        "has_relaxed_simd": compiler.has_relaxed_simd,
        "arrays": {dtype.name: _ARRAYS[dtype.c_storage] for dtype in dtypes},
        "also_taken": _ALSO_TAKEN,
        "highest": {dtype.name: 2**dtype.bits - 1 for dtype in dtypes if dtype.bits < 8},
        "inputs": _declared(signature.inputs, is_given=True),
        "outputs": _declared(signature.outputs),
        "states": _declared(port for port in signature.inputs if port.name in signature.state),
    }
    progress.begin("compiling C")
    sources = _library_sources(name, bundle)
    sources["exports/exports.c"] = interface.render("web/exports.c.j2", values)
    files: dict[str, Content] = {
        **dict(zip(builds, compiler.build(sources, list(builds.values())))),
        f"{name}.mjs": interface.render("web/model.mjs.j2", values),
        f"{name}.d.mts": interface.render("web/model.d.mts.j2", values),
        facts["weights"]: bundle[facts["weights"]],
    }
    files["package.json"] = _package_json(name, sorted(files))
    return files, facts | {"kind": "web", "web_version": WEB_FORMAT}


def _library_sources(name: str, bundle: dict[str, Content]) -> dict[str, str]:
    """The weights are fetched, not linked."""
    left_out = f"src/{name}_weights.c", f"{name}_demo.c"
    return {n: text for n, text in bundle.items() if isinstance(text, str) and n not in left_out}


def _package_json(name: str, files: list[str]) -> str:
    package = {
        "name": name.lower().strip("_") or "model",
        "version": "1.0.0",
        "description": "An ONNX model, compiled by onnxc to WebAssembly",
        "type": "module",
        "main": f"./{name}.mjs",
        "types": f"./{name}.d.mts",
        "files": files,
        "sideEffects": False,
    }
    return json.dumps(package, indent=2) + "\n"


def _declared(ports: Iterable[Port], is_given: bool = False) -> dict[str, dict[str, Any]]:
    """What TypeScript is told. By name, since a graph may list an output twice."""
    return {
        port.name: {
            "comment": port.type[:200],
            "may_be_absent": is_given and not port.required,
            "type": _type(port, is_given),
        }
        for port in ports
    }


def _type(port: Port, is_given: bool) -> str:
    dtypes = [from_numpy(part.dtype) for part in port.parts[port.optional :]]
    if port.kind in ("map", "map_sequence"):
        text = f"Map<{', '.join(map(_element, dtypes))}>"
    else:
        name = dtypes[0].name
        data = "string[]" if dtypes[0] is STRING else _ARRAYS[dtypes[0].c_storage]
        if is_given and name in _ALSO_TAKEN:
            data += f' | ArrayNamed<"{_ALSO_TAKEN[name]}">'
        text = f'{"Tensor" if is_given else "Result"}<"{name}", {data}>'
    return text + "[]" * port.kind.endswith("sequence") + " | null" * port.optional


def _element(dtype: DType) -> str:
    is_big = _ARRAYS[dtype.c_storage].startswith("Big")
    return "string" if dtype is STRING else "bigint" if is_big else "number"
