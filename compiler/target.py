"""Vector units, and the targets that are made of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Unit:
    """One instruction set that kernels are written for. Plain C is the unit of width 1."""

    name: str  # a C identifier
    lanes: int  # floats in a vector
    registers: int
    int8: Literal["plain", "avx2", "vnni", "neon", "dotprod"]  # how 8-bit products are summed
    flags: tuple[str, ...] = ()


_AVX2 = ("-mavx2", "-mfma", "-mf16c", "-mbmi2")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")
_AVX512 += ("-mprefer-vector-width=512",)

GENERIC = Unit("generic", 1, 16, "plain")
SSE2 = Unit("sse2", 4, 16, "plain")
AVX2 = Unit("avx2", 8, 16, "avx2", _AVX2)
AVX512 = Unit("avx512", 16, 32, "avx2", _AVX512)
VNNI = Unit("vnni", 16, 32, "vnni", (*_AVX512, "-mavx512vnni"))
NEON = Unit("neon", 4, 32, "neon")
DOTPROD = Unit("dotprod", 4, 32, "dotprod", ("-march=armv8.2-a+dotprod",))
SIMD128 = Unit("simd128", 4, 16, "plain", ("-msimd128",))
