import numpy as np
import pytest
from quantized import Net, f32
from support import normal, runtime_oracle

TINY = f32(2.0**-135)


def product(weights):
    net = Net()
    net.output(net("Gemm", net.input(np.ones((3, 64), f32)), weights, weights[0]))
    return net


@pytest.mark.parametrize("strict_math", [False, True])
def test_a_dead_channel_gives_zero_unless_the_math_is_strict(strict_math):
    weights = normal(64, 32)
    weights[:, 5] = TINY
    (y,) = product(weights).check(runtime_oracle, atol=1e-5, strict_math=strict_math).values()
    assert (y[:, 5] == 65 * TINY * strict_math).all()


def test_a_layer_that_is_tiny_throughout_is_kept():
    (y,) = product(np.full((64, 32), TINY)).check().values()
    assert (y == 65 * TINY).all()
