import copy
import pickle
import queue
import threading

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
    model.graph.doc_string = "of the graph"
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
    fields += ("graph_description",)
    first = session.get_inputs()[0]
    first.shape[0] = about.custom_metadata_map["added"] = 1  # to copies
    assert len({first, about, session.get_session_options()}) == 3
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
    assert session._variants.first.threads == 3


def test_a_value_is_no_longer_an_input():
    model = parse("g (float[n] x, float[] k) => (float[n] y) { y = Mul(x, k) }")
    session = onnxc.InferenceSession(model.SerializeToString(), values={"k": 2.0})
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert_same(session.run(None, {"x": normal(3)}), [2 * normal(3)])


def test_a_misplaced_argument_is_named(path):
    session = onnxc.InferenceSession(path)
    for use, message in (
        (lambda: onnxc.InferenceSession(path, ["CPUExecutionProvider"]), "session options"),
        (lambda: onnxc.InferenceSession(path, onnxc.SessionOptions("2")), "thread count"),
        (lambda: session.run("same", FEED), "a list of output names"),
        (lambda: session.run(None, FEED, {}), "run options"),
        (lambda: session.run_with_iobinding(FEED), "IOBinding"),
    ):
        with pytest.raises(onnxc.Error, match=message):
            use()


def test_names_that_onnxc_makes_up_are_not_shown():
    model = parse("g (float[n, ?] x) => (y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = onnxc.SessionOptions()
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
    session = onnxc.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, None]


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


@pytest.fixture(scope="module")
def weighted(tmp_path_factory):
    text = "g (float[n, 2] x, float[2] b) => (float[n, 2] y) { t = Add(x, b) y = Mul(t, c) }"
    model = parse(text, b=normal(2), c=normal(2, seed=1))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    path = tmp_path_factory.mktemp("weighted") / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    return path


def like_onnxruntime(use):
    assert_same(use(onnxc), use(onnxruntime))


def test_none_is_no_feed_and_negative_threads_are_the_default(weighted):
    def use(runtime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = -1
        session = runtime.InferenceSession(weighted, options)
        assert (session._model_path, session._model_bytes) == (str(weighted), None)
        assert session._provider_options == {session._providers[0]: {}}
        return session.run(None, {"x": FEED["x"], "b": None, "mask": None})

    like_onnxruntime(use)


def test_options_replace_initializers(weighted):
    def use(runtime):
        values = [runtime.OrtValue.ortvalue_from_numpy(normal(2, seed=k)) for k in (2, 3)]
        options = runtime.SessionOptions()
        options.add_initializer("c", values[0])
        options.add_initializer("absent", values[0])
        options.add_external_initializers(["b"], values[1:])
        return runtime.InferenceSession(weighted, options).run(None, {"x": FEED["x"]})

    like_onnxruntime(use)
    options = onnxc.SessionOptions()
    options.add_initializer("c", np.ones(3))
    with pytest.raises(onnxc.CompileError, match=r"'c' is float\[2\].* by double\[3\]"):
        onnxc.InferenceSession(weighted, options)


def test_bytes_find_their_external_data_and_a_denotation_fixes_a_size(weighted):
    def use(runtime):
        options = runtime.SessionOptions()
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(weighted.parent))
        options.add_free_dimension_override_by_denotation("data_batch", 3)
        session = runtime.InferenceSession(weighted.read_bytes(), options)
        assert session.get_inputs()[0].shape == [3, 2]
        return session.run(None, {"x": FEED["x"]})

    like_onnxruntime(use)


def test_the_entries_of_onnxruntimes_own_options_are_read(weighted):
    options, feed = onnxruntime.SessionOptions(), {"x": FEED["x"]}
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(weighted.parent))
    content = weighted.read_bytes()
    like_onnxruntime(lambda runtime: runtime.InferenceSession(content, options).run(None, feed))
    options.add_session_config_entry("session.gqa_value_layout", "BNHS")
    with pytest.raises(NotImplementedError, match="BNHS"):
        onnxc.InferenceSession(weighted, options)


def test_the_file_of_the_optimised_model_holds_an_equal_one(weighted, tmp_path):
    options = onnxc.SessionOptions(optimized_model_filepath=str(tmp_path / "copy.onnx"))
    with pytest.warns(UserWarning, match="without optimising"):
        got = onnxc.InferenceSession(weighted, options).run(None, {"x": FEED["x"]})
    written = onnxruntime.InferenceSession(tmp_path / "copy.onnx")
    assert_same(got, written.run(None, {"x": FEED["x"]}))


def test_run_async_calls_back_with_outputs_or_a_message(path):
    session, calls = onnxc.InferenceSession(path), queue.SimpleQueue()
    session.run_async(["z"], FEED, lambda *given: calls.put(given), "mine")
    outputs, *rest = calls.get(timeout=60)
    assert_same(outputs, [-FEED["ids"]])
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *given: calls.put(given), 7)
    outputs, data, message = calls.get(timeout=60)
    assert (outputs, data) == ([], 7) and "missing input" in message


def test_terminate_stops_a_run_that_has_begun():
    model = parse("""g (int64 trips, float[2] x) => (float[2] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
            on = Identity(go)
            w = Cos(v)
        }>
    }""")
    session, options = onnxc.InferenceSession(model.SerializeToString()), onnxc.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(onnxc.RunError, match="stop"):
        session.run(None, {"trips": np.array(2**60), "x": normal(2)}, options)
    options.terminate = False
    copy.copy(options).terminate = True
    got = session.run(None, {"trips": np.array(1), "x": normal(2)}, options)
    assert_same(got, [np.cos(normal(2))])


def test_an_entry_keeps_the_activations_of_4_bit_products_exact():
    text = """g (float[1, 64] x) => (y) { y = com.microsoft.MatMulNBits
        <K = 64, N = 16, bits = 4, block_size = 32, accuracy_level = 4> (x, codes, scales) }"""
    model = parse(text, codes=np.full((16, 2, 16), 0x99, np.uint8), scales=np.ones(32, "f"))
    options = onnxc.SessionOptions()
    options.add_session_config_entry("mlas.qnbit.force_fp32", "1")
    x = np.float32([[1000] + [1] * 63])  # 8-bit codes would lose the ones beside the first
    (y,) = onnxc.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    assert y.tolist() == [[1063] * 16]
