"""Float rows times weights that stay in their 2, 4 or 8-bit codes until they are in registers.

A tile sums each block with a microkernel, and scales the sum. If the model allows it, a first
kernel rounds the rows to 8 bits, block by block.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from onnxc import ir
from onnxc.ir import Read, Result, Shape, Tensor, forms
from onnxc.ir.dtypes import FLOAT32, INT8, INT16, UINT8, Array, DType
from onnxc.kernels.packing import padded_to
from onnxc.kernels.tiles import Tile, tile_table
from onnxc.units import Microkernel, Operands, Unit

_WORD_BITS = 32
_FRACTION_BITS, _HALF_WORD = 23, 16  # half a word of codes fits in the fraction of a float
_LONGEST_ROUNDED = 512  # a block whose integer sums, up to 127 * 255 each, are exact as floats
_FEW_ROWS = 16  # up to here float rows meet the codes; more rows share one decoded copy
_ROWS = 192  # that meet a block of columns before the next one does
_STEPS = 256  # of the summed axis that are decoded at once
_DECODING = 3  # registers
_AHEAD = 4096  # bytes by which weights are fetched


class Phase(NamedTuple):
    """`word >> shift & mask` is one step's codes.

    For floats the word's exponent is first set to all ones. The mask then leaves the bits of the
    float `base` + code, and one exact subtraction both converts the code and centres it. To correct
    for the zero point after the sum would lose small weights among large terms.
    """

    shift: int
    mask: int
    base: int = 0

    @property
    def raises(self) -> bool:
        """Whether it is the first of its half word, and so sets the exponent."""
        return self.base == 1 << _FRACTION_BITS


def _float_phase(start: int, bits: int) -> Phase:
    place = start % _HALF_WORD
    base = 2 ** (_FRACTION_BITS - place)
    return Phase(start - place, int(np.float32(base + 2**bits - 1).view(np.uint32)), base)


@dataclass(frozen=True)
class Format:
    """How the operands lie in memory, in words of 32 bits.

    A block of a rounded row is its activations, what a zero point adds to its sums, and a scale.
    A block of weights is `words` rows of codes, a row of scales, and perhaps one of zero points.
    A word has a field for each of the microkernel's `group`, and a field a code for each phase.
    """

    kernel: Microkernel
    bits: int
    block: int
    scales: Microkernel  # it loads them
    zeros: Microkernel | None  # None if there is one zero point for all
    whole_zeros: bool  # they can be added to a phase's base exactly

    @property
    def rounds(self) -> bool:
        return not self.kernel.left.is_float

    @property
    def swaps(self) -> bool:
        """Codes have no sign and activations do, so the codes take the unsigned operand."""
        return self.kernel.left is UINT8

    @property
    def activation(self) -> DType:
        return INT8 if self.swaps else self.kernel.left

    @property
    def per_word(self) -> int:
        return _WORD_BITS // self.bits

    @property
    def words(self) -> int:
        return self.block // self.per_word

    @property
    def phases(self) -> list[Phase]:
        if not self.rounds:
            return [_float_phase(k, self.bits) for k in range(0, _WORD_BITS, self.bits)]
        field = _WORD_BITS // self.kernel.group
        mask = sum(2**self.bits - 1 << start for start in range(0, _WORD_BITS, field))
        return [Phase(k, mask) for k in range(0, field, self.bits)]

    @property
    def offset_at(self) -> int:
        return self.block // self.kernel.group

    @property
    def row_step(self) -> int:
        return self.offset_at + 2 if self.rounds else self.block

    @property
    def scales_at(self) -> int:
        return self.words * self.kernel.block

    @property
    def zeros_at(self) -> int:
        return self.scales_at + self._length(self.scales)

    @property
    def weight_step(self) -> int:
        return self.zeros_at + self._length(self.zeros)

    def _length(self, table: Microkernel | None) -> int:
        return self.kernel.block * table.right.bits // _WORD_BITS if table else 0

    @property
    def label(self) -> str:
        tables = "_".join(each.name for each in (self.scales, self.zeros) if each)
        return f"{self.kernel.name}_{self.bits}_{self.block}_{tables}{'_whole' * self.whole_zeros}"


class BlockedTile(NamedTuple):
    """All the numbers of `support/blocked_tile.c.j2`."""

    form: Format
    height: int
    vectors: int  # of sums for each row
    reloads: bool  # the registers cannot keep a word from one phase to the next

    @property
    def name(self) -> str:
        return f"{self.form.label}_{self.height}"

    def shifts_bytes(self, phase: Phase) -> bool:
        """Whether `ox_top_bits` gives the phase's codes, with no mask."""
        is_top = self.form.rounds and phase.shift + self.form.bits == 8
        return is_top and _is_ordered(self.form.kernel)


