import array
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from support import assert_same, normal, parse

import onnxc
from onnxc.session.values import unwrapped

TEXT = "g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Add(x, x) }"
MODEL = parse(TEXT).SerializeToString()


class Tensor:
    """Offers DLPack and nothing else."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def bound_runs(runtime):
    session = runtime.InferenceSession(MODEL)
    binding, x, y = session.io_binding(), normal(3), np.zeros(3, np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    seen = [y.copy(), *binding.copy_outputs_to_cpu()]
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

    state = runtime.OrtValue.ortvalue_from_shape_and_type([5], np.float32)
    state.update_inplace(normal(5))
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("z", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
    (value,) = session.run_with_ort_values(["y"], {"x": state})
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    return [*seen, state.numpy().copy(), np.from_dlpack(value).copy()], facts


def test_bound_runs_agree_with_onnxruntime():
    (got, our_facts), (want, their_facts) = bound_runs(onnxc), bound_runs(onnxruntime)
    assert_same(got, want)
    assert our_facts == their_facts


def test_foreign_tensors_are_read_in_place():
    session, x = onnxc.InferenceSession(MODEL), normal(3)
    theirs = onnxruntime.OrtValue.ortvalue_from_numpy(x)
    ours = [onnxc.OrtValue.from_dlpack(each) for each in (Tensor(x), x.__dlpack__())]
    for tensor in (Tensor(x), memoryview(x), theirs, *ours):
        assert np.shares_memory(unwrapped(tensor), x)
        assert_same(session.run(["y"], {"x": tensor}), [-x])
    assert_same(session.run(["y"], {"x": array.array("f", x)}), [-x])
    for k, value in enumerate(ours):
        value.update_inplace(np.full(3, k, np.float32))
        assert x.tolist() == [k] * 3


def test_bits_are_read_as_a_type_that_numpy_lacks():
    x = normal(4).astype(ml_dtypes.bfloat16)
    make = onnxc.OrtValue.ortvalue_from_numpy_with_onnx_type
    assert_same(make(x.view(np.uint16), onnx.TensorProto.BFLOAT16).numpy(), x)


def test_dlpack_carries_the_floats_that_numpy_lacks():
    """onnxruntime is the other library, in each direction."""
    x = np.array([1, -2.5], ml_dtypes.bfloat16)
    bits = x.view(np.uint16)
    theirs = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        bits, onnx.TensorProto.BFLOAT16
    )
    model = parse("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }").SerializeToString()
    assert np.shares_memory(unwrapped(theirs), x)
    assert onnxc.InferenceSession(model).run(None, {"x": theirs})[0].tolist() == [1, -2.5]

    ours = onnxc.OrtValue.from_dlpack(theirs)
    ours.update_inplace(bits[::-1].copy())
    back = onnxruntime.OrtValue.from_dlpack(ours)
    assert onnxruntime.InferenceSession(model).run(None, {"x": back})[0].tolist() == [-2.5, 1]
    small = x.astype(ml_dtypes.float8_e5m2)
    assert_same(unwrapped(Tensor(onnxc.OrtValue.ortvalue_from_numpy(small))), small)


def test_dlpack_refuses_what_it_would_misread():
    lazy, capsule = Tensor(normal(3)), normal(3).__dlpack__()
    lazy.is_neg = lambda: True
    onnxc.OrtValue.from_dlpack(capsule)
    for source, message in ((lazy, "resolve_neg"), (capsule, "unused capsule"), (3, "got int")):
        with pytest.raises(onnxc.RunError, match=message):
            onnxc.OrtValue.from_dlpack(source)


def test_an_output_without_a_buffer_keeps_its_memory_until_it_is_bound_again():
    def use(runtime):
        session, x = runtime.InferenceSession(MODEL), normal(3)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        held = []
        for bind in (True, False, True):
            if bind:
                binding.bind_output("y")
            x += 1
            session.run_with_iobinding(binding)
            held += binding.get_outputs()
        return [each.numpy().copy() for each in held], session, binding

    got, session, binding = use(onnxc)
    assert_same(got, use(onnxruntime)[0])
    binding.bind_cpu_input("x", normal(2))
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [-normal(2)])
    with pytest.raises(onnxc.RunError, match="unknown output 'w'"):
        binding.bind_output("w")


def test_what_is_bound_keeps_its_shape_and_a_strided_array_its_values():
    def use(runtime):
        session, x, y = runtime.InferenceSession(MODEL), normal(6), np.zeros(3, np.float32)
        binding, value = session.io_binding(), runtime.OrtValue.ortvalue_from_numpy(x)
        binding.bind_cpu_input("x", x[::2])
        binding.bind_output("y", "cpu", 0, np.int64(onnx.TensorProto.FLOAT), [3], y.ctypes.data)
        x += 1
        x.shape = value.numpy().shape = 2, 3
        session.run_with_iobinding(binding)
        return [y, np.array(value.shape())]

    assert_same(use(onnxc), use(onnxruntime))


def test_values_that_are_not_tensors_know_their_types():
    model = parse("""g (float[1, 2] x) => (seq(int64) none, seq(map(int64, float)) scores) {
        none = SequenceEmpty<dtype = 7>()
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x)
    }""").SerializeToString()

    def use(runtime):
        feed = {"x": runtime.OrtValue.ortvalue_from_numpy(normal(1, 2))}
        values = runtime.InferenceSession(model).run_with_ort_values(None, feed)
        return [(v.data_type(), v.is_tensor_sequence()) for v in values], values[0].element_type()

    assert use(onnxc) == use(onnxruntime)


def test_a_buffer_that_does_not_fit_is_refused_and_none_is_written():
    session = onnxc.InferenceSession(MODEL)
    binding, y = session.io_binding(), np.zeros(3, np.float32)
    binding.bind_cpu_input("x", normal(3))
    binding.bind_ortvalue_output("y", onnxc.OrtValue.ortvalue_from_numpy(y))
    for shape, dtype in (([2], np.float32), ([1, 3], np.float32), ([3], np.float64)):
        binding.bind_ortvalue_output("z", onnxc.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
        with pytest.raises(onnxc.RunError, match=r"'z' is float32\[3\], but its buffer"):
            session.run_with_iobinding(binding)
    assert not y.any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cuda", 0, np.float32, [1], 8), "device 'cuda' is not supported"),
        (("cpu", 0, np.float32, [1], 0), "not the address"),
        (("cpu", 0, np.float32, [1], 2**70), "not the address"),
        (("cpu", 0, np.float32, [-1], 8), "negative size"),
        (("cpu", 0, np.float32, [1.0], 8), "whole numbers"),
        (("cpu", 0, np.float32, [2**62, 0, 4], 8), "too large"),
        (("cpu", 0, object, [1], 8), "string elements is not supported"),
        (("cpu", 0, onnx.TensorProto.INT4, [2], 8), "int4 elements is not supported"),
        (("cpu", 0, 999, [1], 8), "not one of ONNX's element types"),
    ],
)
def test_bad_pointers_are_refused(arguments, message):
    binding = onnxc.InferenceSession(MODEL).io_binding()
    for bind in (binding.bind_input, binding.bind_output):
        with pytest.raises(onnxc.Error, match=re.escape(message)):
            bind("x", *arguments)
