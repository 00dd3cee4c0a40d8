"""Products with weights in blocks of codes, against NumPy in double precision."""

import ml_dtypes
import numpy as np
import pytest
from quantized import Net, codes, scales, u8
from support import assert_same, build, generate, normal
from units import check_on, on_every_unit

DEPTH, COLUMNS = 150, 70


def in_blocks(x, block):
    return np.pad(x, [(0, 0), (0, -DEPTH % block)]).reshape(len(x), -(-DEPTH // block), block)


def rounded(x, block):
    blocks = in_blocks(x, block)
    scale = np.abs(blocks).max(-1, keepdims=True) / 127
    steps = np.rint(blocks * (1 / np.where(scale > 0, scale, 1)))
    return (steps * scale).reshape(len(x), blocks.shape[1] * block)[:, :DEPTH]


def layer(net, x, bits, block, zeros=None, narrow=np.float32, level=4):
    """Adds a MatMulNBits, and gives its weight."""
    blocks = -(-DEPTH // block)
    packed = codes(u8, COLUMNS, blocks, block * bits // 8)
    factors = (scales(COLUMNS, blocks) / 2**bits).astype(narrow).astype(np.float32)
    sizes = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block, "accuracy_level": level}
    y = net("com.microsoft.MatMulNBits", x, packed, factors, zeros, **sizes)
    unpacked = (packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(
        COLUMNS, -1, block
    )
    centred = unpacked - (2 ** (bits - 1) if zeros is None else zeros[..., None].astype(float))
    return y, (centred * factors[..., None]).reshape(COLUMNS, -1)[:, :DEPTH].T


@on_every_unit
def test_every_width_of_code_is_exact(unit, tmp_path):
    """These activations are their own codes, so a unit that does not round them agrees too."""
    net, whole = Net(), np.rint(normal(COLUMNS, 10) + 2)
    for rows, bits, block, zeros, narrow in [
        (11, 4, 32, None, ml_dtypes.bfloat16),
        (1, 8, 64, None, np.float16),
        (1, 2, 16, whole, np.float32),
        (1, 8, 128, normal(COLUMNS, 2) + 100, np.float32),
    ]:
        x = np.clip(np.rint(normal(rows, DEPTH) * 90), -127, 127)
        x[:, ::16] = 127
        y, w = layer(net, net.input(x), bits, block, zeros, narrow)
        net.output(y, (x @ w).astype(np.float32))
    check_on(unit, net, tmp_path, rtol=1e-5)


@pytest.fixture(scope="module")
def both_levels():
    net = Net()
    x = net.input(normal(1, DEPTH), ["rows", DEPTH])
    for level in (4, 0):
        y, w = layer(net, x, 4, 32, level=level)
        net.output(y)
    return net.model, build(net.model, threads=3), w


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 5, 8, 16, 17, 203])
def test_only_level_4_rounds_the_activations(both_levels, rows):
    _, model, w = both_levels
    x = normal(rows, DEPTH) * np.float32(1.03) ** np.arange(DEPTH, dtype=np.float32)
    x[:, 32:64] = 0
    wanted = [(each @ w).astype(np.float32) for each in (rounded(x, 32), x)]
    assert_same(list(model(x)), wanted, atol=2e-5)


def test_a_number_that_has_no_code_spoils_its_own_row(both_levels):
    x = normal(4, DEPTH)
    x[0, 3], x[1, 149], x[2] = np.nan, -np.inf, 1e-42
    y = both_levels[1](x)[0]
    assert np.isnan(y[0]).all() and not np.isfinite(y[1]).any()
    assert np.abs(y[2]).max() < 1e-38 and np.isfinite(y[3]).all()


def test_strict_math_keeps_the_activations(both_levels):
    model, _, w = both_levels
    x = normal(3, DEPTH)
    assert_same(build(model, strict_math=True)(x)[0], (x @ w).astype(np.float32), atol=1e-6)


@on_every_unit
def test_a_zero_weight_adds_nothing_however_large_its_activation(unit, tmp_path):
    net, x = Net(), normal(9, 64)
    x[:, 3], x[1, 4] = 1e9, np.inf
    for bits, rows, zeros in [
        (8, 1, np.full((5, 2), 128)),
        (4, 9, codes(u8, 5, 2) % 16),
        (2, 2, np.array([[1, 0.3]] * 5)),
    ]:
        weight = codes(u8, 5, 64) >> 8 - bits
        weight[:, 3], weight[:, 4] = zeros[:, 0], 0
        packed = (weight.reshape(5, 2, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype(u8)
        operands = net.input(x[:rows]), packed, scales(5, 2), zeros.astype(np.float32)
        y = net("com.microsoft.MatMulNBits", *operands, K=64, N=5, bits=bits, block_size=32)
        w = (weight.astype(float) - zeros.repeat(32, 1)) * scales(5, 2).repeat(32, 1)
        with np.errstate(invalid="ignore"):
            net.output(y, (x[:rows] @ w.T).astype(np.float32))
    check_on(unit, net, tmp_path, rtol=1e-5, atol=1e-5)


def test_a_block_too_long_for_integer_sums_stays_in_float():
    net, x = Net(), normal(1, DEPTH)
    y, w = layer(net, net.input(x), 8, 1024)
    net.output(y, (x @ w).astype(np.float32))
    net.check()


def test_scales_that_fit_16_bits_take_no_more():
    def size(narrow):
        net = Net()
        net.output(layer(net, net.input(normal(1, DEPTH)), 4, 32, narrow=narrow)[0])
        return generate(net.model).weights.size

    assert size(np.float16) == size(ml_dtypes.bfloat16) < 0.92 * size(np.float32)