def _is_ordered(kernel: Microkernel) -> bool:
    """Whether its instructions keep their order, in a tile that fills the registers."""
    return kernel.by_lane or bool(kernel.stages)


def _tile(unit: Unit, form: Format, like: Tile) -> BlockedTile:
    vectors = like.sweeps[0].vectors
    if _is_ordered(form.kernel):
        while (like.height + 1) * (vectors + 1) + _DECODING > unit.registers:
            vectors //= 2
    held = (like.height + 2 + bool(form.kernel.stages)) * vectors + 2
    return BlockedTile(form, like.height, vectors, held > unit.registers)


def _suits(kernel: Microkernel, weights: Array) -> bool:
    return kernel.needs is None or kernel.needs(Operands(weights, None, len(weights)))


def _reshaped(kernel: Microkernel) -> Microkernel:
    """Decoding takes registers. By lane it also takes the only turns, so more rows share it."""
    if kernel.stages:
        return replace(kernel, tile=(kernel.height - 1, kernel.tile[1]))
    return replace(kernel, tile=(8, 8)) if kernel.by_lane else kernel


def _integer_microkernel(unit: Unit, bits: int) -> Microkernel | None:
    """The fastest whose operands fill their lanes as they are loaded, and that is exact."""
    highest = np.full((_WORD_BITS, 1), 2**bits - 1, np.int16)
    suitable = (
        each
        for each in unit.microkernels
        if each.right in (INT8, INT16) and not each.correction and _suits(each, highest)
        if each.left.bits == each.right.bits == _WORD_BITS // each.group
    )
    return max(map(_reshaped, suitable), key=lambda each: each.per_cycle, default=None)


