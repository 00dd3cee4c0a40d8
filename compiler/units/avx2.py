"""AVX2 with FMA. Its product of bytes sums pairs in 16 bits, where they can saturate."""

from dataclasses import replace

import numpy as np

from onnxc.ir.dtypes import INT8, INT16, UINT8
from onnxc.units.unit import KB, Microkernel, Operands, Unit, float_microkernels

_LOW_CODES = 32
_SCANNED = 32  # activations that `ox_saturation.h` looks through at once


def _cannot_saturate(operands: Operands) -> bool:
    """Whether every pair of products with uint8 fits int16."""
    if (weights := operands.weights) is None:
        return False
    even, odd = weights[..., 0:-1:2, :].astype(np.int16), weights[..., 1::2, :]
    return bool(np.abs(even + odd).max(initial=0) <= 128)


def _seldom_saturates(operands: Operands) -> bool:
    """Codes crowd around their zero point, which after a ReLU is at the low end.

    A wrong guess costs several times what a right one saves, so only a trained layer risks it.
    """
    zero = operands.zero
    is_low = zero is not None and bool((zero < np.iinfo(zero.dtype).min + _LOW_CODES).all())
    return is_low and operands.weights is not None and operands.depth >= _SCANNED


_BYTES = Microkernel("bytes", UINT8, INT8, group=4, tile=(4, 16), per_cycle=30, unroll=2)

AVX2 = Unit(
    "avx2",
    vector_bytes=32,
    registers=16,
    caches=(32 * KB, 512 * KB),
    microkernels=(
        *float_microkernels((6, 16), 16, unroll=2),
        replace(_BYTES, needs=_cannot_saturate),
        replace(_BYTES, needs=_seldom_saturates, correction="ox_undo_saturation", per_cycle=27),
        Microkernel("widened", INT16, INT8, group=2, tile=(6, 16), per_cycle=21, unroll=2),
        Microkernel("shorts", INT16, INT16, group=2, tile=(6, 16), per_cycle=22, unroll=2),
    ),
    # gcc 12 can misalign an array in the red zone of a leaf function, and then use aligned moves.
    flags=("-mavx2", "-mfma", "-mf16c", "-mbmi2", "-mno-red-zone"),
    features=("AVX2", "FMA3", "F16C"),
    present="ox_x86_saves(0x06) && OX_X86_HAS(1, 0, c, bit_AVX | bit_FMA | bit_F16C)"
    " && OX_X86_HAS(7, 0, b, bit_AVX2 | bit_BMI2)",
)
