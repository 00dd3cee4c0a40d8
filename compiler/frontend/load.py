"""Reads a model from a path, bytes or a ModelProto, and says what is wrong with a bad file."""

from __future__ import annotations

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError, EncodeError

from onnxc.errors import CompileError
from onnxc.frontend.external import LFS_POINTER, ExternalData, location_of, map_file
from onnxc.frontend.fingerprint import Fingerprint, digest_of, stamp_of
from onnxc.frontend.inline import FunctionKey, inline
from onnxc.frontend.model import LoadedModel, ModelMetadata
from onnxc.frontend.order import ordered
from onnxc.frontend.read import Function, Reader, naming, read_domain, read_opsets
from onnxc.frontend.tensors import text
from onnxc.frontend.wire import set_aside

Source = str | os.PathLike[str] | bytes | onnx.ModelProto

_LARGEST_PROTOBUF = 2**31 - 1
_TEXT_ERRORS = (
    *(onnx.parser.ParseError, json_format.Error, text_format.Error, DecodeError),
    *(ValueError, IndexError, RuntimeError),  # from numbers out of range, and deep nesting
)
_LOOKALIKES = {
    re.escape(LFS_POINTER): "a Git LFS pointer, not the model; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": (
        "an HTML or XML page, not the model; download the raw file"
    ),
    rb"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; unpack it or export it to ONNX",
    rb"\x1f\x8b": "a gzip archive; unpack it first",
    rb"(?s).{4}ORTM": (
        "in onnxruntime's own format, which cannot be converted back; use the .onnx file that it"
        " was made from"
    ),
    rb"(?s).{4}TFL3": "a TensorFlow Lite model; convert it to ONNX",
}


class DamagedModelError(CompileError):
    """The bytes are not those of a model."""


def read_proto(source: Source) -> onnx.ModelProto:
    """The model without its external data. A file's suffix may name one of ONNX's text formats."""
    return (
        source if isinstance(source, onnx.ModelProto) else _parse(_content(source), _path(source))
    )


def load(source: Source) -> LoadedModel:
    path, (proto, data) = _path(source), read_lightly(source)
    if not proto.HasField("graph"):
        raise CompileError(f"{_label(path)} has no graph: it is cut off, or not an ONNX model")
    opsets = read_opsets(proto.opset_import)
    if not opsets:
        if proto.ir_version not in (1, 2):  # which came before opset imports
            raise CompileError(f"{_label(path)} has no opset import; it may be cut off")
        opsets = {"": 1}
    if not proto.graph.output:
        raise CompileError(f"the graph of {_label(path)} has no outputs")
    reader = Reader(opsets, ExternalData(path, data))
    try:
        graph = inline(reader.graph(proto.graph), _functions(proto, reader))
    except MemoryError:
        raise CompileError(f"there is not enough memory to load {_label(path)}") from None
    return LoadedModel(ordered(graph), opsets | reader.assumed, _metadata(proto))


def fingerprint(source: Source) -> Fingerprint:
    """Of the model's bytes and of its external data."""
    path = _path(source)
    stamps = {path: stamp_of(path)} if path else {}
    content = _content(_serialize(source) if isinstance(source, onnx.ModelProto) else source)
    digests = [digest_of(content)]
    # Every external tensor spells out this key, so most files need no parsing.
    if path and (rest := set_aside(content)[0]).obj.find(b"location") >= 0:  # type: ignore[attr-defined]
        external = ExternalData(path)
        files: dict[str, bytes] = {}
        for tensor in model_tensors(_parse(rest, path)):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                with naming(f"tensor {tensor.name!r}"):
                    if (location := location_of(tensor)) not in files:
                        file = external.locate(location)
                        stamps[file] = stamp_of(file)
                        files[location] = digest_of(external.file(location))
        digests += files.values()
    return Fingerprint(hashlib.sha256(b"".join(digests)).hexdigest(), stamps)


def read_lightly(source: Source) -> tuple[onnx.ModelProto, dict[bytes, memoryview]]:
    """As `read_proto`, with the data of large initializers set aside."""
    if isinstance(source, onnx.ModelProto):
        return source, {}
    rest, data = set_aside(_content(source))
    proto = _parse(rest, _path(source))
    names = [tensor.name for tensor in proto.graph.initializer]
    # Two of one name must be compared.
    return (proto, data) if len(set(names)) == len(names) else (read_proto(source), {})


