"""Kernels that are computed inside their consumer give what they give one after another."""

import numpy as np
import pytest
from quantized import Net
from support import assert_same, build, generate, methods, normal

from onnxc import pipeline


def convolution(net, x, channels, filters, kernel=1, group=1, **window):
    w = normal(filters, channels // group, kernel, kernel) / np.float32(kernel * channels**0.5)
    return net("Relu", net("Conv", x, w, normal(filters), group=group, **window))


def blocks(shape):
    """Strides above and below the filter's span, a dilation, uneven padding, and plain loops."""
    net = Net()
    x = convolution(net, net.input(normal(1, 5, 1, 1), shape), 5, 24)
    x = convolution(net, x, 24, 24, 3, 24, pads=[1, 1, 2, 0], strides=[2, 1])
    x = convolution(net, x, 24, 30, 3, pads=[2, 1, 2, 1], dilations=[2, 1])
    x = net("MaxPool", x, kernel_shape=[2, 1], strides=[1, 1])
    net.output(convolution(net, x, 30, 3, strides=[3, 1]))
    return net.model


@pytest.fixture(scope="module")
def chained_and_apart():
    model = blocks(["n", 5, "h", "w"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "chain_kernels", lambda program, unit: None)
        apart = build(model, "generic", dims={"n": (0, 99)})
    assert any(each.count("+") >= 2 for each in methods(model, "generic"))
    return build(model, "generic", threads=3), apart


@pytest.mark.parametrize("n, h, w", [(0, 9, 4), (1, 3, 2), (3, 4, 7), (2, 37, 33), (1, 130, 9)])
def test_a_chain_gives_the_same_bits(chained_and_apart, n, h, w):
    chained, apart = chained_and_apart
    assert_same(chained(normal(n, 5, h, w)), apart(normal(n, 5, h, w)), 0, 0)


def test_plain_c_chains_layers_to_save_memory():
    model = blocks([1, 5, 200, 40])
    assert any(each.count("+") >= 3 and "loop" in each for each in methods(model, "generic"))
    assert generate(model, "generic").sources[0].workspace_bytes < 200 * 40 * 24 * 4 / 2


def test_a_result_that_fits_the_cache_or_has_another_reader_is_stored():
    def separable(size, shown=False):
        net = Net()
        wide = convolution(net, net.input(normal(1, 8, size, size)), 8, 64)
        net.output(convolution(net, wide, 64, 64, 3, 64))
        if shown:
            net.output(wide)
        return methods(net.model, "x86-64-v3")

    assert "gemm+depthwise" in separable(112)
    assert "gemm+depthwise" not in separable(14) + separable(112, shown=True)


def test_a_chain_does_not_update_in_place_what_its_first_kernel_reads():
    net = Net(opset=24)
    cache = net("CumSum", net.input(normal(1, 40, 72, 8)), np.int64(3))
    image = net("Transpose", cache, perm=[0, 3, 1, 2])
    update = net("MaxPool", image, kernel_shape=[3, 3], pads=[2, 0, 0, 0])
    cache = net("TensorScatter", cache, net("Transpose", update, perm=[0, 2, 3, 1]))
    net.output(net("ReduceMax", cache, np.array([3])))
    net.check(target="generic", atol=1e-5)
