import numpy as np
import pytest
from node_lists import assert_run_fails, check_and_fold, formulas, ints, model_of
from support import build, check, normal, parse

REDUCTIONS = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Mean": np.mean,
    "Max": np.max,
    "L1": lambda x, axes: np.sum(abs(x), axes),
    "L2": lambda x, axes: np.sqrt(np.sum(x * x, axes)),
    "LogSum": lambda x, axes: np.log(np.sum(x, axes)),
    "LogSumExp": np.logaddexp.reduce,
}


def test_reductions_over_an_axis_given_at_run_time():
    nodes = "\n".join(f"Reduce{name} <keepdims=0> (x, axes)" for name in REDUCTIONS)
    extreme = np.float32([[1000, 1001], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 1]])
    feeds = [{"x": x, "axes": ints(a)} for x in (extreme, normal(3, 20)) for a in (-1, 0)]
    oracle = formulas(lambda x, axes: [f(x, axes[0]) for f in REDUCTIONS.values()])
    check_and_fold(model_of("float[A,B] x, int64[1] axes", nodes), *feeds, oracle=oracle)


def test_integers_do_not_overflow_on_the_way():
    nodes = "ReduceMean <keepdims=0> (x)\nReduceL2 <keepdims=0> (x)\n"
    nodes += "ReduceL1 <noop_with_empty_axes=1> (x)"
    x = np.int32([-3, -4]) * 400_000_000
    want = [np.int32(-1_400_000_000), np.int32(2_000_000_000), -x]
    check_and_fold(model_of("int32[2] x", nodes), {"x": x}, oracle=lambda *_: want)


def test_positions_of_extremes_with_ties_and_nan():
    nodes = """
        ArgMax <axis=1, keepdims=0> (x)
        ArgMin <axis=-1, keepdims=0, select_last_index=1> (x)
        Hardmax(x)
    """
    x = np.float32([[1, 3, 3, 1], [0, np.nan, 5, np.nan], [-np.inf] * 4])

    def want(x):
        n = x.shape[1]
        return [x.argmax(1), n - 1 - x[:, ::-1].argmin(1), np.eye(n, dtype="f")[x.argmax(1)]]

    feeds = {"x": x}, {"x": normal(2, 70)}
    compiled = check_and_fold(model_of("float[A,B] x", nodes), *feeds, oracle=formulas(want))
    assert_run_fails(compiled, {"x": normal(2, 0)}, "is empty")


def test_old_hardmax_flattens():
    check(model_of("float[2,3,4] x", "Hardmax(x)", opset=11), {"x": normal(2, 3, 4)})


def test_the_mean_of_a_large_channels_last_image_keeps_its_precision():
    model = parse("""g (float[1, h, w, 8] x) => (y) {
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        y = GlobalAveragePool(planes)
    }""")
    x = np.full((1, 300, 400, 8), 0.1, np.float32)
    np.testing.assert_allclose(build(model)(x), 0.1, rtol=2e-5)


@pytest.mark.parametrize("target", [None, "generic"])
def test_the_error_of_a_sum_does_not_grow_with_its_length(target):
    """Checked loads, a vector loop, and columns side by side. Equal terms all round one way."""
    nodes = "g = Gather(x, i)\nReduceMean(g)\nReduceMean(x)\nReduceMean(rows, zero)"
    model = model_of("float[n] x, int64[n] i, float[n,8] rows", nodes, zero=ints(0))
    compiled = build(model, target)
    for n in (1, 1024, 1025, 1_000_003):
        x = np.full(n, 0.1, np.float32)
        for mean in compiled(x, np.arange(n), np.full((n, 8), x[0])):
            np.testing.assert_allclose(mean, x[0], rtol=2e-5)


def test_long_rows_of_doubles_count_every_element():
    """Row k is all ones but for its element k, so no total and no tail can be dropped."""
    names = "Sum", "Prod", "Max", "L1"
    nodes = "\n".join(f"Reduce{name} <keepdims=0> (x, last)" for name in names)
    rows = (np.where(np.eye(n), odd, 1.0) for n in (15, 64, 83) for odd in (3, np.nan))
    oracle = formulas(lambda x: [REDUCTIONS[name](x, -1) for name in names])
    model = model_of("double[A,B] x", nodes, last=ints(-1))
    check(model, *({"x": x} for x in rows), oracle=oracle, rtol=0, atol=0)
