"""OrtValue, and arrays over memory that others own."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from onnxc.errors import RunError
from onnxc.runtime.ports import Array
from onnxc.session import dlpack
from onnxc.unsupported import absent, refuse


class OrtValue:
    """A tensor in the CPU's memory, or an output of another kind."""

    def __init__(self, value: Any, declared_type: str | None = None) -> None:
        self._value, self._declared_type = value, declared_type

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Shares the array's memory, if that is contiguous."""
        check_device(device_type)
        tensor = tensor_of(array)
        _element_code(tensor.dtype)
        return cls(np.require(tensor, requirements="C").view())

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        array, dtype = cls.ortvalue_from_numpy(data).numpy(), raw_dtype(onnx_element_type)
        if array.itemsize != dtype.itemsize or array.dtype.hasobject:
            raise RunError(f"elements of {array.dtype.name} cannot be read as {dtype.name}")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: Any = None,
    ) -> OrtValue:
        check_device(device_type)
        if memory_info is not None:
            refuse("memory_info")
        dtype = raw_dtype(element_type)
        return cls(np.zeros(_sizes(shape, dtype), dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Takes a tensor or a capsule, and shares its memory."""
        if not (array := dlpack.read(data)).flags.c_contiguous:
            raise RunError("an OrtValue cannot share a tensor that is not contiguous")
        return cls(array)

    def numpy(self) -> Array:
        """Shares this value's memory."""
        if not isinstance(self._value, np.ndarray):
            raise RunError("this OrtValue holds no tensor")
        return self._value.view()  # whose shape the caller may set

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        return dlpack.capsule_of(self.numpy(), **keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU, 0

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """Of a tensor, or of the tensors in a sequence or map."""
        innermost = self.data_type().rpartition("tensor(")[2].rstrip(")")
        return int(TensorProto.DataType.Value(innermost.upper()))

    def data_type(self) -> str:
        if self._declared_type and not self.is_tensor():
            return self._declared_type
        return tensor_type(self.numpy().dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and "map(" not in self.data_type()

    def update_inplace(self, data: Any) -> None:
        old, new = self.numpy(), tensor_of(data)
        if _is_foreign(old.dtype) and new.dtype.kind in "iu" and new.itemsize == old.itemsize:
            new = new.view(old.dtype)  # as bits, the only way that onnxruntime takes these types
        if (new.dtype, new.size) != (old.dtype, old.size):
            raise RunError(f"an OrtValue of {_described(old)} cannot take {_described(new)}")
        if not old.flags.writeable:
            raise RunError("this OrtValue is read-only")
        old[...] = new.reshape(old.shape)

    as_sparse_tensor = absent("as_sparse_tensor")
    ort_value_from_sparse_tensor = absent("ort_value_from_sparse_tensor")


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: Any = None) -> None:
    if len(src) != len(dst):
        raise RunError(f"got {len(src)} tensors to copy into {len(dst)}")
    for source, destination in zip(src, dst):
        destination.update_inplace(source)


def unwrapped(value: Any) -> Any:
    """What a compiled model takes, over the same memory. It reads other buffers by itself."""
    if isinstance(value, OrtValue):
        return value._value
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    # DLPack has no strings, and PyTorch's `__array__` no bfloat16.
    with contextlib.suppress(Exception):
        if hasattr(value, "__array__"):
            return np.asarray(value)
    return dlpack.read(value)


def tensor_of(value: Any) -> Array:
    array = np.asarray(unwrapped(value))
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """The caller answers for the memory."""
    dtype = raw_dtype(element_type)
    sizes = _sizes(shape, dtype)
    count = math.prod(sizes) * dtype.itemsize
    if count == 0:
        return np.empty(sizes, dtype)
    if not isinstance(address, int | np.integer) or not 0 < address <= 2 * sys.maxsize:
        raise RunError(f"{address!r} is not the address of a buffer")
    # A ctypes array would make a class for each size, which is slow and a decoder has many.
    interface = {"data": (int(address), False), "shape": (count,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype).reshape(sizes)


def raw_dtype(element_type: Any) -> np.dtype[Any]:
    """A NumPy type or an ONNX code, whose bytes mean the same here as in onnxruntime."""
    code = _element_code(element_type)
    dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(code)
    if dtype.hasobject or _is_packed(dtype):
        refuse(f"raw memory of {element_name(code)} elements")
    return dtype


def check_device(device_type: str) -> None:
    if str(device_type).lower() != "cpu":
        refuse(f"the device {device_type!r}")


def element_name(element_type: Any) -> str:
    code = element_type if isinstance(element_type, int) else _element_code(element_type)
    return str(TensorProto.DataType.Name(code)).lower()


def tensor_type(element_type: Any) -> str:
    return f"tensor({element_name(element_type)})"


def _element_code(element_type: Any) -> int:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if not isinstance(element_type, int | np.integer):
            return int(helper.np_dtype_to_tensor_dtype(np.dtype(element_type)))
        helper.tensor_dtype_to_np_dtype(int(element_type))
        return int(element_type)
    raise RunError(f"{element_type!r} is not one of ONNX's element types")


def _described(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _is_foreign(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def _is_packed(dtype: np.dtype[Any]) -> bool:
    """onnxruntime puts several such elements in a byte, and NumPy one."""
    if not _is_foreign(dtype):
        return False
    return bool((ml_dtypes.finfo if "float" in dtype.name else ml_dtypes.iinfo)(dtype).bits < 8)


def _sizes(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise RunError(f"a shape is a list of whole numbers, not {shape!r}") from None
    if min(sizes, default=0) < 0:
        raise RunError(f"the shape {list(sizes)} has a negative size")
    if math.prod(filter(None, sizes)) * dtype.itemsize > sys.maxsize:
        raise RunError(f"the shape {list(sizes)} is too large")
    return sizes
