import itertools
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from stateful import (
    ATTENTION,
    AUDIO,
    AUDIO_STATE,
    CACHE_PAIRS,
    CACHE_STATE,
    GROUPS,
    SLOTS,
    SLOTS_STATE,
    assert_same_bits,
    by_hand,
    zeros,
)
from support import assert_same, build, normal, parse, reference_oracle, runtime_oracle

import onnxc
from onnxc import RunError


@pytest.fixture(scope="module")
def audio():
    return build(AUDIO, state=AUDIO_STATE)


@pytest.fixture(scope="module")
def attention():
    return build(ATTENTION, state=CACHE_STATE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("streams")


@pytest.fixture(scope="module")
def slots(folder):
    return onnxc.compile(SLOTS, folder / "net", state=SLOTS_STATE)


def follow(source, model, stream, pairs, state, steps, oracle=runtime_oracle):
    """A stream has the bits of passing the state by hand, and that agrees with the oracle."""
    for feeds in steps:
        expected = dict(zip((port.name for port in model.outputs), oracle(source, feeds | state)))
        outputs, state = by_hand(model.run, pairs, state, feeds)
        assert_same_bits(stream.run(feeds), outputs)
        assert_same_bits(stream.state, state)
        for name, array in (outputs | state).items():
            assert_same(array, expected[pairs.get(name, name)], name=name)


def test_recurrent_and_convolutional_state_takes_its_batch_from_the_first_run(audio):
    first = zeros(h=(1, 2, 5), tail=(2, 4, 2)) | {"n": np.array(0)}
    steps = [{"x": normal(3, 2, 4, seed=k)} for k in range(4)]
    follow(AUDIO, audio, audio.start(), AUDIO_STATE, first, steps)


def test_a_cache_grows_past_several_capacities(attention):
    first = zeros(past_k=(2, 2, 0, 8), past_v=(2, 2, 0, 8))
    steps = [{"x": normal(2, 2, n, 8, seed=k)} for k, n in enumerate([5, 1, 10, 1, 40, 1, 200, 1])]
    follow(ATTENTION, attention, attention.start(), CACHE_PAIRS, first, steps, reference_oracle)


@pytest.mark.slow
def test_grouped_attention_appends_and_follows_each_samples_length():
    def step(new, *ends):
        mask = np.ones((2, max(ends)), np.int64)
        return {"x": normal(2, new, 32, seed=ends[0]), "ends": np.int32(ends) - 1, "mask": mask}

    model = build(GROUPS, state=CACHE_STATE)
    first = {"past_k": normal(2, 1, 14, 8), "past_v": normal(2, 1, 14, 8, seed=1)}
    steps = [step(1, 15 + k, 9 + k) for k in range(4)]
    follow(GROUPS, model, model.start(first), CACHE_PAIRS, first, steps)


@pytest.mark.slow
def test_a_state_whose_size_depends_on_the_data():
    source = parse("""g (float[n] x, float[m] s) => (float[?] t, float y) <float zero = {0}> {
        up = Greater(x, zero)  kept = Compress(x, up)  t = Concat <axis = 0> (s, kept)
        y = ReduceMax <keepdims = 0> (t) }""")
    model = build(source, state={"s": "t"})
    steps = [{"x": normal(n)} for n in (9, 1, 300, 5000)]
    follow(source, model, model.start(), {"s": "t"}, zeros(s=0), steps)


def slot_feeds(i, j):
    return {"x": normal(1, 1, 3, seed=i), "i": np.array([i]), "j": np.array([j])}


def test_a_run_that_fails_halfway_stops_the_stream_until_it_is_reset(slots):
    stream, first = slots.start(), zeros(a=(1, 6, 3), c=(1, 6, 3))
    stream.run(slot_feeds(0, 1))
    with pytest.raises(RunError, match="do not fit a cache of 6"):
        stream.run(slot_feeds(1, 6))
    for use in (lambda: stream.run(slot_feeds(1, 1)), lambda: stream.state, stream.copy):
        with pytest.raises(RunError, match="call `reset`"):
            use()
    stream.reset()
    steps = [slot_feeds(2, 5), slot_feeds(5, 5)]
    follow(SLOTS, slots, stream, SLOTS_STATE, first, steps, reference_oracle)


def test_a_compiled_module_has_streams_without_onnxc(slots, folder):
    code = """if True:
        import sys, net
        stream = net.start()
        stream([[[1, 2, 3]]], [0], [1])
        print(stream([[[4, 5, 6]]], [1], [2])[0, :3, 0].tolist(), "onnxc" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert said == "[1.0, 3.0, -4.0] False\n"


def test_a_refused_run_leaves_the_state_as_it_was(attention):
    stream = attention.start()
    stream(normal(2, 2, 3, 8))
    before = stream.state
    for feeds, message in [
        ({"x": normal(1, 2, 3, 8)}, "'b' is 1"),
        ({"x": normal(2, 2, 3, 8).astype("d")}, "expected float32"),
        ({"x": normal(2, 2, 3, 8), **before}, "'past_k' is state"),
        ({}, "missing input 'x'"),
    ]:
        with pytest.raises(RunError, match=message):
            stream.run(feeds)
    with pytest.raises(RunError, match=r"'y' is float32\[2, 2, 3, 8\], but its buffer is"):
        stream.run({"x": normal(2, 2, 3, 8)}, out={"y": normal(2, 2, 4, 8)})
    assert_same_bits(stream.state, before)


def test_first_values_are_checked_and_copied(audio):
    for first, message in [
        ({"x": normal(3, 1, 4)}, "'x' is not state"),
        ({"h": normal(1, 2, 6)}, r"'h' has the shape \[1, 2, 6\]"),
        ({"h": normal(2, 5)}, r"'h': expected float32\[1, b, 5\]"),
        ({"h": normal(1, 2, 5), "tail": normal(3, 4, 2)}, "'b' is 2 in 'h'"),
        ([], "expected a dict"),
    ]:
        with pytest.raises(RunError, match=message):
            audio.start(first)
    h = normal(1, 2, 5)
    stream = audio.start({"h": h, "n": 7})
    h[...] = 0
    stream(normal(3, 2, 4))
    stream.reset()
    assert (stream.state["n"], stream.state["h"].tolist()) == (7, normal(1, 2, 5).tolist())


def test_copies_and_pickles_go_on_alone(attention):
    stream, x = attention.start(), normal(1, 2, 20, 8)
    opening = stream(x)
    twins = [stream.copy(), pickle.loads(pickle.dumps(stream))]
    expected = stream.run({"x": -x})
    for twin in twins:
        assert_same_bits(twin.run({"x": -x}), expected)
        assert_same_bits(twin.state, stream.state)
        twin.reset()
        assert twin(x).tobytes() == opening.tobytes()


def test_a_second_thread_is_refused(attention):
    inside, done, stream = threading.Event(), threading.Event(), attention.start()

    class Slow:
        def __array__(self, *_, **__):
            inside.set()
            done.wait()
            return normal(1, 2, 1, 8)

    thread = threading.Thread(target=stream, args=[Slow()])
    thread.start()
    inside.wait()
    try:
        with pytest.raises(RunError, match="another thread"):
            stream(normal(1, 2, 1, 8))
    finally:
        done.set()
        thread.join()
    assert stream.state["past_k"].shape == (1, 2, 1, 8)


def interrupted(action, moment):
    """Whether `action` reached that moment: the start of a function, or the end of a call to C.
    Those are where Python runs a signal's handler."""
    moments = itertools.count()

    def interrupt(frame, event, _):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("method", ["run", "reset"])
def test_an_interrupt_leaves_the_old_state_or_the_new_or_asks_for_a_reset(slots, method):
    first = {"a": normal(1, 6, 3), "c": normal(1, 6, 3, seed=1)}
    stream, feeds, more = slots.start(first), slot_feeds(1, 2), slot_feeds(3, 4)
    action = {"run": lambda: stream.run(more), "reset": stream.reset}[method]
    _, old = by_hand(slots.run, SLOTS_STATE, first, feeds)
    _, ran = by_hand(slots.run, SLOTS_STATE, old, more)
    allowed = [each["c"].tolist() for each in (old, ran if method == "run" else first)]
    for moment in itertools.count():
        stream.reset()
        stream.run(feeds)
        if not interrupted(action, moment):
            break
        try:
            assert stream.state["c"].tolist() in allowed
        except RunError as error:
            assert "call `reset`" in str(error)
    assert moment > 5


def test_two_outputs_cannot_share_memory(slots):
    feeds = slot_feeds(1, 2) | {"a": normal(1, 6, 3), "c": normal(1, 6, 3, seed=1)}
    rows, columns = normal(1, 7, 3), normal(1, 6, 6)
    for y, other in (
        (rows[:, 1:],) * 2,
        (rows[:, 1:], rows[:, :6]),
        (columns[..., ::2], columns[..., :3]),
    ):
        with pytest.raises(RunError, match=r"buffers of the outputs .* overlap"):
            slots.run(feeds, out={"y": y, "a_next": other})
    woven = {"y": columns[..., ::2], "a_next": columns[..., 1::2]}
    assert_same_bits(slots.run(feeds, out=woven), slots.run(feeds))


def test_a_stream_has_no_buffer_for_its_state(slots):
    with pytest.raises(RunError, match="'a_next' is state, which the stream keeps"):
        slots.start().run(slot_feeds(1, 2), out={"a_next": normal(1, 6, 3)})


def test_outputs_go_to_the_callers_arrays(slots):
    state = {"a": normal(1, 6, 3), "c": normal(1, 6, 3, seed=1)}
    feeds = slot_feeds(1, 2) | state
    expected = slots.run(feeds)
    # C writes the first itself. The second is strided, and the third is an input too.
    out = {"y": normal(1, 6, 3), "c_next": normal(1, 6, 6)[..., ::2], "a_next": state["c"]}
    results = slots.run(feeds, out=out)
    assert all(results[name] is array for name, array in out.items())
    assert_same_bits(results, expected)
    for bad, message in [
        ({"z": normal(1)}, "unknown output 'z'"),
        ({"y": [0.0]}, "must be a writable NumPy array"),
        ({"y": np.zeros((1, 6, 3))}, r"its buffer is float64\[1, 6, 3\]"),
        ({"y": normal(1, 5, 3)}, r"its buffer is float32\[1, 5, 3\]"),
    ]:
        with pytest.raises(RunError, match=message):
            slots.run(feeds, out=bad)
