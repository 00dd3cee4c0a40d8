"""DLPack, for the floats that NumPy lacks too. Those pass through NumPy as unsigned integers."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from onnxc.errors import RunError
from onnxc.runtime.ports import Array

CPU = 1

_UNSIGNED = 1
_CODES = {  # DLDataTypeCode
    np.dtype(ml_dtypes.bfloat16): 4,
    np.dtype(ml_dtypes.float8_e4m3fn): 10,
    np.dtype(ml_dtypes.float8_e4m3fnuz): 11,
    np.dtype(ml_dtypes.float8_e5m2): 12,
    np.dtype(ml_dtypes.float8_e5m2fnuz): 13,
    np.dtype(ml_dtypes.float8_e8m0fnu): 14,
}
_DTYPES = {(code, 8 * dtype.itemsize): dtype for dtype, code in _CODES.items()}


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


# By a capsule's name. A version, a context, a deleter and flags come first in the newer kind.
_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
_ARGUMENTS = ctypes.py_object, ctypes.c_char_p
_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, *_ARGUMENTS)(("PyCapsule_IsValid", ctypes.pythonapi))
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_ARGUMENTS)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read(source: Any) -> Array:
    """An array over the memory of a tensor or a capsule."""
    dtype, is_versioned = None, False

    def capsule_for_numpy(**keywords: Any) -> Any:
        nonlocal dtype, is_versioned
        capsule = source.__dlpack__(**keywords) if hasattr(source, "__dlpack__") else source
        tensor, is_versioned = _tensor_in(capsule), not _is_capsule(capsule, b"dltensor")
        if tensor.device_type == CPU and (dtype := _DTYPES.get((tensor.code, tensor.bits))):
            tensor.code = _UNSIGNED
        return capsule

    try:
        if (
            hasattr(source, "is_neg") and source.is_neg()
        ):  # PyTorch would export it without its sign
            raise ValueError("its negation is pending; call resolve_neg()")
        array = np.from_dlpack(SimpleNamespace(__dlpack__=capsule_for_numpy))
    except Exception as error:  # each library that exports tensors has its own
        raise RunError(f"cannot read a tensor through DLPack: {error}") from None
    if not is_versioned:  # which carries only writable memory, though NumPy doubts it
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return array if dtype is None else array.view(dtype)


def capsule_of(array: Array, **keywords: Any) -> Any:
    if array.dtype not in _CODES:
        return array.__dlpack__(**keywords)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**keywords)
    _tensor_in(capsule).code = _CODES[array.dtype]
    return capsule


def _tensor_in(capsule: Any) -> _Tensor:
    for name, offset in _OFFSETS.items():
        if _is_capsule(capsule, name):
            return _Tensor.from_address(_address(capsule, name) + offset)
    raise ValueError(f"got {type(capsule).__name__}, and not a tensor or an unused capsule")
