"""Each recipe adds a node, or a pattern that a pass looks for. The oracle drops what is invalid."""

import contextlib
import math

import numpy as np
from fuzz.builder import RUNS, Builder
from fuzz.oracle import Known, UndecidedError
from node_lists import ints

RECIPES = {}
f32 = np.float32
_FAR = 2**63 - 1


def recipe(function):
    RECIPES[function.__name__] = function
    return function


def word(g, text):
    return g.one_of(*text.split())


def fixed(*sizes):
    if not all(isinstance(n, int) and n > 0 for n in sizes):
        raise UndecidedError("the size is open")
    return sizes[0]


def some_axes(g, x):
    axes = g.random.sample(range(x.rank), g.between(1, x.rank))
    return [axis - x.rank * g.between(0, 1) for axis in axes]


def some_axis(g, kinds="fiub", exact=False):
    x = g.pick(kinds, range(1, 6), exact)
    return x, g.axis(x)


# Elementwise


@recipe
def activation(g, x=None):
    names = """Relu Relu Neg Abs Sigmoid Tanh Erf Exp Softplus Softsign LeakyRelu Elu Selu Gelu
        HardSigmoid HardSwish Mish Sin Cos Atan Identity"""
    return g(word(g, names), x or g.pick("f"))


@recipe
def arithmetic(g, x=None):
    x = x or g.pick("fi")
    operands = g.random.sample([x, g.partner(x)], 2)
    return g(word(g, "Add Add Sub Mul Mul Max Min"), *operands)


@recipe
def neutral(g):
    x = g.pick("fi")
    constant = np.full([1] * g.between(0, 3), g.one_of(0, 1, -1, 2), x.dtype)
    g(word(g, "Add Sub Mul"), *g.random.sample([x, constant], 2))


@recipe
def twins(g):
    """Two nodes that are equal, or that differ in one attribute alone."""
    x, name = g.pick("f"), word(g, "LeakyRelu Elu HardSigmoid")
    g("Sub", *(g(name, x, alpha=g.one_of(0.25, 0.5, 2.0)) for _ in range(2)))


@recipe
def division(g):
    x = g.pick("fi")
    divisor = g("Add", g("Abs", g.partner(x)), np.array(2, x.dtype))
    if g.chance(0.5):
        divisor = np.array(g.one_of(2, 3, -4, 7), x.dtype)
    if x.dtype.kind == "i" and g.chance(0.5):
        g("Mod", x, divisor, fmod=g.between(0, 1))
    else:
        g("Div", x, divisor)


@recipe
def power(g):
    x = g("Add", g("Abs", g.pick("f")), f32(0.5))
    if g.chance(0.5):
        g("Pow", x, f32(g.one_of(2, 3, 0.5, -1, 1.5, 0)))
    else:
        g(word(g, "Sqrt Log Reciprocal"), x)


@recipe
def clip(g, x=None):
    x = x or g.pick("fi")
    return g("Clip", x, *(g.one_of(None, g.array([], x.dtype)) for _ in range(2)))


@recipe
def rounding(g):
    g(word(g, "Floor Ceil Round Sign"), g.pick("f", exact=True))


@recipe
def comparison(g):
    x = g.pick("fi", exact=True)
    test = g(word(g, "Less Greater Equal LessOrEqual GreaterOrEqual"), x, g.partner(x))
    if g.chance(0.3):
        test = g(word(g, "And Or Xor"), g("Not", test), g.partner(test))
    g("Where", test, x, g.partner(x))


@recipe
def cast(g):
    x = g.pick(exact=True)
    codes = [1, 1, 6, 7, 9, 10, 11]
    if x.dtype.kind != "f":  # a float out of range has no defined result
        codes += [2, 3]
    g("Cast", x, to=g.one_of(*codes))


# Movement


@recipe
def transpose(g, x=None):
    x = x or g.pick(rank=range(2, 6))
    return g("Transpose", x, perm=g.random.sample(range(x.rank), x.rank)) if x.rank else x


@recipe
def reshape(g):
    x = g.pick(rank=range(1, 6))
    kept, sizes = g.between(0, x.rank - 1), [-1, *[g.one_of(1, 2, 3)][: g.between(0, 1)]]
    g.random.shuffle(sizes)
    if g.chance(0.3):
        g("Flatten", x, axis=g.between(-x.rank, x.rank))
    elif g.chance(0.5):
        g("Reshape", x, ints(*[0] * kept, *sizes))
    else:
        g("Reshape", x, g("Concat", g("Shape", x, end=kept), ints(*sizes), axis=0))


