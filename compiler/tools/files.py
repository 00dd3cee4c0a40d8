"""Inputs and outputs as files: .npy, .npz, and ONNX's .pb."""

from __future__ import annotations

import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from onnxc.errors import Error
from onnxc.runtime.ports import OBJECT, Array, Part, Port

Values = dict[str, Any]
_SUFFIXES = ".npy", ".npz", ".pb"


def read_inputs(arguments: Sequence[str], ports: Sequence[Port]) -> Values:
    """Each argument is NAME=FILE, or a FILE that holds its own names."""
    values: Values = {}
    for argument in arguments:
        port, path = split_argument(argument, ports)
        found = {port.name: _read_one(path, port)} if port else _read_named(path, ports)
        if twice := found.keys() & values.keys():
            raise Error(f"the input {min(twice)!r} is given twice")
        values |= found
    return values


def split_argument(argument: str, ports: Sequence[Port]) -> tuple[Port | None, Path]:
    """Both names and paths may hold an equals sign."""
    for port in sorted(ports, key=lambda port: -len(port.name)):
        if argument.startswith(f"{port.name}="):
            return port, Path(argument[len(port.name) + 1 :]).expanduser()
    if "=" in argument and not os.path.exists(argument):
        raise Error(f"unknown input {argument.partition('=')[0]!r}; the model takes {list(ports)}")
    return None, Path(argument)


