"""Quantised chains. Scales that are powers of two keep every step exact, ties included."""

import numpy as np
from fuzz.recipes.common import f32, fixed, recipe, word
from fuzz.recipes.elementwise import clip
from fuzz.recipes.images import filters, image_shape, large_image_shape, pooled
from fuzz.recipes.movement import transpose
from fuzz.recipes.products import width


def grid(g, dtype=None, shape=()):
    scale = np.asarray(0.5 ** g.array(shape, np.int64, low=3, high=4), f32)
    dtype = dtype or g.one_of(np.uint8, np.int8)
    return scale, g.array(shape, dtype) if g.chance(0.6) else np.zeros(shape, dtype)


def dequantized(g, shape, constant=0.0, axis=None):
    dtype = g.one_of(np.uint8, np.int8)
    codes = g.fresh(shape, dtype, constant)
    if axis is None or g.chance(0.5):
        return g("DequantizeLinear", codes, *grid(g, dtype))
    return g("DequantizeLinear", codes, *grid(g, dtype, [fixed(shape[axis])]), axis=axis)


def requantized(g, y, coarser=1):
    scale, zero = grid(g)
    if g.chance(0.3):
        y = g("Relu", y) if g.chance(0.6) else clip(g, y)
    scale = scale * f32(coarser)
    return g("DequantizeLinear", g("QuantizeLinear", y, scale, zero), scale, zero)


@recipe
def quantize(g):
    requantized(g, g.pick("f", exact=True))


@recipe
def quantized_chain(g):
    x = dequantized(g, [g.size() for _ in range(g.between(2, 4))], axis=g.one_of(None, -1, 0))
    for _ in range(g.between(1, 3)):
        if g.chance(0.3):
            x = transpose(g, x)
        elif g.chance(0.3):
            other = dequantized(g, x.shape)
            x = g("Concat", x, other, axis=g.axis(x)) if g.chance(0.5) else g("Add", x, other)
        else:
            constant = g.array([n if isinstance(n, int) and g.chance(0.3) else 1 for n in x.shape])
            x = g(word(g, "Mul Add Sub"), *g.random.sample([x, constant], 2))
    requantized(g, x)


@recipe
def quantized_matmul(g):
    depth = g.one_of(1, 3, 8, 17, 34)
    a = dequantized(g, [g.size(), g.one_of(g.size(), width(g)), depth][g.between(0, 1) :])
    b = dequantized(g, [depth, width(g)], constant=0.8, axis=g.one_of(1, 1, 0))
    y = g("MatMul", a if g.chance(0.8) else g.fresh(a.shape), b)
    requantized(g, g("Add", y, g.array(y.shape[-1:])) if g.chance(0.5) else y, coarser=32)


@recipe
def quantized_conv(g):
    x = dequantized(g, image_shape(g))
    shape, settings = filters(g, x)
    bias = g("DequantizeLinear", g.array(shape[:1], np.int32), f32(g.one_of(1 / 16, 1 / 4)))
    weights = dequantized(g, shape, constant=0.9, axis=0)
    y = requantized(g, g("Conv", x, weights, g.one_of(None, bias), **settings), coarser=64)
    if g.chance(0.4):
        requantized(g, pooled(g, y), coarser=64)


@recipe
def integer_product(g):
    left, right = g.one_of((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))
    zeros = [g.one_of(np.zeros([], dtype), g.array([], dtype)) for dtype in (left, right)]
    if g.chance(0.5):
        a = g.fresh([g.size(), width(g), width(g)], left)
        g("MatMulInteger", a, g.fresh([a.shape[-1], width(g)], right, constant=0.6), *zeros)
    elif g.chance(0.7):
        x = g.fresh(image_shape(g), left)
        shape, settings = filters(g, x)
        g("ConvInteger", x, g.fresh(shape, right, constant=0.8), *zeros, **settings)
    else:
        x = g.fresh(large_image_shape(g), left)
        g("ConvInteger", x, g.array([64, x.shape[1], 3, 3], right), *zeros, pads=[1] * 4)
