import numpy as np
from quantized import Net, codes, f32, i8, scales, u8
from support import generate, methods, normal

from onnxc.codegen.weights import HEADER_BYTES

CHANNELS = 256


def chain_of_eight(net, x):
    c = [scales(CHANNELS, seed=k) * 50 for k in range(8)]
    y = net("Sub", net("Add", net("Mul", x, c[0]), c[1]), c[2])
    y = net("Mul", c[5], net("Sub", c[4], net("Div", y, c[3])))
    return net("Div", net("Add", c[6], y), c[7])


def test_eight_constants_leave_two_in_the_weights_and_one_loop():
    net = Net()
    net.output(chain_of_eight(net, net.dq(net.input(codes(u8, 3, CHANNELS)), f32(0.1), u8(77))))
    assert net.operators() == ["Dequantize"]
    assert methods(net.model) == ["loop"]
    assert generate(net.model).weights.size == HEADER_BYTES + 2 * CHANNELS * 4
    net.check(atol=1e-5)


def test_an_operand_known_at_run_time_joins_the_loop():
    net = Net()
    given = [net.input(each) for each in (codes(i8, 30, 50), f32(0.1), i8(-9))]
    y = net("Add", net("Mul", net.dq(*given), f32(2)), net.input(normal(50)))
    net.output(net("Mul", y, net.input(normal(30, 1))))
    assert methods(net.model) == ["loop"]
    net.check()


def test_any_broadcast_any_order_and_other_users():
    net = Net()
    square = net.dq(net.input(codes(i8, 4, 4)), scales(4), codes(i8, 4), axis=0)
    scaled = net("Mul", square, f32([2, -3, 0, 0.5]))
    for y in (
        square,
        scaled,
        net("Add", scaled, normal(4, 1)),
        net("Sub", normal(2, 1, 1), scaled),
    ):
        net.output(y)
    net.output(net("Mul", net("Mul", square, square), f32(3)))
    assert net.operators().count("Mul") == 2
    net.output(net("Div", f32(2), net("Add", square, f32(9))))
    net.check()


def test_the_zero_point_gives_exact_zero():
    net = Net()
    y = net.dq(net.input(np.full(19, 77, u8)), f32(0.1), u8(77))
    net.output(net("Div", net("Mul", y, normal(19)), f32(0.7)), np.zeros(19, f32))
    net.check(atol=0)


def test_constants_that_overflow_or_grow_are_left_as_written():
    net = Net()
    y = net.dq(net.input(u8([5, 6])), f32(1e30), u8(5))
    net.output(net("Mul", y, f32(1e30)), f32([0, np.inf]))
    net.output(net("Div", y, f32(0)), f32([np.nan, np.inf]))
    x, rows, columns = codes(u8, 300, 200), scales(300), normal(200)
    net.output(net("Mul", net.dq(net.input(x), rows, axis=0), columns), x * rows[:, None] * columns)
    assert generate(net.model).weights.size < 4096
    net.check()