def read_value(name: str, text: str) -> Any:
    """`text` is a number, true, false, or the path of a file."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    if Path(text).suffix.lower() not in _SUFFIXES:
        raise Error(
            f"the value of {name!r} must be one number, or an .npy, .npz or .pb file: got {text!r}"
        )
    return _read_one(Path(text).expanduser(), Port(name, "tensor", False, [Part(OBJECT, ())]))


def read_data_set(folder: Path, side: str, ports: Sequence[Port]) -> Values:
    """Reads input_K.pb or output_K.pb. One that names no port belongs to port number K."""
    if not folder.is_dir():
        raise Error(f"'{folder}' is not a folder; --data takes one such as test_data_set_0")
    values: Values = {}
    for path in sorted(folder.iterdir()):
        if not (match := re.fullmatch(rf"{side}_([0-9]+)\.pb", path.name)):
            continue
        with _reading(path):
            port = _port_named(_name_in(path), ports)
        if port is None and int(match[1]) >= len(ports):
            raise Error(f"'{path}' is not one of the model's {side}s, which are {list(ports)}")
        port = port or ports[int(match[1])]
        if port.name in values:
            raise Error(f"'{folder}' holds the {side} {port.name!r} twice")
        values[port.name] = _read_one(path, port)
    if side == "input" and not values and any(port.required for port in ports):
        raise Error(f"'{folder}' has no input_0.pb; --data takes a folder such as test_data_set_0")
    return values


def write_outputs(path: Path, outputs: Mapping[str, Any]) -> None:
    (_write_array if path.suffix.lower() == ".npy" else _write_archive)(path, outputs)


def check_writable(path: Path, ports: Sequence[Port]) -> None:
    """Before the run, which may be long."""
    if path.suffix.lower() not in (".npy", ".npz"):
        warnings.warn(
            f"'{path}' will be an .npz archive; -o writes only .npz and .npy", stacklevel=1
        )
    is_one_tensor = len(ports) == 1 and ports[0].kind in ("tensor", "any_rank")
    if path.suffix.lower() == ".npy" and not (is_one_tensor and not ports[0].optional):
        raise Error(f"an .npy file holds one tensor, but the model gives {list(ports)}; use .npz")


def _write_array(path: Path, outputs: Mapping[str, Any]) -> None:
    (array,) = outputs.values()
    with writing(path) as partial, partial.open("wb") as file:
        np.save(file, _in_numpy_type(array), allow_pickle=False)


def _write_archive(path: Path, outputs: Mapping[str, Any]) -> None:
    """`np.savez` would take some names for its own keywords."""
    with writing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in flattened(outputs):
            if f"{name}.npy" in archive.NameToInfo or "\0" in name:
                raise Error(f"an .npz file cannot hold the output {name!r} under its name")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _in_numpy_type(array), allow_pickle=False)


def flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    """The tensors in sequences and maps, as NAME/0, or NAME/keys and NAME/values."""
    for name, value in values.items():
        if isinstance(value, list):
            yield from flattened({f"{name}/{k}": item for k, item in enumerate(value)})
        elif isinstance(value, dict):
            keys = sorted(value)
            yield f"{name}/keys", np.array(keys)
            yield f"{name}/values", np.array([value[key] for key in keys])
        elif value is not None:
            yield name, np.asarray(value)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` once it is whole."""
    try:
        if path.exists() and not path.is_file():
            raise Error(f"cannot write '{path}': it is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
            yield Path(folder, "partial")
            os.replace(Path(folder, "partial"), path.resolve())
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None


def _in_numpy_type(array: Array) -> Array:
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.type.__module__ == "ml_dtypes":
        return array.astype(np.float32 if "float" in array.dtype.name else np.int8)
    return array


def _port_named(name: str, ports: Sequence[Port]) -> Port | None:
    return next((port for port in ports if port.name == name), None)


def _read_named(path: Path, ports: Sequence[Port]) -> Values:
    with _reading(path):
        if _format(path) == ".npz":
            return _read_archive(path)
        port = _port_named(_name_in(path), ports) if _format(path) == ".pb" else None
    if port is None and len(ports) != 1:
        raise Error(f"say which input '{path}' is, as NAME=FILE; the model takes {list(ports)}")
    port = port or ports[0]
    return {port.name: _read_one(path, port)}


def _read_one(path: Path, port: Port) -> Any:
    with _reading(path):
        if _format(path) == ".pb":
            return _read_protobuf(path, port)
        if _format(path) == ".npy":
            with path.open("rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
        else:
            arrays = _read_archive(path)
            if port.name not in arrays and len(arrays) != 1:
                raise Error(f"it has no array {port.name!r}, only {list(arrays)}")
            array = arrays.get(port.name, next(iter(arrays.values())))
    # NumPy saves the types that it lacks as raw bytes.
    is_raw = array.dtype == np.dtype(f"V{port.dtype.itemsize}") and port.dtype.kind == "V"
    return array.view(port.dtype) if is_raw else array


def _format(path: Path) -> str:
    if path.suffix.lower() not in _SUFFIXES:
        raise Error("it is not named .npy, .npz or .pb")
    return path.suffix.lower()


def _read_archive(path: Path) -> Values:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


def _name_in(path: Path) -> str:
    import onnx

    return onnx.TensorProto.FromString(path.read_bytes()).name if _is_tensor(path) else ""


def _is_tensor(path: Path) -> bool:
    """Sequences, maps and optionals start with their name, and tensors with a number."""
    with path.open("rb") as file:
        return file.read(1) != b"\x0a"


def _read_protobuf(path: Path, port: Port) -> Any:
    import onnx  # a compiled module runs on NumPy's files without it

    from onnxc.frontend.external import ExternalData
    from onnxc.frontend.tensors import read_tensor

    def value_of(proto: Any) -> Any:
        match proto:
            case onnx.TensorProto():
                return read_tensor(proto, ExternalData(path))
            case onnx.SequenceProto():
                return [value_of(item) for item in (*proto.tensor_values, *proto.map_values)]
            case onnx.MapProto():
                keys = [*proto.keys, *(key.decode() for key in proto.string_keys)]
                return {key: item.item() for key, item in zip(keys, value_of(proto.values))}
        present = [name for name in ("tensor_value", "sequence_value") if proto.HasField(name)]
        return value_of(getattr(proto, present[0])) if present else None

    kinds = {"sequence": onnx.SequenceProto, "map_sequence": onnx.SequenceProto}
    kind: Any = {**kinds, "map": onnx.MapProto}.get(port.kind, onnx.TensorProto)
    return value_of((onnx.OptionalProto if port.optional else kind).FromString(path.read_bytes()))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the parsers raise a dozen kinds for a damaged file
        cause = getattr(error, "strerror", None) or error
        raise Error(f"cannot read '{path}': {cause}") from None
