"""Every float kernel against onnxruntime, on sizes that leave remainders."""

import ml_dtypes
import numpy as np
import pytest
from quantized import Net, codes, scales, u8
from support import assert_same, build, check, generate, methods, normal
from units import check_on, on_float_units


def weights(*shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def convolution(net, shape, filters, kernel, declared=None, group=1, **window):
    x, w = net.input(normal(*shape), declared), weights(filters, shape[1] // group, *kernel)
    net.output(net("Relu", net("Conv", x, w, normal(filters), group=group, **window)))


def separable(net, shape, filters, declared=None, stride=1):
    x = net.input(normal(*shape), declared)
    wide = net("HardSwish", net("Conv", x, weights(filters, shape[1], 1, 1), normal(filters)))
    window = {"group": filters, "pads": [1, 2, 0, 1], "strides": [stride] * 2}
    net.output(net("Conv", wide, weights(filters, 1, 3, 3), **window))


def blocked(net, rows, name, bits, zeros):
    a, b = net.input(normal(rows, 300), [name, 300]), codes(u8, 70, 10, 4 * bits)
    sizes = {"K": 300, "N": 70, "bits": bits, "block_size": 32}
    net.output(net("com.microsoft.MatMulNBits", a, b, scales(700) / 2**bits, *zeros, **sizes))


def attention(net, queries, keys, size, is_filled=False):
    """Both heads have the same keys and values."""
    q = net.input(normal(1, 2, queries, size) / 4)
    k, v = (net.input(normal(1, 1, keys, size, seed=n)) for n in (1, 2))
    mask = np.where(normal(queries, keys) > 1, -np.inf, 0).astype(np.float32)
    mask[:, 70:] = -np.inf
    scores = net("MatMul", q, net("Transpose", k, perm=[0, 1, 3, 2]))
    if is_filled:
        masked = net("Where", net.input(mask == 0), net("Tanh", scores), np.float32(-9))
    else:
        masked = net("Add", scores, net.input(mask))
    net.output(net("MatMul", net("Softmax", masked), v))


def narrow_weights(net, dtype):
    """Every finite number of a 16-bit type, each read out by a row of the identity."""
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    w = np.where(np.isfinite(wide), every, dtype(0)).reshape(8, -1)
    y = net("MatMul", net.input(np.eye(8, dtype=np.float32)), net("Cast", w, to=1))
    net.output(y, w.astype(np.float32))


def cases():
    net = Net()
    net.output(net("MatMul", net.input(normal(13, 1001), ["m", 1001]), weights(81, 1001).T))
    net.output(net("MatMul", net.input(normal(2, 7, 9)), net.input(normal(2, 9, 17))))
    convolution(net, (1, 3, 9, 11), 17, (5, 5), strides=[2, 2], pads=[2, 1, 0, 2])
    convolution(net, (1, 50, 23), 34, (3,), group=2, dilations=[2], pads=[1, 4])
    convolution(net, (2, 70, 9, 13), 70, (3, 3), group=70, strides=[2, 2], pads=[1] * 4)
    convolution(net, (1, 35, 41, 38), 81, (3, 3), [1, 35, "h", "w"], pads=[1, 0, 1, 1])
    convolution(net, (2, 9, 7, 21), 1, (3, 7), dilations=[1, 2], pads=[1, 5, 0, 6])  # few filters
    convolution(net, (1, 20, 3, 61), 20, (3, 3), group=20, pads=[1] * 4)
    convolution(net, (1, 24, 2, 3, 9), 24, (2, 1, 3), group=6, pads=[1, 0, 1] * 2)
    convolution(net, (1, 1, 5, 150), 2, (2, 5), strides=[1, 2], pads=[1, 2, 0, 1])  # planar
    net.output(net("MatMul", net.input(normal(9, 301)), weights(2, 301).T))  # dot products
    a, b = (normal(*shape).astype(np.float64) / 3 for shape in ((7, 19), (19, 37)))
    error = net("Sub", net("MatMul", net.input(a), b), a @ b)  # magnified, to show a float32 sum
    net.output(net("Mul", error, np.float64(1e8)), np.zeros((7, 37)))
    separable(net, (2, 11, 35, 45), 71, stride=2)
    convolution(net, (2, 80, 5, 21), 80, (5, 5), group=80, dilations=[2, 1], pads=[4, 2, 5, 7])
    narrow_weights(net, np.float16)
    narrow_weights(net, ml_dtypes.bfloat16)
    for rows in (2, 8):
        blocked(net, rows, f"rows{rows}", 4, [codes(u8, 350)])
    attention(net, 2, 131, 80, is_filled=True)
    attention(net, 33, 101, 21)
    net.output(net("Softmax", net.input(normal(3, 9001) * 9)))
    net.output(net("LogSoftmax", net.input(normal(3, 77) * 9)))
    net.output(net("Softmax", net.input(normal(70, 3) * 9)))
    net.output(net("LayerNormalization", net.input(normal(5, 77) + 9), normal(77)))
    image = net.input(normal(1, 2, 19, 37))
    net.output(net("MaxPool", image, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]))
    net.output(net("AveragePool", image, kernel_shape=[7, 7], pads=[3, 2, 1, 3]))
    net.output(net("Transpose", net.input(codes(u8, 37, 51))))
    return net


@on_float_units
def test_results_match_onnxruntime(unit, tmp_path):
    check_on(unit, cases(), tmp_path)


def test_the_cases_reach_every_float_method():
    tuned = {"gemm", "depthwise", "winograd", "blocked_matmul", "attention", "softmax", "normalize"}
    assert {*tuned, "planar"} <= set(methods(cases().model, "x86-64-v3"))
    assert "winograd" not in methods(cases().model, "x86-64-v3", strict_math=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_weights_stay_narrow(dtype):
    net, w = Net(), normal(256, 256).astype(dtype)
    net.output(net("MatMul", net.input(normal(3, 256).astype(dtype)), w))
    assert generate(net.model).weights.size < 1.1 * w.nbytes


def open_cases():
    net = Net()
    net.output(net("MatMul", net.input(normal(1, 70), ["n", 70]), weights(19, 70).T))
    convolution(net, (1, 32, 1, 1), 32, (3, 3), ["n", 32, "h", "w"], pads=[1] * 4)
    convolution(net, (1, 19, 1, 1), 19, (5, 5), ["n", 19, "h", "w"], 19, pads=[2] * 4)
    convolution(net, (1, 32, 1, 1), 32, (3, 3), ["n", 32, "h", "w"], 32, pads=[1] * 4)
    separable(net, (1, 5, 1, 1), 150, ["n", 5, 33, "w"])
    blocked(net, 1, "n", 2, [])
    blocked(net, 1, "n", 8, [normal(700) + 100])
    return net.model


@pytest.fixture(scope="module")
def tuned_and_plain():
    return build(open_cases(), threads=2), build(open_cases(), tuned=False)


@pytest.mark.parametrize("n, h, w", [(0, 3, 3), (1, 1, 1), (3, 2, 67), (5, 35, 5), (199, 1, 2)])
def test_open_sizes_match_the_plain_form(tuned_and_plain, n, h, w):
    tuned, plain = tuned_and_plain
    images = normal(n, 32, h, w), normal(n, 19, h, w), normal(n, 32, h, w), normal(n, 5, 33, w)
    inputs = normal(n, 70), *images, *[normal(n, 300)] * 2
    assert_same(list(tuned(*inputs)), list(plain(*inputs)), atol=1e-4)


def test_products_and_convolutions_with_one_result():
    net = Net()
    for rows in (1, 3):
        net.output(net("MatMul", net.input(normal(rows, 128)), weights(1, 128).T))
        convolution(net, (1, 128, rows), 1, (1,))
    check(net.model, net.feeds)
