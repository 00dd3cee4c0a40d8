"""Every kind of value goes into a compiled model and comes back."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper
from support import build, parse

import onnxc
from onnxc.runtime.ports import Part, Port

FLOATS = helper.make_tensor_type_proto(T.FLOAT, [None])
TYPES = {
    "text": helper.make_tensor_type_proto(T.STRING, [None, 2]),
    "list": helper.make_sequence_type_proto(FLOATS),
    "maybe": helper.make_optional_type_proto(FLOATS),
    "half": helper.make_tensor_type_proto(T.BFLOAT16, [2]),
    "nibble": helper.make_tensor_type_proto(T.INT4, [3]),
    "scalar": helper.make_tensor_type_proto(T.UINT8, []),
    "bias": FLOATS,
}
VALUES = {
    "text": np.array([["", "é\0日本"], ["*/", "a" * 999]], object),
    "list": [np.float32([1, 2]), np.float32([]), np.float32([3])],
    "maybe": np.float32([4]),
    "half": np.array([1.5, -2], ml_dtypes.bfloat16),
    "nibble": np.array([-8, 7, -1], ml_dtypes.int4),
    "scalar": np.array(200, np.uint8),
    "bias": np.float32([5, 6]),
}


@pytest.fixture(scope="module")
def model():
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}2"]) for name in TYPES],
        "echo",
        [helper.make_value_info(name, kind) for name, kind in TYPES.items()],
        [helper.make_value_info(f"{name}2", TYPES[name]) for name in [*TYPES, "half"]],
        [numpy_helper.from_array(np.float32([7, 8]), "bias")],
    )
    proto = helper.make_model(graph, opset_imports=[onnx.OperatorSetIdProto(version=21)])
    return onnxc.compile(proto, overridable=["bias"])


def assert_same(got, want):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())


def test_values_come_back_and_a_repeated_output_is_named_once(model):
    assert list(model.run(VALUES)) == [f"{name}2" for name in TYPES]
    assert_same(list(model.run(VALUES).values()), list(VALUES.values()))
    assert_same(model(*VALUES.values()), [*VALUES.values(), VALUES["half"]])


def test_what_may_be_left_out_or_given_as_plain_python(model):
    inputs = VALUES | {"list": [], "scalar": 3, "text": [["a", b"b"]]}
    del inputs["maybe"], inputs["bias"]
    outputs = model.run(inputs)
    assert outputs["maybe2"] is None and outputs["list2"] == []
    assert_same(outputs["bias2"], np.float32([7, 8]))
    assert_same(outputs["scalar2"], np.array(3, np.uint8))
    assert_same(outputs["text2"], np.array([["a", "b"]], object))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("text", [[1, 2]]),
        ("list", np.float32([1])),
        ("list", [np.float64([1])]),
        ("half", np.float16([1, 2])),
        ("nibble", np.int8([1, 2, 3])),
        ("nibble", [1, 2, 100]),
        ("scalar", 256),
        ("scalar", -1),
        ("scalar", 1.5),
        ("bias", None),
    ],
)
def test_a_value_that_would_change_is_refused(model, name, value):
    with pytest.raises(onnxc.RunError, match=f"input '{name}'"):
        model.run(VALUES | {name: value})


@pytest.mark.parametrize(
    ("kind", "shape", "value", "values"),
    [
        ("map", [None], {"a": 1.0, "é": 2.0}, [1, 2]),
        ("map_sequence", [None, None], [{"a": 1, "é": 2}, {"é": 4, "a": 3}], [[1, 2], [3, 4]]),
    ],
)
def test_maps_are_keys_and_values(kind, shape, value, values):
    parts = [Part(np.dtype(object), (None,)), Part(np.dtype("float32"), shape)]
    port = Port("m", kind, False, parts)
    packed = port.pack(value)
    assert [part.tolist() for part in packed] == [[b"a", "é".encode()], values]
    assert port.unpack(iter(packed)) == value


def test_bytes_are_a_buffer_like_any_other():
    content = b"\x00\xff"
    (part,) = Port("x", "tensor", False, [Part(np.dtype("uint8"), (None,))]).pack(content)
    assert part.tolist() == [0, 255] and np.shares_memory(part, memoryview(content))


def test_an_input_may_offer_only_dlpack():
    class Capsule:
        def __dlpack__(self, **options):
            return np.float32([1, -2]).__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

    model = build(parse("g (float[n] x) => (y) { y = Neg(x) }"))
    assert model(Capsule()).tolist() == [-1, 2]
