import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from commands import saved
from support import assert_same, normal, parse

import onnxc

FEED = {"x": normal(3, 2), "ids": np.array([4, 5]), "words": np.array(["a", "ü"], object)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = parse("""g (float[batch, 2] x, int64[?] ids, string[2] words)
        => (float[batch, 2] y, int64[count] z, string[2] same, seq(float) pair,
            seq(map(int64, float)) scores) {
        y = Relu(x)
        z = Neg(ids)
        same = Identity(words)
        pair = SequenceConstruct(x, y)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x)
    }""")
    model.producer_name, model.model_version, model.doc_string = "maker", 3, "about"
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    return saved(model, tmp_path_factory.mktemp("model"))


def client(runtime, source):
    """Written for onnxruntime."""
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert "CPUExecutionProvider" in runtime.get_available_providers()
    providers = [("CPUExecutionProvider", {})]
    return runtime.InferenceSession(source, sess_options=options, providers=providers)


def describe(session):
    about = session.get_modelmeta()
    fields = ("producer_name", "graph_name", "description", "version", "custom_metadata_map")
    return (
        [(each.name, each.type, each.shape) for each in session.get_inputs()],
        [(each.name, each.type, each.shape) for each in session.get_outputs()],
        [getattr(about, field) for field in fields],
        session.get_providers(),
    )


@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes()], ids=["path", "bytes"])
def test_same_values_and_metadata_as_onnxruntime(path, form):
    ours, theirs = client(onnxc, form(path)), client(onnxruntime, form(path))
    assert describe(ours) == describe(theirs)
    *got, got_maps = ours.run(None, FEED)
    *want, want_maps = theirs.run(None, FEED)
    assert_same(got, want)
    assert got_maps == want_maps
    assert_same(ours.run(["z", "y"], FEED, onnxc.RunOptions()), theirs.run(["z", "y"], FEED))


def test_takes_onnxruntimes_own_options(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is not available"):
        session = onnxc.InferenceSession(path, options, ["CUDAExecutionProvider"])
    assert session._model.threads == 3


def test_dimension_override(path):
    options = onnxc.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    options.add_free_dimension_override_by_name("absent", 1)
    assert onnxc.InferenceSession(path, options).get_inputs()[0].shape == [3, 2]


def test_pickles_and_names_an_unknown_output(path):
    session = pickle.loads(pickle.dumps(onnxc.InferenceSession(path)))
    with pytest.raises(onnxc.RunError, match=r"unknown output 'w'; the model gives \['y'"):
        session.run(["w"], FEED)
    assert_same(session.run(["z"], FEED), [-FEED["ids"]])
