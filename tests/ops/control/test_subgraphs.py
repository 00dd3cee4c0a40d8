import numpy as np
import pytest
from layers import model_of
from support import build, check, normal, parse

import onnxc


def test_nested_loops_and_branches_with_captures_growing_state_and_zero_trips():
    lines = """
        outer = Neg(x)
        y_grown, y_a, y_b, y_sums = Loop(trips, go, x, x, outer) <body = rows (
            int64 i, bool c, float[?,2] grown, float[n,2] a, float[n,2] b
        ) => (bool c2, float[?,2] longer, float[n,2] b2, float[n,2] a2, float sum) {
            rest = Mod(i, two)
            odd = Cast<to=9>(rest)
            piece = If(odd) <
                then_branch = t () => (float[?,2] both) { both = Concat<axis=0>(outer, a) },
                else_branch = e () => (float[?,2] scaled) {
                    scaled = Loop(i, c, x) <body = inner (int64 j, bool d, float[n,2] v)
                        => (bool d2, float[n,2] w) { d2 = Identity(d) w = Add(v, b) }>
                }>
            longer = Concat<axis=0>(grown, piece)
            sum = ReduceSum<keepdims=0>(longer)
            b2 = Identity(b)
            a2 = Identity(a)
            c2 = Less(i, last)
        }>
    """
    model = model_of("float[n,2] x, int64 trips, bool go", lines, two=2, last=20)
    cases = ((3, 5, True), (2, 0, True), (2, 4, False), (40, 2**62, True), (0, 3, True))
    feeds = ({"x": normal(n, 2), "trips": np.array(t), "go": np.array(go)} for n, t, go in cases)
    check(model, *feeds, atol=1e-3)


def test_branches_may_differ_in_rank_and_an_untaken_one_may_be_unable_to_run():
    lines = """
        rows = Shape<end=1>(x)
        single = Equal(rows, one)
        squeezed = If(single) <
            then_branch = t () => (float[3] a) { a = Squeeze(x, zero) },
            else_branch = e () => (float[n,3] b) { b = Identity(x) }>
        y0 = Relu(squeezed)
        y1 = If(single) <
            then_branch = t () => (float[1,3] a) { a = Neg(x) },
            else_branch = e () => (float[1,3] b) { b = Gather(x, one) }>
    """
    compiled = build(model_of("float[n,3] x", lines, one=[1], zero=[0]))
    one, many = normal(1, 3), normal(4, 3)
    for x, y0, y1 in ((one, one[0], -one), (many, many, many[1:2])):
        got = compiled.run({"x": x})
        assert got["y0"].tolist() == np.maximum(y0, 0).tolist()
        assert got["y1"].tolist() == y1.tolist()
    with pytest.raises(onnxc.RunError, match=r"Gather.*out of range"):
        compiled.run({"x": normal(0, 3)})


STEP = """body = b (float[2] s, float[2] e) => (float[2] next, float[2] out) {
    next = Add(s, e)
    out = Mul(next, gain)
}, num_scan_inputs = 1"""


def test_scan_along_any_axis_in_either_direction():
    line = f"""y0, y1 = Scan(gain, x) <{STEP}, scan_input_axes=[1], scan_input_directions=[1],
        scan_output_axes=[-1], scan_output_directions=[1]>"""
    model = model_of("float[2,t] x, float[2] gain", line)
    compiled = check(model, {"x": normal(2, 5), "gain": normal(2)})
    got = compiled.run({"x": normal(2, 0), "gain": normal(2)})
    assert (got["y0"].tolist(), got["y1"].shape) == (normal(2).tolist(), (2, 0))


def test_scan_of_opset_8_stops_each_sample_at_its_length():
    line = f"y0, y1 = Scan(lengths, first, x) <{STEP}, directions=[1]>"
    inputs = "int64[3] lengths, float[3,2] first, float[3,4,2] x, float[2] gain"
    feeds = {"first": normal(3, 2), "x": normal(3, 4, 2), "gain": normal(2)}
    check(model_of(inputs, line, opset=8), feeds | {"lengths": np.array([4, 1, 3])})


def test_a_first_state_of_data_dependent_size_can_be_read_in_and_after_the_loop():
    model = build(
        parse("""g (float[n] x, int64 trips) => (last, after) {
            zero = Constant<value = float {0}>()
            positive = Greater(x, zero)
            kept = Compress(x, positive)
            last = Loop(trips, "", kept) <body = b (int64 i, bool go, float[] s) => (on, next) {
                on = Identity(go)
                next = Add(s, kept)
            }>
            after = Neg(kept)
        }""")
    )
    for trips in (0, 3):
        last, after = model(np.float32([1, -2, 3]), np.array(trips))
        assert (last.tolist(), after.tolist()) == ([1 + trips, 3 + 3 * trips], [-1, -3])


def test_loops_are_read_as_onnxruntime_reads_them():
    lines = """
        y0 = Loop(trips, "", x) <body = stops (int64 i, bool c, float[n,2] v)
            => (bool more, float[n,2] w) { more = Less(i, two) w = Add(v, v) }>
        y1 = Loop("", "", x) <body = endless (int64 i, bool c, float[n,2] v)
            => (bool more, float[n,2] w) { more = Less(i, trips) w = Add(v, x) }>
        y2 = Loop(two, "") <body = rows (int64[1] i, bool c)
            => (bool more, float[] row) { more = Identity(c) row = Gather(x, i) }>
    """
    model = model_of("float[n,2] x, int64 trips", lines, two=2)
    with pytest.warns(onnxc.ModelWarning) as caught:
        check(model, *({"x": normal(3, 2), "trips": np.array(k)} for k in (0, 2, 7)))
    assert [str(each.message).split("'")[1] for each in caught] == ["Loop_y0", "Loop_y1", "Loop_y2"]
    line = """y = Loop("", "", x) <body = b (int64 i, bool c, float[2] v) => (c, v) {}>"""
    with pytest.raises(onnxc.CompileError, match="never ends"):
        build(model_of("float[2] x", line))


@pytest.mark.parametrize("kind", ["int64", "float", "string"])
def test_a_body_whose_condition_is_not_bool_is_refused(kind):
    line = """y = Loop(two, "", x) <body = b (int64 i, bool c, float[2] v) => (more, w) {
        more = Identity(k) w = Neg(v) }>"""
    with pytest.raises(onnxc.CompileError, match=f"'Loop_y'.*condition must be bool, not {kind}"):
        build(model_of(f"float[2] x, {kind} k", line, two=2))


def test_state_and_scan_outputs_whose_rank_is_known_only_at_run_time():
    lines = """
        total, y1, y2 = Loop(trips, "", start, start) <body = b (
            int64 i, bool c, float[] sum, float[] deep
        ) => (bool more, float[] next, float[] deeper, float[] piece) {
            more = Identity(c)
            next = Add(sum, x)
            deeper = Unsqueeze(deep, zero)
            piece = Squeeze(next)
        }>
        y0 = Neg(total)
    """
    model = model_of("float[n,2] x, int64 trips", lines, start=np.float32(1), zero=[0])
    cases = ((3, 1), (3, 4), (1, 3))
    compiled = check(model, *({"x": normal(n, 2), "trips": np.array(k)} for n, k in cases))
    got = compiled.run({"x": normal(3, 2), "trips": np.array(0)})
    assert (got["y0"].tolist(), got["y1"].tolist(), got["y2"].size) == (-1, 1, 0)
    with pytest.raises(onnxc.RunError, match="limit of 12"):
        compiled.run({"x": normal(3, 2), "trips": np.array(13)})
