"""The Cortex-M kernels under qemu: integers bit for bit, on odd sizes and channel counts."""

import numpy as np
import onnx
import pytest
from firmware import board, check_on_board, on_cores
from quantized import Net, codes, i8, i32, u8
from support import build, methods, normal, reference_oracle, runtime_oracle


def extreme(dtype, *shape):
    ends, choice = np.iinfo(dtype), np.random.default_rng(shape).integers(0, 4, shape)
    return np.choose(choice, [ends.min, ends.max, *[codes(dtype, *shape)] * 2]).astype(dtype)


def product(net, a, a_zero, w, w_zero=None, declared=None, constant=True):
    w_zero = i8(0) if w_zero is None else w_zero
    y = net(
        "MatMulInteger", net.input(a, declared), w if constant else net.input(w), a_zero, w_zero
    )
    net.output(y, (a.astype(i32) - a_zero) @ (w.astype(i32) - w_zero))


def convolution(net, x, x_zero, w, w_zero=None, declared=None, **window):
    """The oracle is a convolution of floats, in which these sums are exact."""
    w_zero = i8(0) if w_zero is None else w_zero
    plain, spread = Net(), np.reshape(w_zero, [-1] + [1] * (w.ndim - 1))
    centred = plain.input(x.astype(float) - x_zero), w.astype(float) - spread
    plain.output(plain("Conv", *centred, **window))
    y = net("ConvInteger", net.input(x, declared), w, x_zero, w_zero, **window)
    net.output(y, reference_oracle(plain.model, plain.feeds)[0].astype(i32))


def sums():
    net, same = Net(), {"pads": [1] * 4}
    product(net, extreme(i8, 1, 1), i8(3), extreme(i8, 1, 1))
    product(net, extreme(i8, 48), i8(-128), extreme(i8, 48, 7))
    product(net, extreme(i8, 5, 531), i8(127), extreme(i8, 531, 9), declared=["rows", 531])
    product(net, extreme(u8, 2, 3, 16), u8(131), extreme(u8, 16, 4), codes(u8, 4))
    product(net, extreme(i8, 3, 35), i8(-7), extreme(i8, 35, 5), constant=False)
    x, w = extreme(i8, 2, 3, 9, 11), extreme(i8, 17, 3, 5, 3)
    convolution(net, x, i8(-128), w, pads=[2, 0, 1, 3], strides=[2, 3])
    convolution(net, extreme(u8, 1, 1, 7, 5), u8(255), extreme(i8, 3, 1, 4, 2), **same)
    convolution(net, extreme(i8, 1, 32, 3, 5), i8(1), extreme(i8, 5, 32, 1, 1), strides=[1, 2])
    x, w = extreme(i8, 1, 38, 13), extreme(i8, 6, 19, 3)
    convolution(net, x, i8(5), w, i8(-1), [1, 38, "time"], pads=[4, 0], dilations=[2], group=2)
    convolution(net, extreme(i8, 1, 32, 5), i8(5), extreme(i8, 6, 16, 1), group=2)
    convolution(net, extreme(i8, 1, 5, 3, 4, 3), i8(9), extreme(i8, 2, 5, 2, 3, 2), pads=[1] * 6)
    convolution(net, extreme(i8, 2, 21, 5, 7), i8(-3), extreme(i8, 21, 1, 3, 3), group=21, **same)
    x, w = extreme(u8, 1, 3, 8, 9), extreme(u8, 6, 1, 5, 2)
    convolution(net, x, u8(9), w, u8(200), group=3, strides=[2, 1], dilations=[1, 3], **same)
    convolution(net, extreme(i8, 1, 8, 3, 3), i8(0), extreme(i8, 8, 1, 1, 1), group=8)
    return net


@on_cores(*board.BOARDS, quick=["m4", "m55"])
def test_sums_are_exact(core, tmp_path):
    net = sums()
    check_on_board(core, net, net.expected, tmp_path, "-Os", dims={"rows": (0, 9), "time": (1, 20)})


@on_cores("m4")
def test_weights_that_need_no_packing_may_lie_at_an_odd_address(core, tmp_path):
    """As an input, and inside a result. `ldrd` faults on such an address."""
    net, a, w = Net(), extreme(i8, 1, 8), extreme(i8, 4, 8)
    listed = net("CumSum", net.input(np.ones(33, i32)), np.int64(0))
    listed = net("Cast", listed, to=onnx.TensorProto.INT8)
    net.output(net("ArgMax", listed), np.array([32]))
    part = net("Reshape", net("Slice", listed, np.array([1]), np.array([33])), np.array([4, 8]))
    for name, values in (net.input(w), w), (part, np.arange(2, 34).reshape(4, 8)):
        y = net("MatMulInteger", net.input(a), net("Transpose", name))
        net.output(y, a.astype(i32) @ values.T.astype(i32))
    check_on_board(core, net, net.expected, tmp_path)


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55"])
def test_the_cases_reach_the_microkernels(target):
    assert set(methods(sums().model, target)) - {"loop"} == {"bytes", "byte_depthwise"}


@pytest.mark.slow
@on_cores("m4", "m55")
def test_floats(core, tmp_path):
    net = Net()
    x = net(
        "Conv", net.input(normal(1, 3, 9, 7)), normal(11, 3, 3, 3) / 5, normal(11), pads=[1] * 4
    )
    x = net("Conv", net("HardSwish", x), normal(11, 1, 3, 3) / 3, group=11, strides=[2, 1])
    x = net("Flatten", net("MaxPool", net("Tanh", x), kernel_shape=[2, 2]))
    x = net("Gemm", x, normal(13, 132) / 11, normal(13), transB=1)
    net.output(net("Softmax", net("LayerNormalization", x, normal(13), normal(13))))
    net.output(net("LogSoftmax", net.input(normal(3, 14))))
    q, k, v = (net.input(normal(1, 2, 19, 8, seed=seed)) for seed in range(3))
    mask = np.where(np.arange(19) % 4 == 0, -np.inf, normal(19, 19)).astype(np.float32)
    scores = net("Add", net("MatMul", q, net("Transpose", k, perm=[0, 1, 3, 2])), net.input(mask))
    net.output(net("MatMul", net("Softmax", scores), v))
    check_on_board(core, net, net.wanted(runtime_oracle), tmp_path, tolerance=1e-5)


@pytest.mark.slow
@on_cores("m55")
def test_choices_and_functions_in_every_lane(core, tmp_path):
    """gcc 12 miscompiles two comparisons of Helium's floats that meet in one choice."""
    net, special = Net(), np.float32([np.nan, np.inf, -np.inf, 0, 1, -1])
    pairs = [each.ravel() for each in np.meshgrid(special, special)]
    a, b = (net.input(np.append(x, 3 * normal(39, seed=k))) for k, x in enumerate(pairs))
    either = net("Or", net("Less", a, b), net("IsNaN", a))
    both = net("And", net("GreaterOrEqual", a, b), net("Cast", b, to=onnx.TensorProto.BOOL))
    net.output(net("Where", either, a, net("Where", both, a, b)))
    net.output(net("Min", net("Max", a, b), net("Neg", b)))
    net.output(net("Cast", net("Mul", a, np.float32(1e9)), to=onnx.TensorProto.INT32))
    for function in ("Log", "Erf", "Elu", "Acos", "Asinh", "Sin", "HardSwish", "Sign"):
        net.output(net(function, a))
    check_on_board(core, net, build(net.model).run(net.feeds), tmp_path, tolerance=1e-5)
