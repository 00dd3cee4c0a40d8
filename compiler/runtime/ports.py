"""Python values to and from the tensors of the C interface."""

from __future__ import annotations

import base64
import importlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import RunError

Array = NDArray[Any]
Shape = tuple[int | str | None, ...]  # a dimension is a size, a name, or None
Kind = Literal["tensor", "any_rank", "sequence", "map", "map_sequence"]

MAX_RANK = 12  # of inputs, outputs and sequence elements; ONNXC_MAX_RANK in C
OBJECT = np.dtype(object)  # a string tensor is an array of str


class Part(NamedTuple):
    """One `onnxc_tensor` of the C interface."""

    dtype: np.dtype[Any]
    shape: Shape


class Port:
    """An input or output of a model, and the tensors that carry it.

    | kind         | parts                                                                      |
    | tensor       | the tensor                                                                 |
    | sequence     | all elements, flat; int64[count, 2 + MAX_RANK] of offset, rank and sizes   |
    | any_rank     | a tensor whose rank is known only at run time, as a sequence of one        |
    | map          | keys[n]; values[n]                                                         |
    | map_sequence | keys[k]; values[count, k]                                                  |

    An optional has a bool scalar before those parts. While it is false they are not read, but
    keep their rank and fixed sizes.

    `dtype` is that of a tensor, of a sequence's elements, or of a map's values. `shape` is None
    unless this is a tensor of known rank.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        optional: bool,
        parts: Sequence[Part],
        default: Array | None = None,
    ) -> None:
        self.name, self.kind, self.optional, self.parts = name, kind, optional, list(parts)
        self._payload = self.parts[optional:]
        self.dtype = self._payload[kind in ("map", "map_sequence")].dtype
        self.shape = self._payload[0].shape if kind == "tensor" else None
        self.default = default  # of an overridable initializer

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Port:
        parts = [Part(_numpy_dtype(p["dtype"]), tuple(p["shape"])) for p in stored["parts"]]
        port = cls(stored["name"], stored["kind"], stored["optional"], parts)
        port.default = _read_default(stored["default"], port.dtype)
        return port

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "optional": self.optional,
            "parts": [{"dtype": _type_name(dtype), "shape": shape} for dtype, shape in self.parts],
            "default": _describe_default(self.default),
        }

    def __repr__(self) -> str:
        return f"{self.name!r}: {self.type}"

    @property
    def type(self) -> str:
        element = _type_name(self.dtype)
        if self.shape is not None:
            text = f"{element}[{', '.join('?' if d is None else str(d) for d in self.shape)}]"
        elif self.kind in ("map", "map_sequence"):
            text = f"map of {_type_name(self._payload[0][0])} to {element}"
        else:
            text = f"{element} of any rank" if self.kind == "any_rank" else element
        text = f"sequence of {text}" if self.kind.endswith("sequence") else text
        return f"optional {text}" if self.optional else text

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    @property
    def is_plain(self) -> bool:
        """Whether C reads or writes the very array that the user holds."""
        return self.is_one_array and self.dtype != OBJECT

    @property
    def is_one_array(self) -> bool:
        return self.kind == "tensor" and not self.optional

    def pack(self, value: Any) -> list[Array]:
        if not self.optional:
            return self._pack(value)
        if value is not None:
            return [np.array(True), *self._pack(value)]
        unread = [
            np.full([d if isinstance(d, int) else 0 for d in shape], b"", object)
            if dtype == OBJECT
            else np.zeros([d if isinstance(d, int) else 0 for d in shape], dtype)
            for dtype, shape in self._payload
        ]
        return [np.array(False), *unread]

    def converted(self, value: Any) -> Array:
        """An array of this port's type, whatever its rank."""
        return _decoded(self._tensor(value, self.dtype))

    def unpack(self, results: Iterator[Array]) -> Any:
        """Takes this port's parts from `results`."""
        present = next(results) if self.optional else True
        parts = [_decoded(next(results)) for _ in self._payload]
        if not present:
            return None
        if self.kind == "tensor":
            return parts[0]
        if self.kind == "map":
            return dict(zip(parts[0].tolist(), parts[1].tolist()))
        if self.kind == "map_sequence":
            # A list for each row would wake the garbage collector. Each zip takes one row.
            keys, values = parts[0].tolist(), iter(parts[1].ravel().tolist())
            return [dict(zip(keys, values)) for _ in range(len(parts[1]))]
        elements = [_sequence_element(parts[0], row) for row in parts[1].tolist()]
        return elements if self.kind == "sequence" else elements[0]

    def _pack(self, value: Any) -> list[Array]:
        if self.kind == "any_rank":
            return self._pack_sequence([value])
        if self.kind == "map":
            keys, values = self._pack_maps([value])
            return [keys, values[0]]
        if self.shape is not None:
            return [self._tensor(value, self.dtype, len(self.shape))]
        if not isinstance(value, list | tuple):
            raise self._refuse(f"{type(value).__name__} and not a list")
        return self._pack_sequence(value) if self.kind == "sequence" else self._pack_maps(value)

    def _pack_sequence(self, values: Sequence[Any]) -> list[Array]:
        elements = [self._tensor(value, self.dtype) for value in values]
        table = np.zeros((len(elements), 2 + MAX_RANK), np.int64)
        offset = 0
        for row, element in zip(table, elements):
            if element.ndim > MAX_RANK:
                raise self._refuse(f"rank {element.ndim}, above the limit of {MAX_RANK}")
            row[: 2 + element.ndim] = offset, element.ndim, *element.shape
            offset += element.size
        return [np.concatenate([np.empty(0, self.dtype), *elements], axis=None), table]

    def _pack_maps(self, maps: Sequence[Any]) -> list[Array]:
        for item in maps:
            if not isinstance(item, Mapping):
                raise self._refuse(f"{type(item).__name__} and not a dict")
            if item.keys() != maps[0].keys():
                raise self._refuse("dicts with different keys")
        keys = list(maps[0]) if maps else []
        values = self._tensor([item[key] for item in maps for key in keys], self.dtype, 1)
        return [self._tensor(keys, self._payload[0][0], 1), values.reshape(len(maps), len(keys))]

    def _tensor(self, value: Any, dtype: np.dtype[Any], rank: int | None = None) -> Array:
        if value is None:
            raise self._refuse("None")
        try:
            array = _encoded(value) if dtype == OBJECT else _numeric(value, dtype)
        except (TypeError, ValueError, OverflowError, BufferError) as error:
            raise self._refuse(f"{type(value).__name__} ({error})") from None
        if array.dtype != dtype or rank not in (None, array.ndim):
            raise self._refuse(f"{_type_name(array.dtype)}{list(array.shape)}")
        return np.require(array, requirements=("C", "A"))

    def _refuse(self, got: str) -> RunError:
        return RunError(f"input {self.name!r}: expected {self.type}, got {got}")


