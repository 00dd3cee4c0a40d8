"""Vector units, and the targets that are made of them."""

from __future__ import annotations

import importlib
import os
import platform
from dataclasses import dataclass
from typing import Literal

from onnxc.errors import CompileError


@dataclass(frozen=True)
class Unit:
    """One instruction set that kernels are written for. Plain C is the unit of width 1."""

    name: str  # a C identifier
    lanes: int  # floats in a vector
    registers: int
    int8: Literal["plain", "avx2", "vnni", "neon", "dotprod"]  # how 8-bit products are summed
    flags: tuple[str, ...] = ()


# gcc 12 can misalign an array in the red zone of a leaf function, and then use aligned moves on it.
_AVX2 = ("-mavx2", "-mfma", "-mf16c", "-mbmi2", "-mno-red-zone")
_AVX512: tuple[str, ...] = (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
_AVX512 += ("-mprefer-vector-width=512",)

GENERIC = Unit("generic", 1, 16, "plain")
SSE2 = Unit("sse2", 4, 16, "plain")
AVX2 = Unit("avx2", 8, 16, "avx2", _AVX2)
AVX512 = Unit("avx512", 16, 32, "avx2", _AVX512)
VNNI = Unit("vnni", 16, 32, "vnni", (*_AVX512, "-mavx512vnni"))
NEON = Unit("neon", 4, 32, "neon")
DOTPROD = Unit("dotprod", 4, 32, "dotprod", ("-march=armv8.2-a+dotprod",))
SIMD128 = Unit("simd128", 4, 16, "plain", ("-msimd128",))


@dataclass(frozen=True)
class Target:
    """What `--target` names. Of several units, the first that the processor has is used."""

    name: str
    machine: str | None  # None for any
    units: tuple[Unit, ...]
    tuning: tuple[str, ...] = ()  # flags that change speed alone


TARGETS = {
    target.name: target
    for target in (
        Target("generic", None, (GENERIC,)),
        Target("x86-64", "x86-64", (VNNI, AVX512, AVX2, SSE2)),
        Target("x86-64-v3", "x86-64", (AVX2,)),
        Target("x86-64-v4", "x86-64", (AVX512,)),
        Target("x86-64-v4+vnni", "x86-64", (VNNI,)),
        Target("aarch64", "aarch64", (NEON,)),
        Target("aarch64+dotprod", "aarch64", (DOTPROD,)),
        Target("wasm32", "wasm32", (SIMD128,)),
    )
}

# Each machine's units, best first, with NumPy's names for what they need.
_FEATURES = {
    "x86-64": {
        VNNI: ("AVX512_SKX", "AVX512VNNI"),
        AVX512: ("AVX512_SKX",),
        AVX2: ("AVX2", "FMA3", "F16C"),
        SSE2: (),
    },
    "aarch64": {DOTPROD: ("ASIMDDP",), NEON: ()},
}


def host_machine() -> str:
    name = platform.machine().lower()
    return {"x86_64": "x86-64", "amd64": "x86-64", "arm64": "aarch64"}.get(name, name)


def host_units() -> tuple[Unit, ...]:
    """The units that this kind of machine may have, whether or not this one does."""
    return (*_FEATURES.get(host_machine(), ()), GENERIC)


def native_target() -> Target:
    present = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    machine = host_machine()
    for unit, features in _FEATURES.get(machine, {}).items():
        if all(present.get(feature) for feature in features):
            tuning = ("-mtune=native",) if machine == "x86-64" else ()
            return Target("native", machine, (unit,), tuning)
    return TARGETS["generic"]


def find_target(name: str | None = None) -> Target:
    name = name or os.environ.get("ONNXC_TARGET") or "native"
    if name == "native":
        return native_target()
    if name not in TARGETS:
        raise CompileError(f"unknown target {name!r}; the targets are native, {', '.join(TARGETS)}")
    return TARGETS[name]
