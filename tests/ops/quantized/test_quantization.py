import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from quantized import Net, codes, f32, i8, i32, rounded, scales, u8
from support import build, generate, normal

from onnxc.errors import CompileError, ModelWarning, RunError


@pytest.mark.parametrize("target", [None, "generic"])
def test_quantize_divides_rounds_to_even_and_saturates(target):
    net = Net()
    halves = np.arange(-9, 10, dtype=f32) / 4
    ties = np.concatenate([halves, np.nextafter(halves, f32(9)), np.nextafter(halves, f32(-9))])
    for zero in (u8(0), u8(127), i8(-3), np.int16(1001), np.uint16(7)):
        net.output(net.q(net.input(ties), net.input(f32(0.5)), zero), rounded(ties * 2, zero))
    huge = np.tile(
        f32([np.inf, -np.inf, 3e9, -3e9, 1e38, 130, -130, 2, np.nan]), 4
    )  # fills vectors
    lowest_for_nan = np.fmax(huge, -np.inf)
    for zero in (u8(128), i8(0)):
        net.output(net.q(net.input(huge), f32(1), net.input(zero)), rounded(lowest_for_nan, zero))
    scale = f32(0.0377)
    near = (np.arange(-120, 120, dtype=f32) + 0.5) * scale
    assert (np.rint(near / scale) != np.rint(near * (1 / scale))).any()
    net.output(net.q(net.input(near), scale, i8(0)), rounded(near / scale, i8(0)))
    net.check(target=target)


def test_every_granularity_with_constant_and_run_time_parameters():
    net, x = Net(), normal(2, 3, 7)
    cases = [
        ((), {}),
        ((1,), {"axis": 2}),
        ((2,), {"axis": 0}),
        ((3,), {}),
        ((3,), {"axis": -2}),
        ((7,), {"axis": -1}),
        ((2, 3, 3), {"axis": 2, "block_size": 3}),
        ((2, 2, 7), {"axis": -2, "block_size": 2}),
    ]
    source = net.input(x)
    for (shape, attributes), dtype in zip(cases * 2, [u8, i8, np.int16] * 6):
        given = [scales(*shape), codes(dtype, *shape)]
        if len(net.expected) >= 2 * len(cases):
            given = [net.input(each) for each in given]
        net.output(net.q(source, *given, **attributes))
        net.output(net.dq(net.input(codes(dtype, *x.shape)), *given, **attributes))
    net.check(rtol=0, atol=0)


def test_other_types_of_codes():
    net, x = Net(25), normal(40) * 30
    source = net.input(x)
    for dtype in (
        "int4",
        "uint4",
        "int2",
        "uint2",
        "float8_e4m3fn",
        "float8_e5m2",
        "float4_e2m1fn",
    ):
        zero = np.array(int("int" in dtype), getattr(ml_dtypes, dtype))
        quantised = net.q(source, f32(0.11), zero)
        net.output(quantised)
        net.output(net.dq(quantised, f32(0.11), zero))
    net.output(net.q(source, f32(0.01), output_dtype=TensorProto.INT16))
    net.output(net.q(source, f32(0.01), np.int16(0), precision=TensorProto.FLOAT16))
    net.output(net.q(source, f32(0.01), output_dtype=TensorProto.FLOAT8E4M3FN, saturate=0))
    net.output(net.dq(net.input(codes(i32, 9) // 256), f32(0.5)))
    net.output(net.dq(net.input(codes(i8, 9)), f32(0.5), output_dtype=TensorProto.FLOAT16))
    net.check(rtol=0, atol=0)


def test_the_difference_from_the_zero_point_does_not_wrap():
    net = Net(10)
    for name in ("DequantizeLinear", "com.microsoft.DequantizeLinear"):
        net.output(net(name, net.input(i8([127, -128])), f32(2), i8(-10)), f32([274, -236]))
        net.output(net(name, net.input(u8([0, 255])), f32(2), u8(128)), f32([-256, 254]))
    net.output(net("com.microsoft.QuantizeLinear", net.input(f32([5])), f32(2), i8(1)), i8([3]))
    net.check()


def test_forms_with_one_meaning_compile_with_a_warning():
    net = Net(10)
    net.output(net.q(net.input(f32([[4], [4]])), f32([1, 2]), u8([0, 1]), axis=0), u8([[4], [3]]))
    net.output(net.dq(net.input(f32([130, 126.5])), f32([2]), f32([128])), f32([4, -3]))
    with pytest.warns(ModelWarning) as caught:
        net.check()
    first, second = (str(each.message) for each in caught)
    assert "quantizelinear_0" in first and "axis" in first
    assert "dequantizelinear_1" in second and "float32" in second


def test_dynamic_quantization_at_any_length():
    net = Net()
    source = net.input(normal(1), ["n"])
    for name in net("DynamicQuantizeLinear", source, results=3):
        net.output(name)
    model = build(net.model)
    samples = [normal(n) for n in (0, 1, 31, 32, 33, 1000)]
    for x in [*samples, np.zeros(5, f32), abs(normal(70)), f32([-2.5, 252.5, 0.5, 1.5])]:
        low, high = x.min(initial=0), x.max(initial=0)
        scale = (high - low) / f32(255) or f32(1)
        zero = rounded(-low / scale, u8(0))
        got = model.run({source: x})
        for name, want in zip(net.expected, (rounded(x / scale, zero), scale, zero)):
            np.testing.assert_array_equal(got[name], want, strict=True)


@pytest.mark.parametrize(
    ("scale", "zero", "attributes", "message"),
    [
        (scales(5), None, {}, r"\[5\].* 6 entries on axis 1"),
        (scales(6), None, {"axis": 2}, "axis 2"),
        (scales(4, 6), None, {}, r"\[4, 6\]"),
        (f32(1), i8(0), {}, "int8.*uint8"),
        (scales(6), codes(u8, 4), {}, r"\[4\].*\[6\]"),
        (scales(4, 2), None, {"block_size": 2}, r"block size of 2.*\[4, 3\].*\[4, 2\]"),
        (scales(4, 2), None, {"block_size": -3}, "-3"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(scale, zero, attributes, message):
    net = Net()
    net.output(net.dq(net.input(codes(u8, 4, 6)), scale, zero, **attributes))
    with pytest.raises(CompileError, match=f"dequantizelinear_0.*{message}"):
        generate(net.model)


def test_a_scale_is_checked_against_an_open_axis_at_run_time():
    net = Net()
    net.output(net.dq(net.input(codes(u8, 2, 3), [2, "n"]), scales(3)))
    net.check()
    with pytest.raises(RunError, match="dequantizelinear_0"):
        build(net.model).run({"in0": codes(u8, 2, 4)})
