"""Every integer kernel against int32 arithmetic in NumPy, bit for bit."""

import numpy as np
import onnx
from quantized import Net, codes, i8, i32, integer_conv, u8
from support import generate, methods
from units import check_on, on_every_unit


def extreme(dtype, *shape):
    """Mostly the two ends of the range, where sums of pairs saturate in 16 bits."""
    ends, anything = np.iinfo(dtype), codes(dtype, *shape)
    choice = np.random.default_rng(shape).integers(0, 4, shape)
    return np.choose(choice, [ends.min, ends.max, ends.max, anything]).astype(dtype)


def around_saturation():
    """Each row has one pair, which is just too large for the weights -128 and -128, or just not."""
    rows = np.zeros((68, 34, 2), u8)
    rows[np.arange(68), np.arange(68) % 34] = [[128, 128]] * 34 + [[2, 255]] * 34
    return rows.reshape(68, 68)


def product(net, a, a_zero, w, w_zero, shape=None, constant=True):
    y = net("MatMulInteger", net.input(a, shape), w if constant else net.input(w), a_zero, w_zero)
    net.output(y, (a.astype(i32) - a_zero) @ (w.astype(i32) - w_zero))


def convolution(net, x, x_zero, w, w_zero, shape=None, pad=0, stride=1, group=1):
    rank = x.ndim - 2
    window = {"pads": [pad] * 2 * rank, "strides": [stride] * rank, "group": group}
    y = net("ConvInteger", net.input(x, shape), w, x_zero, w_zero, **window)
    net.output(y, integer_conv(x.astype(i32) - x_zero, w.astype(i32) - w_zero, pad, stride, group))


def separable(net, zero):
    """A pointwise convolution, whose low bits a depthwise one reads."""
    x, first = extreme(u8, 1, 32, 33, 37), extreme(i8, 70, 32, 1, 1)
    wide = net("Cast", net("ConvInteger", net.input(x), first, zero), to=onnx.TensorProto.UINT8)
    second = extreme(i8, 70, 1, 3, 3)
    y = net("ConvInteger", wide, second, u8(7), group=70, pads=[1] * 4)
    low_bits = integer_conv(x.astype(i32) - zero, first.astype(i32)) % 256
    net.output(y, integer_conv(low_bits - 7, second.astype(i32), 1, 1, 70))


def cases():
    net = Net()
    product(net, extreme(u8, 13, 2101), u8(0), extreme(i8, 2101, 81), i8(0), ["rows", 2101])
    product(net, extreme(i8, 6, 45), i8(-128), extreme(i8, 45, 24), i8(0))
    product(net, extreme(u8, 5, 40), u8(131), extreme(i8, 40, 7), i8(0))
    product(net, around_saturation(), u8(0), extreme(i8, 68, 33), i8(0))
    product(net, extreme(u8, 7, 64), u8(131), extreme(i8, 64, 17) // 2, i8(0))
    for pair in ([64, 64], [64, 65], [-64, -65]):  # times 255, only the first one's sum fits int16
        product(net, np.full((5, 8), 255, u8), u8(131), np.tile(i8(pair), (17, 4)).T, i8(0))
    product(net, extreme(i8, 7, 35), i8(-128), extreme(u8, 35, 17), u8(3), constant=False)
    convolution(net, extreme(u8, 1, 3, 9, 11), u8(255), extreme(i8, 17, 3, 5, 5), i8(0), None, 2, 2)
    convolution(net, extreme(i8, 1, 54, 7), i8(5), extreme(i8, 34, 27, 3), i8(-1), pad=1, group=2)
    convolution(
        net, extreme(u8, 2, 21, 5, 9), u8(0), extreme(i8, 21, 1, 3, 3), i8(0), None, 1, 1, 21
    )
    convolution(net, extreme(u8, 1, 37, 6, 7), u8(9), extreme(i8, 9, 37, 3, 3), i8(0), None, 1, 2)
    for dtype in i32, np.int64:  # whose sums wrap around
        a, b = codes(dtype, 6, 9), codes(dtype, 9, 13)
        net.output(net("MatMul", net.input(a), b), a @ b)
    separable(net, u8(0))
    separable(net, u8(128))
    large = extreme(u8, 1, 66, 41, 38)
    convolution(net, large, u8(0), extreme(i8, 80, 66, 3, 3), i8(0), [1, 66, "h", "w"], pad=1)
    return net


@on_every_unit
def test_sums_are_exact(unit, tmp_path):
    check_on(unit, cases(), tmp_path)


def test_the_cases_reach_every_integer_method():
    assert {"gemm", "depthwise", "winograd"} <= set(methods(cases().model, "x86-64-v3"))


def test_winograd_is_left_out_where_its_sums_could_overflow():
    net, w = Net(), np.full((64, 128, 3, 3), 127, i8)
    convolution(net, np.full((1, 128, 24, 24), 255, u8), u8(0), w, i8(0), pad=1)
    assert "winograd" not in methods(net.model, "x86-64-v3")
    net.check()


def test_winograd_is_exact_in_three_dimensions():
    net = Net()
    convolution(net, extreme(u8, 1, 34, 3, 18, 19), u8(7), codes(i8, 64, 34, 3, 3, 3), i8(0), pad=1)
    assert "winograd" in methods(net.model, "x86-64-v3")
    net.check()


def test_only_constant_weights_risk_saturation():
    def corrects(constant):
        net = Net()
        product(net, codes(u8, 64, 256), u8(0), extreme(i8, 256, 64), i8(0), constant=constant)
        return "ox_undo_saturation(" in generate(net.model, "x86-64-v3").sources[0].text

    assert corrects(constant=True)
    assert not corrects(constant=False)