@recipe
def unit_axes(g):
    x = g.pick(rank=range(5))
    if 1 in x.shape and g.chance(0.5):
        g("Squeeze", x, ints(x.shape.index(1)))
    else:
        g("Unsqueeze", x, ints(g.between(-x.rank - 1, x.rank)))


@recipe
def slicing(g):
    x = g.pick(rank=range(1, 6))
    axes = some_axes(g, x)[:2]
    steps = [g.one_of(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [g.one_of(0, 0, 1, -2, 2) if s > 0 else g.one_of(-1, _FAR, 2) for s in steps]
    ends = [g.one_of(_FAR, _FAR, -1, 3, 5) if s > 0 else g.one_of(-_FAR, 0) for s in steps]
    first = g.fresh([len(axes)], np.int64, low=-1, high=1) if g.chance(0.15) else ints(*starts)
    g("Slice", x, first, ints(*ends), ints(*axes), ints(*steps))


@recipe
def concat(g):
    x, axis = some_axis(g)
    shape = list(x.shape)
    shape[axis] = g.one_of(0, g.size(), g.size(), g.size())
    twins = [v for v in g.pool if (v.dtype, v.shape) == (x.dtype, x.shape)]
    parts = [x, g.one_of(*twins), g.fresh(shape, x.dtype, constant=0.4)]
    g("Concat", *g.random.sample(parts, g.between(2, 3)), axis=axis)


@recipe
def split(g):
    x, axis = some_axis(g)
    count = g.between(2, 3)
    if min(np.atleast_1d(x.shape[axis])) >= 2 * count:
        g("Split", x, axis=axis, num_outputs=count, results=count)


@recipe
def pad(g):
    x = g.pick("fi", range(1, 5))
    mode, axes = word(g, "constant constant edge reflect wrap"), some_axes(g, x)
    if mode == "constant" or all(min(np.atleast_1d(x.shape[axis])) > 2 for axis in axes):
        amounts = ints(*(g.between(0, 2) for _ in 2 * axes))
        g("Pad", x, amounts, g.one_of(None, g.array([], x.dtype)), ints(*axes), mode=mode)


@recipe
def repeat(g):
    x = g.pick(rank=range(1, 5))
    if g.chance(0.5):
        g("Tile", x, ints(*(g.between(1, 2) for _ in x.shape)))
    else:
        g("Expand", x, g("Shape", g.partner(x)))


def indices_into(g, size, shape):
    least = fixed(int(min(np.atleast_1d(size))))
    return g.fresh(shape, np.int64, constant=0.5, low=-least, high=least - 1)


@recipe
def gather(g):
    x, axis = some_axis(g)
    if g.chance(0.6):
        shape = [g.size() for _ in range(g.between(0, 2))]
        g("Gather", x, indices_into(g, x.shape[axis], shape), axis=axis)
    else:
        g("GatherElements", x, indices_into(g, x.shape[axis], x.shape), axis=axis)


@recipe
def scatter(g):
    x, axis = some_axis(g, "fi")
    reduction = word(g, "add max min")  # which make repeated indices well defined
    if g.chance(0.5):
        where, updates = indices_into(g, x.shape[axis], x.shape), g.fresh(x.shape, x.dtype)
        g("ScatterElements", x, where, updates, axis=axis, reduction=reduction)
    else:
        count, updates = (2, reduction) if g.chance(0.5) else (1, "none")
        rows = g.fresh([count, *x.shape[1:]], x.dtype)
        g("ScatterND", x, indices_into(g, x.shape[0], [count, 1]), rows, reduction=updates)


@recipe
def triangle(g):
    g("Trilu", g.pick("f", range(2, 5)), np.int64(g.between(-2, 2)), upper=g.between(0, 1))


@recipe
def from_sizes(g):
    x, axis = some_axis(g)
    size = g("Gather", g("Shape", x), np.int64(axis))
    size = g(word(g, "Add Mul Div Sub Min"), size, np.int64(g.between(1, 3)))
    g("Range", np.int64(g.between(0, 2)), size, np.int64(g.between(1, 2)))


@recipe
def data_dependent(g):
    x, axis = some_axis(g, "f", exact=True)
    if g.chance(0.5):
        g("Compress", x, g.fresh([x.shape[axis]], bool), axis=axis)
    else:
        g("GatherND", x, g("Transpose", g("NonZero", g("Greater", x, f32(0.5)))))


# Reductions


@recipe
def reduction(g):
    x = g.pick("fi", range(1, 6))
    names = "Sum Sum Max Min L1 SumSquare" + " Mean L2 LogSumExp" * (x.dtype.kind == "f")
    axes = ints(*some_axes(g, x)) if g.chance(0.9) else None
    g("Reduce" + word(g, names), x, axes, keepdims=g.between(0, 1))


@recipe
def ranking(g):
    x, axis = some_axis(g, "fi", exact=True)
    flags = [g.between(0, 1) for _ in range(2)]
    fixed(int(min(np.atleast_1d(x.shape[axis]))))
    if g.chance(0.5):
        g(word(g, "ArgMax ArgMin"), x, axis=axis, keepdims=flags[0], select_last_index=flags[1])
    else:
        g("TopK", x, ints(g.between(1, 3)), axis=axis, largest=flags[0], results=2)


@recipe
def cumulative(g):
    x, axis = some_axis(g, "fi")
    g("CumSum", x, np.int64(axis), exclusive=g.between(0, 1), reverse=g.between(0, 1))


@recipe
def softmax(g):
    x, axis = some_axis(g, "f")
    g(word(g, "Softmax Softmax LogSoftmax"), x, axis=g.one_of(axis, -1))


@recipe
def norm(g):
    x = g("Add", x := g.pick("f", range(2, 5)), g.fresh(x.shape[-1:], constant=0.5))
    scale, bias = (g.fresh(x.shape[-1:], constant=0.8) for _ in range(2))
    epsilon = g.one_of(0.01, 0.5)
    if g.chance(0.3):
        return g("LayerNormalization", x, scale, bias, epsilon=epsilon)
    first, second = (ints(g.one_of(-1, -1, -1, -1, -1, -2)) for _ in range(2))
    if g.chance(0.7):
        x = g("Sub", x, g("ReduceMean", x, first))
    square = g("Pow", x, f32(2)) if g.chance(0.5) else g("Mul", x, x)
    root = g("Sqrt", g("Add", g("ReduceMean", square, second), f32(epsilon)))
    unit = g("Div", x, root) if g.chance(0.5) else g("Mul", g("Reciprocal", root), x)
    return g("Add", g("Mul", unit, scale), bias)


@recipe
def gelu(g):
    x = g.pick("f")
    root, one, half = (f32(n if g.chance(0.9) else 1.25 * n) for n in (math.sqrt(2), 1, 0.5))
    gate = g("Add", g("Erf", g("Div", x, root)), one)
    a, b, c = g.random.sample([x, gate, half], 3)
    g("Mul", g("Mul", a, b), c)


# Products and convolutions


def width(g):
    return g.one_of(1, 2, 3, 7, 8, 15, 16, 17, 24, 33, 48, 65, 130)


def epilogue(g, y):
    for _ in range(g.between(0, 2)):
        y = g.one_of(activation, arithmetic, arithmetic, clip, transpose)(g, y)


def rows(g):
    batch = [g.size() for _ in range(g.between(0, 2))]
    return g.pick("f", range(1, 5), shape=[*batch, g.one_of(g.size(), width(g)), width(g)])


@recipe
def matmul(g):
    a = rows(g)
    batch = [g.one_of(1, n) for n in a.shape[:-2]] if g.chance(0.3) else []
    shape = [*batch, a.shape[-1], g.one_of(g.size(), width(g), width(g))]
    b = g.fresh(shape if g.chance(0.9) else a.shape[-1:], a.dtype, constant=0.6)
    if a.rank > 1 and g.chance(0.15):
        b = g("Transpose", a, perm=[*range(a.rank - 2), a.rank - 1, a.rank - 2])
    epilogue(g, g("MatMul", a, b))


@recipe
def gemm(g):
    a = g.pick("f", [2], shape=[g.one_of(g.size(), width(g)), width(g)])
    flip_a, flip_b, columns = g.between(0, 1), g.between(0, 1), width(g)
    b = g.fresh([a.shape[1 - flip_a], columns][:: 1 - 2 * flip_b], constant=0.7)
    c = g.fresh(g.one_of([], [columns], [a.shape[flip_a], 1]), constant=0.7)
    factors = {"alpha": g.one_of(1.0, 0.5), "beta": g.one_of(1.0, -2.0, 0.0)}
    epilogue(g, g("Gemm", a, b, g.one_of(c, c, None), transA=flip_a, transB=flip_b, **factors))


@recipe
def attention(g):
    batch, heads, depth = g.size(), g.between(1, 3), g.one_of(4, 8, 20)
    queries, keys = g.one_of(g.size(), 35), g.one_of(g.size(), 9, 100)
    q, k, v = (g.fresh([batch, n, heads, depth]) for n in (queries, keys, keys))
    q, v = (g("Transpose", each, perm=[0, 2, 1, 3]) for each in (q, v))
    scores = g("MatMul", q, g("Transpose", k, perm=[0, 2, 3, 1]))
    scores = g(word(g, "Mul Div"), scores, f32(g.one_of(0.5, 2, 0.3)))
    if g.chance(0.6):
        scores = g("Add", scores, g.partner(scores))
    elif g.chance(0.5):
        scores = g("Where", g.partner(scores, bool), scores, f32(-30))
    epilogue(g, g("MatMul", g("Softmax", scores, axis=g.one_of(-1, -1, -1, 2)), v))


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


# Quantised chains. Scales that are powers of two keep every step exact, ties included.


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


# Control flow


def grow(g, names):
    for name in names:
        with contextlib.suppress(UndecidedError):
            RECIPES[name](g)


def body_result(body, like, same_shape=False):
    """Fills a subgraph, and gives a result of its own with the type and rank of `like`."""
    depth = 2 if body.parent.parent else 1
    light = "activation arithmetic arithmetic neutral slicing concat transpose reduction scatter"
    names = light + " comparison matmul data_dependent softmax" + " branch loop" * (depth < 2)
    body.pool.append(like)
    grow(body, [word(body, names) for _ in range(body.between(1, 3))])
    alike = [v for v in body.results if (v.dtype, v.rank) == (like.dtype, like.rank)]
    alike = [v for v in alike if v.shape == like.shape or not same_shape]
    return alike[-1] if alike else body("Identity", like)


@recipe
def branch(g):
    x, arms = g.pick("fi"), {}
    for name in ("then_branch", "else_branch"):
        arm = g.child()
        arms[name] = arm.graph([body_result(arm, x)])
    condition = g.fresh([], bool, constant=0.2)
    if g.chance(0.3):
        condition = g("Greater", g("Size", x), np.int64(g.between(0, 30)))
    g("If", condition, **arms)


@recipe
def loop(g):
    first, body = [g.pick("fi", range(1, 4)) for _ in range(g.between(1, 2))], g.child()
    trip = body.parameter([Known(np.array(0, np.int64))] * RUNS)
    body.parameter([Known(np.array(True))] * RUNS)
    state = [body.parameter(x.runs) for x in first]
    # A state that keeps its shape is valid on every trip. The history grows.
    following = [body_result(body, x, same_shape=True) for x in state]
    if len({(x.dtype, *x.shape) for x in first}) == 1:
        following.reverse()
    history = g.fresh([g.between(0, 2), *first[0].shape], first[0].dtype, constant=0.5)
    row = body("Unsqueeze", following[0], ints(0))
    following.append(body("Concat", body.parameter(history.runs), row, axis=0))
    going = body("Less", trip, np.int64(g.between(1, 4)))
    slices = [body("Identity", following[0])][: g.between(0, 1)]
    limit = g.fresh([], np.int64, constant=0.4, low=len(slices), high=4)
    graph = body.graph([going, *following, *slices])
    g("Loop", limit, np.array(True), *first, history, body=graph, results=len(graph.output) - 1)


@recipe
def scan(g):
    x, body = g.pick("f", range(1, 4)), g.child()
    start = g.fresh(x.shape[1:], x.dtype, constant=0.5)
    state, row = body.parameter(start.runs), body.parameter(start.runs)
    following = body_result(body, body(word(g, "Add Max Sub"), state, row), same_shape=True)
    graph = body.graph([following, body("Neg", following)])
    g("Scan", start, x, body=graph, num_scan_inputs=1, results=2)


def make_case(steps, seed=0, empty=False):
    """A step is a recipe's name and a seed. With `empty`, some open size is 0 in the last run."""
    g = Builder([(2, 1, 0 if empty else 3), (5, 18, 1), (3, 4, 0 if empty else 2), (6, 9, 13)])
    for name, step_seed in steps:
        g.random.seed(f"{seed} {name} {step_seed}")
        grow(g, [name])
    g.random.seed(seed)
    return g.case()