def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string":
        return OBJECT
    if hasattr(np, name):
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
        return np.dtype(scalar)
    except (ImportError, AttributeError):
        raise RunError(f"the type {name} needs ml_dtypes: pip install -U ml_dtypes") from None


def _type_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "SUT" or dtype == OBJECT else dtype.name


def _numeric(value: Any, dtype: np.dtype[Any]) -> Array:
    """An array keeps its type. Python's numbers have none, and take `dtype` if it is their kind."""
    is_capsule = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    value = memoryview(value) if type(value) is bytes else value  # NumPy would see a string
    array = np.from_dlpack(value) if is_capsule else np.asarray(value)
    if array.dtype == OBJECT:
        raise TypeError("it holds objects, not numbers")
    if type(value) in (list, tuple, int, float, bool):
        return _from_python(array, dtype)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _from_python(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.size and array.dtype.kind not in ("biuf" if "float" in dtype.name else "biu"):
        return array
    converted = array.astype(dtype)
    if "float" not in dtype.name and converted.tolist() != array.tolist():
        raise OverflowError("a value is out of range")
    return converted


def _encoded(value: Any) -> Array:
    """A private array of UTF-8 bytes, which no other thread can change during the run."""
    items = np.asarray(value, object)
    with suppress(TypeError, UnicodeError):  # the usual case, with no loop in Python
        return np.fromiter(map(str.encode, items.flat), object, items.size).reshape(items.shape)
    encoded = np.empty(items.size, object)
    for index, item in enumerate(items.flat):
        if not isinstance(item, str | bytes):
            raise TypeError(f"it holds {type(item).__name__}, not str")
        encoded[index] = item.encode(errors="surrogateescape") if isinstance(item, str) else item
    return encoded.reshape(items.shape)


def _decoded(array: Array) -> Array:
    if array.dtype != OBJECT or not array.size or isinstance(array.flat[0], str):
        return array
    items = [item.decode(errors="surrogateescape") for item in array.flat]
    return np.array(items, object).reshape(array.shape)


def _sequence_element(flat: Array, row: list[int]) -> Array:
    offset, rank, *sizes = row
    return flat[offset : offset + math.prod(sizes[:rank])].reshape(sizes[:rank]).copy()


def _describe_default(array: Array | None) -> dict[str, Any] | None:
    if array is None:
        return None
    if array.dtype == OBJECT:
        return {"shape": array.shape, "strings": _decoded(_encoded(array)).ravel().tolist()}
    return {"shape": array.shape, "base64": base64.b64encode(array.tobytes()).decode()}


def _read_default(stored: Mapping[str, Any] | None, dtype: np.dtype[Any]) -> Array | None:
    if stored is None:
        return None
    if dtype == OBJECT:
        return np.array(stored["strings"], object).reshape(stored["shape"])
    return np.frombuffer(base64.b64decode(stored["base64"]), dtype).reshape(stored["shape"])
