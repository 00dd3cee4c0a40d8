import inspect
import subprocess
import sys

import onnxruntime
import pytest
from commands import saved
from support import parse

import onnxc

CLASSES = ("InferenceSession", "SessionOptions", "RunOptions", "IOBinding", "OrtValue")
CLASSES += ("ModelMetadata", "NodeArg")

LIBRARY = """
import sys, numpy as np, onnxc
onnxc.replace_onnxruntime()
onnxc.replace_onnxruntime()
import onnxruntime as ort
import onnxruntime.capi.onnxruntime_pybind11_state as core
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert InferenceSession is onnxc.InferenceSession and _pybind_state.set_seed is onnxc.set_seed
options = ort.SessionOptions()
options.add_initializer("b", ort.OrtValue.ortvalue_from_numpy(np.float32([5])))
session = ort.InferenceSession("model.onnx", options)
binding = ort.IOBinding(session)
binding.bind_cpu_input("x", np.float32([1]))
binding.bind_output("y")
session.run_with_iobinding(binding)
print(type(session) is onnxc.InferenceSession, binding.copy_outputs_to_cpu()[0], ort.__version__)
for use, kind in (
    (lambda: InferenceSession("absent.onnx"), core.NoSuchFile),
    (lambda: InferenceSession(b"junk"), core.InvalidProtobuf),
    (lambda: session.run(None, {"x": np.int8([1])}), core.InvalidArgument),
    (lambda: InferenceSession("model.onnx", dims={"absent": 1}), core.Fail),
):
    try:
        sys.exit(f"no error: {use()}")
    except kind as error:
        assert isinstance(error, core.InvalidProtobuf) == (kind is core.InvalidProtobuf)
"""
INSTALLED = f"""
import onnxruntime
early, real = onnxruntime.SessionOptions(), onnxruntime.InferenceSession("model.onnx")
{LIBRARY}
binding = real.io_binding()
binding.bind_cpu_input("x", np.float32([1]))
binding.bind_output("y")
real.run_with_iobinding(binding)
assert binding.get_outputs()[0].numpy() == 2
try:
    ort.InferenceSession("model.onnx", early)
except onnxc.CompileError as error:
    print(error)
"""
NOT_INSTALLED = f"import sys; sys.modules['onnxruntime'] = None\n{LIBRARY}"


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_every_name_of_onnxruntime_is_there():
    callables = {name for name in public(onnxruntime) if callable(getattr(onnxruntime, name))}
    assert [name for name in callables if not hasattr(onnxc, name)] == []
    for name in CLASSES:
        ours = getattr(onnxc, name)
        known = public(ours) | set(inspect.get_annotations(ours))
        assert public(getattr(onnxruntime, name)) - known == set()


def test_what_is_not_supported_says_so():
    for use in (
        lambda: onnxc.set_seed(1),
        lambda: onnxc.SparseTensor.sparse_coo_from_numpy,
        lambda: onnxc.SessionOptions().register_custom_ops_library("ops.so"),
        lambda: onnxc.SessionOptions().add_session_config_entry("session.gqa_value_layout", "BNHS"),
        lambda: onnxc.RunOptions().add_active_adapter(None),
    ):
        with pytest.raises(onnxc.Error, match="is not supported by onnxc"):
            use()


@pytest.mark.parametrize("script", [INSTALLED, NOT_INSTALLED], ids=["installed", "not installed"])
def test_a_library_runs_on_onnxc(script, tmp_path):
    saved(parse("g (float[1] x) => (float[1] y) <float[1] b = {1}> { y = Add(x, b) }"), tmp_path)
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.startswith("True [6.] 1.")
    assert ("before they are imported or made" in output) == (script is INSTALLED)
