"""What every 64-bit Arm processor has."""

from dataclasses import replace

from onnxc.ir.dtypes import INT8
from onnxc.units.unit import KB, Microkernel, Operands, Unit, float_microkernels


def _pairs_fit(operands: Operands) -> bool:
    """Whether the products two steps apart add up in int16, whatever the activations."""
    if operands.weights is None:
        return False
    lowest = operands.weights == INT8.range[0]
    return not (lowest[..., :-2, :] & lowest[..., 2:, :]).any()


_FLOAT, _HALF, _BRAIN = (replace(each, by_lane=True) for each in float_microkernels((6, 16), 7.5))
_PAIRED = "ox_low_half", "ox_add_high_half", "ox_add_pairs"
_WIDENING = "ox_multiply", "ox_add_pairs"

NEON = Unit(
    "neon",
    vector_bytes=16,
    registers=32,
    caches=(32 * KB, 512 * KB),
    chains=14,
    microkernels=(
        _FLOAT,
        # Widening a weight takes a multiplier's turn, so more rows share it.
        replace(_HALF, tile=(10, 8)),
        replace(_BRAIN, tile=(8, 8)),
        Microkernel("paired", INT8, INT8, 4, (5, 16), 7.5, needs=_pairs_fit, stages=_PAIRED),
        Microkernel("widening", INT8, INT8, 2, (5, 16), 7, stages=_WIDENING),
    ),
)