def _path(source: Source) -> Path | None:
    if isinstance(source, bytes | onnx.ModelProto):
        return None
    if not isinstance(source, str | os.PathLike):
        raise CompileError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")
    return Path(source)


def _label(path: Path | None) -> str:
    return "the model" if path is None else f"'{path}'"


def _content(source: str | os.PathLike[str] | bytes) -> memoryview:
    if isinstance(source, bytes):
        return memoryview(source)
    path = Path(source)
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise CompileError(f"'{path}' is a folder; name the .onnx file in it")
        if not stat.S_ISREG(status.st_mode):
            raise CompileError(f"'{path}' is not a regular file")
        if status.st_size > _LARGEST_PROTOBUF:
            raise CompileError(
                f"'{path}' is past ONNX's limit of 2 GB for one file; larger models keep their"
                " weights as external data"
            )
        return map_file(path)
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read '{path}': {getattr(error, 'strerror', error)}") from None


def _parse(content: memoryview, path: Path | None) -> onnx.ModelProto:
    if not content:
        raise DamagedModelError(f"{_label(path)} is empty")
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
        if proto.HasField("graph"):
            return proto
    except DecodeError:
        pass
    for pattern, what in _LOOKALIKES.items():
        if re.match(pattern, content[:1024]):
            raise CompileError(f"{_label(path)} is {what}")
    form = path and onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower())
    if form and form != "protobuf":
        return _parse_text(content, form, _label(path))
    raise DamagedModelError(f"{_label(path)} is cut off, damaged or not an ONNX model")


def _parse_text(content: memoryview, form: str, label: str) -> onnx.ModelProto:
    try:
        written = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        if form == "onnxtxt":  # its serializer warns that it is experimental
            return onnx.parser.parse_model(written)
        return onnx.serialization.registry.get(form).deserialize_proto(written, onnx.ModelProto())
    except UnicodeDecodeError:
        raise CompileError(f"{label} is not UTF-8 text; save it in that encoding") from None
    except _TEXT_ERRORS as error:
        said = error.args[0] if error.args else ""
        reason = " ".join(
            (said.decode(errors="replace") if isinstance(said, bytes) else str(said)).split()
        )
        raise CompileError(f"{label} is not a model in the {form} format: {reason[:300]}") from None


def _serialize(proto: onnx.ModelProto) -> bytes:
    try:
        return bytes(proto.SerializeToString(deterministic=True))
    except (EncodeError, ValueError):
        raise CompileError(
            "the ModelProto is past protobuf's limit of 2 GB, or nests too deeply; save a large"
            " model with external data and pass its path"
        ) from None


def _functions(proto: onnx.ModelProto, reader: Reader) -> dict[FunctionKey, Function]:
    protos: dict[FunctionKey, onnx.FunctionProto] = {}
    for function in proto.functions:
        key = read_domain(function.domain), text(function.name), text(function.overload)
        if protos.setdefault(key, function) != function:
            raise CompileError(f"function '{function.name}' is defined twice")
    return {key: reader.function(function) for key, function in protos.items()}


def _metadata(proto: onnx.ModelProto) -> ModelMetadata:
    def lenient(value: str | bytes) -> str:  # a wrong encoding here changes no result
        return value if isinstance(value, str) else value.decode(errors="replace")

    return ModelMetadata(
        producer=lenient(proto.producer_name),
        graph_name=lenient(proto.graph.name),
        domain=lenient(proto.domain),
        description=lenient(proto.doc_string),
        graph_description=lenient(proto.graph.doc_string),
        version=proto.model_version,
        metadata_props={lenient(entry.key): lenient(entry.value) for entry in proto.metadata_props},
    )


def model_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from _graph_tensors(proto.graph)
    for function in proto.functions:
        yield from _attribute_tensors(function.attribute_proto)
        for node in function.node:
            yield from _attribute_tensors(node.attribute)


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _attribute_tensors(node.attribute)


def _attribute_tensors(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        yield from (attribute.t, *attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (sparse.values, sparse.indices)
        for graph in (attribute.g, *attribute.graphs):
            yield from _graph_tensors(graph)
