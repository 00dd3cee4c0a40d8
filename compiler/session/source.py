"""A session's model, with what its options change in it, kept so that it can be compiled again."""

from __future__ import annotations

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx

from onnxc.errors import CompileError
from onnxc.frontend.load import fingerprint, read_proto
from onnxc.frontend.whole import embed_external_data, read_whole, replace_constants
from onnxc.session.options import DATA_FOLDER, SessionOptions
from onnxc.tools.files import writing

Source = Path | onnx.ModelProto

_LARGEST_KEPT = 32 << 20


class MissingModelError(CompileError):
    """There is no such file."""


def source_of(given: str | os.PathLike[str] | bytes, options: SessionOptions) -> Source:
    if not isinstance(given, str | os.PathLike | bytes):
        raise CompileError(f"a model is a path or bytes, not {type(given).__name__}")
    source = given if isinstance(given, bytes) else Path(given)
    if isinstance(source, Path) and not os.path.exists(source):
        raise MissingModelError(f"cannot read '{source}': there is no such file")
    values = options._initializers | options._external_initializers
    if isinstance(source, Path) and not values:
        return source
    proto = read_proto(source)
    # onnxruntime passes over the others that the model lacks.
    if missing := options._external_initializers.keys() - replace_constants(proto, values):
        raise CompileError(f"the model has no initializer '{min(missing)}'")
    if isinstance(source, Path):
        embed_external_data(proto, source)
    elif folder := options._entries.get(DATA_FOLDER):
        embed_external_data(proto, Path(folder, "model.onnx"))
    return proto


def write_unoptimised(source: Source, destination: Path) -> None:
    """For `optimized_model_filepath`, whose user goes on to read that file."""
    if destination.suffix == ".ort":
        warnings.warn(f"'{destination}' is not written: .ort is not supported", stacklevel=3)
        return
    warnings.warn(f"onnxc writes the model to '{destination}' without optimising it", stacklevel=3)
    if isinstance(source, Path):
        if destination.exists() and destination.samefile(source):
            return
        source = read_whole(source)
    with writing(destination) as partial:
        partial.write_bytes(source.SerializeToString())


class KeptSource:
    """A file may be changed or removed while its session lives, as a temporary one is."""

    def __init__(self, source: Source) -> None:
        self._source = source
        if isinstance(source, Path):
            self._source, self._fingerprint = source.absolute(), fingerprint(source)
            self._content = source.read_bytes() if source.stat().st_size <= _LARGEST_KEPT else b""

    @contextlib.contextmanager
    def opened(self) -> Iterator[Source]:
        if not isinstance(self._source, Path) or self._is_at(self._source):
            yield self._source
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, self._source.name)
            copy.write_bytes(self._content)
            if not self._is_at(copy):
                raise CompileError(f"'{self._source}' was changed or removed after it was loaded")
            yield copy

    def _is_at(self, path: Path) -> bool:
        try:
            return fingerprint(path) == self._fingerprint
        except CompileError:
            return False
