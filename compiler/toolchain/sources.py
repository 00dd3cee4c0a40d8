"""What modules and bundles share: the C sources, the weights file and the manifest's facts."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

from onnxc.codegen.generated import Generated, UnitSource
from onnxc.manifest import Manifest, weights_header
from onnxc.ports import describe_default
from onnxc.signature import Port
from onnxc.target import Target
from onnxc.toolchain.cache import package_folder


def build_id(generated: Generated) -> str:
    """The same for a module and a bundle of one model, which can share a weights file."""
    digest = hashlib.sha256(generated.weights.digest())
    for source in generated.sources:
        digest.update(source.text.encode())
    return digest.hexdigest()[:32]


def weights_file(generated: Generated, build: str) -> Iterator[bytes | memoryview]:
    yield weights_header(build, generated.weights.size)
    yield from generated.weights.chunks()


def unit_file(generated: Generated, source: UnitSource) -> str:
    return f"src/{generated.name}_{source.unit.name}.c"


def c_files(generated: Generated) -> dict[str, str]:
    """The runtime's headers are in a folder of their own, so no model's name can clash with one."""
    headers = package_folder("onnxc.runtime_c").glob("*.h")
    files = {f"src/{header.name}": header.read_text("utf-8") for header in headers}
    del files["src/onnxc_threads.h"]  # for callers, not for the model
    return files | {unit_file(generated, source): source.text for source in generated.sources}


def describe(generated: Generated, target: Target, build: str) -> Manifest:
    signature = generated.signature
    return {
        "name": generated.name,
        "build": build,
        "target": target.name,
        "inputs": [_describe_port(port) for port in signature.inputs],
        "outputs": [_describe_port(port) for port in signature.outputs],
        "constants": signature.constants,
        "random": signature.random,
        "weights_bytes": generated.weights.size,
        "units": [_describe_unit(source) for source in generated.sources],
    }


def _describe_port(port: Port) -> dict[str, Any]:
    return {
        "name": port.name,
        "kind": port.kind,
        "optional": port.optional,
        "parts": [{"dtype": part.dtype.name, "shape": part.shape} for part in port.parts],
        "default": describe_default(port.default),
    }


def _describe_unit(source: UnitSource) -> dict[str, Any]:
    return {
        "name": source.unit.name,
        "workspace_bytes": source.workspace_bytes,
        "thread_bytes": source.thread_bytes,
        "data_dependent": source.data_dependent,
        "kernels": [dataclasses.asdict(kernel) for kernel in source.kernels],
    }
