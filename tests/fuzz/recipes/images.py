"""Recipes for convolution, pooling and resizing."""

import math

import numpy as np
from fuzz.recipes.common import f32, fixed, recipe, word
from fuzz.recipes.elementwise import activation, arithmetic, clip
from fuzz.recipes.products import epilogue
from node_lists import ints


def image_shape(g):
    spatial = [g.one_of(g.open_sizes[-1], 4, 7, 10, 19) for _ in range(g.one_of(1, 2, 2, 2, 2))]
    return [g.one_of(1, 1, 2, g.open_sizes[0]), g.one_of(1, 3, 4, 8, 16, 18, 26, 32), *spatial]


def image(g):
    return g.pick("f", [3, 4], shape=image_shape(g))


def window(g, x, dilated=True, auto_pad=True):
    """Attributes of a window that fits into `x`."""
    least = [fixed(int(min(np.atleast_1d(n)))) for n in x.shape[2:]]
    square, stride = g.one_of(1, 2, 3, 3, 3, 5), g.one_of(1, 1, 2, 3)
    kernel = [min(n, square if g.chance(0.8) else g.between(1, 4)) for n in least]
    settings = {"kernel_shape": kernel, "strides": [g.one_of(stride, stride, 1) for _ in kernel]}
    if auto_pad and min(kernel) >= stride and g.chance(0.2):
        return settings | {"auto_pad": word(g, "SAME_UPPER SAME_LOWER VALID")}
    if dilated and g.chance(0.2):
        settings["dilations"] = [2 if 2 * k - 1 <= n else 1 for k, n in zip(kernel, least)]
    return settings | {"pads": [g.one_of(k // 2, k // 2, 0, k - 1) for k in 2 * kernel]}


def filters(g, x):
    """The shape of a convolution's weights, and its attributes."""
    channels, settings = fixed(x.shape[1]), window(g, x)
    groups = g.one_of(1, 1, 1, channels, channels, math.gcd(channels, 2))
    count = groups * (g.one_of(1, 1, 2) if groups > 2 else g.one_of(1, 4, 8, 17, 32))
    return [count, channels // groups, *settings["kernel_shape"]], settings | {"group": groups}


@recipe
def conv(g):
    x = image(g)
    if g.chance(0.2):
        ends = [[g.one_of(0, 0, 0, 1), 0, *(g.between(0, 2) for _ in x.shape[2:])] for _ in "ab"]
        x = g("Pad", x, ints(*ends[0], *ends[1]), f32(g.one_of(0, 0, 1)))
    shape, settings = filters(g, x)
    bias = g.one_of(None, g.fresh(shape[:1], constant=0.9))
    y = g("Conv", x, g.fresh(shape, constant=0.9, low=-4, high=4), bias, **settings)
    if g.chance(0.3):
        variance = g.array(shape[:1], low=1)
        y = g("BatchNormalization", y, *(g.array(shape[:1]) for _ in range(3)), variance)
    elif g.chance(0.4):
        y = g(word(g, "Mul Add Sub"), y, g.array([shape[0]] + [1] * (x.rank - 2)))
    if g.chance(0.2):
        y = g("Conv", y, g.array([g.one_of(2, 8), shape[0]] + [1] * (x.rank - 2)))
    epilogue(g, y)


def large_image_shape(g):
    """Enough work for Winograd's method, and for several threads."""
    return [g.between(1, 2), g.one_of(32, 40, 49), g.between(17, 26), g.between(17, 26)]


@recipe
def large_conv(g):
    x = g.fresh(large_image_shape(g))
    weights = g.array([g.one_of(48, 56, 67), x.shape[1], 3, 3], low=-2, high=2)
    epilogue(g, g("Conv", x, weights, pads=[g.one_of(1, 1, 0, 2) for _ in range(4)]))


@recipe
def separable_conv(g):
    x = g.fresh([1, g.one_of(3, 16, 25), g.between(38, 42), g.between(38, 50)])
    count = g.one_of(48, 56, 67)
    y = g("Conv", x, g.array([count, x.shape[1], 1, 1], low=-2, high=2))
    y = g.one_of(activation, arithmetic, clip)(g, y)
    g("Conv", y, g.array([count, 1, 3, 3]), group=count, pads=[g.between(0, 2) for _ in range(4)])


@recipe
def conv_transpose(g):
    x = g.fresh([g.size(), g.one_of(1, 3, 8), *[g.between(3, 5)] * g.between(1, 2)])
    settings = window(g, x, auto_pad=False)
    weights = g.fresh([x.shape[1], g.between(1, 5), *settings["kernel_shape"]], constant=0.8)
    epilogue(g, g("ConvTranspose", x, weights, **settings))


def pooled(g, x):
    if max(known.array.size for known in x.runs) > 3000 or g.chance(0.2):  # the oracle is slow
        return g(word(g, "GlobalAveragePool GlobalMaxPool"), x)
    settings = window(g, x, dilated=False, auto_pad=False) | {"ceil_mode": g.between(0, 1)}
    if g.chance(0.5):
        return g("MaxPool", x, **settings)
    return g("AveragePool", x, count_include_pad=g.between(0, 1), **settings)


@recipe
def pool(g):
    pooled(g, image(g))


@recipe
def resize(g):
    x = g.fresh([g.size(), g.between(1, 3), g.one_of(3, g.open_sizes[-1]), g.between(2, 4)])
    scales = np.array([1, 1, g.one_of(1, 2, 4), g.one_of(1, 2)], f32)
    corners = word(g, "half_pixel asymmetric")
    mode = word(g, "nearest linear")
    epilogue(g, g("Resize", x, None, scales, mode=mode, coordinate_transformation_mode=corners))