def _narrowest(unit: Unit, table: Array) -> Microkernel:
    """The float microkernel with the smallest weights that hold these numbers exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        exact = [
            each
            for each in unit.microkernels
            if each.left is FLOAT32 and each.right.is_float and _suits(each, table)
            if np.array_equal(table.astype(each.right.numpy).astype(table.dtype), table)
        ]
    return min(exact, key=lambda each: each.right.bits, default=unit.floats)


def _words(form: Format, codes: Array, depth: int) -> Array:
    """[columns, depth] as words. Neighbours along the depth go to one phase of each field."""
    whole = np.pad(codes, [(0, 0), (0, depth - codes.shape[1])])
    by_phase = whole.reshape(len(codes), -1, len(form.phases), form.kernel.group)
    in_order, per_byte = by_phase.swapaxes(2, 3).reshape(whole.shape), 8 // form.bits
    packed: Array = np.bitwise_or.reduce(
        [in_order[:, k::per_byte] << k * form.bits for k in range(per_byte)]
    )
    return packed.view("<u4")


def _packed(form: Format, codes: Array, scales: Array, zeros: Array) -> Tensor:
    """[blocks of columns, blocks of the depth, words]: one stream, in the order of its use."""
    width, blocks = form.kernel.block, scales.shape[1]

    def by_columns(table: Array) -> Array:
        whole = np.pad(table, [(0, -len(table) % width), (0, 0)])
        turned = whole.reshape(len(whole) // width, width, -1).swapaxes(1, 2)
        return np.ascontiguousarray(turned).reshape(len(turned), blocks, -1).view("<u4")

    tables = [_words(form, codes, blocks * form.block), scales.astype(form.scales.right.numpy)]
    tables += [zeros.astype(form.zeros.right.numpy)] if form.zeros else []
    return ir.constant(np.concatenate([by_columns(table) for table in tables], 2))


def _prepared(form: Format, a: Tensor, zero: float, row: list[ir.Expr]) -> Tensor:
    """The rounded rows, as [rows, blocks, words]."""
    rows = ir.product(a.shape[:-1])
    result = Result(FLOAT32, (rows, a.shape[-1] // form.block, form.row_step))
    params = {"form": form, "row": row, "zero": ir.const(zero)}
    inputs = {"input": Read(a, dense=1)}
    ir.Call("blocked_rows", inputs, {"output": result}, params, tasks=rows, work=a.size * 30)
    return result


def blocked_matmul(
    product: forms.BlockedMatMul, shape: Shape, unit: Unit, strict_math: bool
) -> Tensor | None:
    codes, scales, zeros = map(ir.constant_value, (product.codes, product.scales, product.zeros))
    if product.a.dtype is not FLOAT32 or codes is None or scales is None or zeros is None:
        return None
    bits = next(n for n in (2, 4, 8) if int(codes.max(initial=0)) < 2**n)
    if not codes.size or product.block % (_WORD_BITS // bits):
        return None
    may_round = product.may_round and product.block <= _LONGEST_ROUNDED and not strict_math
    kernel = (_integer_microkernel(unit, bits) if may_round else None) or unit.floats
    if kernel.left is INT8 and bits == INT8.bits:  # both operands have a sign
        codes, zeros = codes ^ np.uint8(128), zeros - 128
    zero = float(zeros.flat[0])
    whole_zeros = bool(((np.abs(zeros) < 2**bits) & (zeros == np.rint(zeros))).all())
    has_one_zero = whole_zeros and bool((zeros == zero).all())
    tables = _narrowest(unit, scales), None if has_one_zero else _narrowest(unit, zeros)
    form = Format(kernel, bits, product.block, *tables, whole_zeros)

    rows, width = ir.product(shape[:-1]), kernel.block
    a = padded_to(product.a, *shape[:-1], scales.shape[1] * form.block)
    row = list(ir.unravel(ir.variable(rows, "m"), shape[:-1]))
    inputs = {"weights": Read(_packed(form, codes, scales, zeros))}
    params: dict[str, Any] = {"few_rows": _FEW_ROWS}
    if form.rounds:
        inputs["prepared"] = Read(_prepared(form, a, zero if has_one_zero else 1.0, row))
    else:
        inputs["input"] = Read(a, dense=1)
    if form.rounds or ir.as_expr(rows).low <= _FEW_ROWS:
        likes = tile_table(unit, kernel, rows, width)[0]
        params["code_tiles"] = [like and _tile(unit, form, like) for like in likes]
    if decodes := not form.rounds and ir.as_expr(rows).high > _FEW_ROWS:
        params["tiles"] = tile_table(unit, kernel, rows, shape[-1])
    strip = max(min(ir.as_expr(rows).high, _ROWS), 1)
    strip += -strip % kernel.height
    y = Result(FLOAT32, shape)
    ir.Call(
        "blocked_matmul",
        inputs,
        {"output": y},
        {
            **params,
            "kernel": kernel,
            "form": form,
            "zero": ir.const(zero if has_one_zero else 0.0),
            "rows": rows,
            "row": row,
            "strip": strip,
            "depth_step": _STEPS,
            "ahead": _AHEAD,
        },
        tasks=ir.ceil_divide(rows, kernel.height) * ir.ceil_divide(shape[-1], width),
        work=(rows + 2) * 2 * codes.size,
        scratch=FLOAT32.itemsize * width * (strip + _STEPS if decodes else kernel.height),
        fused="output",
    )
    return y
