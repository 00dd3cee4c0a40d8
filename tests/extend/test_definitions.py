"""The language of custom operators against NumPy, their mistakes, and the cache."""

import inspect

import numpy as np
import pytest
import support
from commands import command, saved
from support import assert_same, build, generate, methods, normal

import onnxc
from onnxc import extend
from onnxc.ops import registry
from onnxc.toolchain import cache

pytestmark = pytest.mark.filterwarnings("ignore:.*no opset import")


def model_of(inputs, outputs=1, attributes=""):
    names = ", ".join(f"y{k}" for k in range(outputs))
    operands = ", ".join(each.split()[-1] for each in inputs)
    node = f'["mine"] {names} = my.Op {attributes} ({operands})'
    return support.parse(f"g ({', '.join(inputs)}) => ({names}) {{ {node} }}")


def formulas(e, x, w, k):
    """The same text for NumPy and for onnxc."""
    return (
        2 - x / (1 + e.exp(-1.5 * x)) + e.sqrt(2.0) * x**2 + e.tanh(x) * abs(x) ** 1.3,
        e.where((x > 0) & (k != 1), e.log1p(e.abs(x)), e.minimum(x, -0.5)),
        x % 0.75 + x // -0.5 + e.floor(x) + e.round(3 * x),
        x - e.mean(x, axis=-1, keepdims=True) + e.sum(x * x) / x.shape[-1],
        e.max(x, axis=1) + e.prod(x, axis=(1,)),
        e.sum(x > 0, axis=0),
        (k // -2 + k % 3) << 2 | 1,
        (x > 0) * (x < 1) + (x < -1),
        x // np.inf + e.minimum(e.maximum(x // 0, -9), 9),
        x @ w + np.float32([1, 2, 3]),
    )


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_formulas_agree_with_numpy_on_open_and_empty_sizes():
    extend.op("my", "Op")(lambda *inputs: formulas(extend, *inputs))
    model = build(model_of(["float[n,m] x", "float[m,3] w", "int32[m] k"], 10))
    for n, m in (3, 37), (1, 1), (0, 5):
        inputs = normal(n, m), normal(m, 3), np.arange(m, dtype=np.int32) - 2
        for got, want in zip(model(*inputs), formulas(np, *inputs), strict=True):
            assert_same(got, want.astype(np.float32) if want.dtype == float else want, atol=1e-4)


def test_indices_are_checked_unless_where_rules_them_out():
    @extend.op("my", "Op")
    def shifted(x, positions):
        (n,) = x.shape
        extend.require(n >= 2, "it needs {two} values, 100%")
        return (
            extend.tensor((n,), lambda i: extend.where(i < 1, x[-1], x[i - 1]) + i / n),
            extend.tensor(positions.shape, lambda i: x[positions[i]]),
            extend.tensor((extend.sum(positions),), lambda i: i),
        )

    model, x = build(model_of(["float[n] x", "int64[m] positions"], 3)), normal(37)
    rolled, gathered, counted = model(x, np.int64([36, 0, 2]))
    assert_same(rolled, np.roll(x, 1) + np.arange(37, dtype=np.float32) / 37)
    assert_same(gathered, x[[36, 0, 2]])
    assert_same(counted, np.arange(38))
    place = r"'mine': test_definitions.py:\d+: "
    for wrong in 37, -1:
        with pytest.raises(onnxc.RunError, match=f"{place}the index {wrong} is out of range"):
            model(x, np.int64([5, wrong]))
    with pytest.raises(onnxc.RunError, match=place + "it needs {two} values, 100%"):
        model(x[:1], np.int64([0]))


def test_where_guards_an_index_into_an_array_or_a_tensor_that_is_not_stored():
    @extend.op("my", "Op")
    def swapped(x, *, table):
        (n,), table = x.shape, extend.where(True, table, 0)
        ramp = extend.tensor((n,), lambda i: i * 1.0)
        return (
            extend.tensor((n,), lambda i: extend.where(i ^ 1 < n, ramp[i ^ 1], -1)),
            extend.tensor((n - 1,), lambda i: extend.where(i < 2, table[i], 0)),
        )

    model = build(model_of(["float[n] x"], 2, "<table=int32[2] {7, 8}>"))
    assert [y.tolist() for y in model(normal(5))] == [[1, 0, 3, 2, -1], [7, 8, 0, 0]]
    with pytest.raises(onnxc.RunError, match=r"test_definitions.py:\d+: a size is -1"):
        model(normal(0))


def test_skipped_inputs_and_outputs_in_a_branch_and_a_loop():
    extend.op("my", "Op")(lambda x, gain=2, *more: (x, x * (gain or 3) + sum(more)))
    text = """g (float[n] x, bool c, int64 trips) => (y, z) {
        y = If (c) <then_branch = a () => (p) { "", p = my.Op(x, "", x, x) },
                    else_branch = b () => (q) { q = Neg(x) }>
        z = Loop (trips, "", x) <body = b (int64 k, bool go, float[n] s) => (go, t) {
            "", t = my.Op(s, "")
        }>
    }"""
    y, z = build(support.parse(text))(x := normal(5), np.array(True), np.array(3))
    assert_same([y, z], [5 * x, 8 * x])


def test_padding_costs_no_check():
    @extend.op("my", "Op")
    def padded(x):
        (n,) = x.shape
        return extend.tensor((n + 2,), lambda i: extend.where((i > 0) & (i <= n), x[i - 1], 0))

    assert "out of range" not in generate(model_of(["float[n] x"])).sources[0].text


def test_it_fuses_with_its_neighbours_and_reaches_the_tuned_kernels():
    extend.op("my", "Op")(lambda x, w: extend.sigmoid(x @ w))
    text = "g (float[n,64] x) => (y) { t = my.Op(x, w) y = Relu(t) }"
    plain = "g (float[n,64] x) => (y) { y = MatMul(x, w) }"
    (method,) = methods(support.parse(text, w=normal(64, 64)))
    assert [method] == methods(support.parse(plain, w=normal(64, 64))) != ["loop"]


def test_it_replaces_a_standard_operator_that_a_pass_would_rewrite():
    extend.op("ai.onnx", "Mul")(lambda a, b: a - b)
    text = "g (float16[1,1,3] x) => (y) { t = Conv(x, w) y = Mul(t, c) }"
    model = build(support.parse(text, w=np.float16([[[2]]]), c=np.float16(5)))
    assert_same(model(np.float16([[[1, 2, 3]]])), np.float16([[[-3, -1, 1]]]))


MISTAKES = {
    "NameError": lambda x: x + missing,  # noqa: F821
    "only at run time": lambda x: x if x[0, 0] > 0 else -x,
    "Python cannot use": lambda x: [x for _ in range(x.shape[0])],
    "one integer for each axis": lambda x: x[:, 0],
    "the index 3 is out of range": lambda x: x[0, 3],
    "an index must be one integer": lambda x: x[0, 0.5],
    "do not broadcast": lambda x: x + np.zeros(4, np.float32),
    "a whole tensor cannot depend": lambda x: extend.tensor((2,), lambda i: (x * i)[0, 0]),
    "must give one element": lambda x: extend.tensor((2,), lambda i: x),
    "a size cannot depend": lambda x: extend.tensor((2,), lambda i: extend.tensor((i,), abs)),
    "300 does not fit in uint8": lambda x: x.astype(np.uint8) + 300,
    "the axis 2 is outside": lambda x: extend.sum(x, axis=2),
    "limit of 100 operations": lambda x: x * sum(x[0, 0] * k for k in range(200)),
    "NumPy cannot use a tensor": lambda x: np.exp(x),
    "To index an array": lambda x: extend.tensor((2,), lambda i: np.ones(2)[i]),
    "three is wrong": lambda x: extend.require(x.shape[1] == 4, "three is wrong"),
}


@pytest.mark.parametrize("told", MISTAKES)
def test_a_mistake_names_the_node_and_the_line(told):
    extend.op("my", "Op")(MISTAKES[told])
    line = inspect.getsourcelines(MISTAKES[told])[1]
    with pytest.raises(onnxc.CompileError, match=f"Op node 'mine': {__file__}:{line}: .*{told}"):
        onnxc.compile(model_of(["float[n,3] x"]))


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (lambda x: x, "unexpected keyword argument 'gain'"),
        (lambda x, y, *, gain: x, "missing a required argument: 'y'"),
        (lambda x, *, gain: None, "returns nothing"),
        (lambda x, *, gain: "x", "not str"),
        (lambda x, *, gain: (), "gives 0 output"),
    ],
)
def test_a_definition_that_does_not_fit_its_node_is_refused(function, told):
    extend.op("my", "Op")(function)
    with pytest.raises(onnxc.CompileError, match=f"Op node 'mine': {__file__}:.*{told}"):
        generate(model_of(["float[3] x"], attributes="<gain=2.0>"))


def test_a_definition_that_does_not_fit_is_refused_in_a_branch_too():
    extend.op("my", "Op")(lambda x, y: x)
    text = """g (float[n] x, bool c) => (y) {
        y = If (c) <then_branch = a () => (p) { p = my.Op(x) },
                    else_branch = b () => (q) { q = Neg(x) }>
    }"""
    with pytest.raises(onnxc.CompileError, match="missing a required argument: 'y'"):
        generate(support.parse(text))


def test_a_tensor_that_is_kept_for_another_node_is_refused():
    kept = {}
    extend.op("my", "Op")(lambda x: x + kept.setdefault("double", 2 * x))
    with pytest.raises(onnxc.CompileError, match=f"{__file__}:.*kept from an earlier call"):
        generate(support.parse("g (float[n] x) => (y) { t = my.Op(x) y = my.Op(t) }"))


def test_the_cache_tells_which_operator_is_replaced():
    model = support.parse("g (float[1] x) => (a, b) { a = Neg(x) b = Sign(x) }")
    for name, want in ("Neg", [[3], [1]]), ("Sign", [[-3], [3]]):
        registry.CUSTOM.clear()
        extend.op("", name)(lambda x: x)
        assert [y.tolist() for y in onnxc.compile(model)(np.float32([3]))] == want


def test_the_cache_follows_whatever_a_definition_reads(monkeypatch):
    table = np.float32([1, 2])
    extend.op("my", "Op")(lambda x: x * table)
    model, x = model_of(["float[2] x"]), np.float32([3, 3])
    assert onnxc.compile(model)(x).tolist() == [3, 6]
    table[1] = 5
    assert onnxc.compile(model)(x).tolist() == [3, 15]
    extend.op("my", "Op")(lambda x: x + table)
    assert onnxc.compile(model)(x).tolist() == [4, 8]

    extend.op("my", "Unused")(abs)
    monkeypatch.setattr(cache, "store", None)
    assert onnxc.compile(model)(x).tolist() == [4, 8]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (None, "plugin.py' is not a file"),
        ("x = 1\ndef f(:\n", "plugin.py:2: invalid syntax"),
        ("import json\n\njson.loads('')", "plugin.py:3: JSONDecodeError"),
        ("from onnxc import extend\nextend.op('Op', 1)", "plugin.py:2: extend.op takes"),
        ("import sys\nsys.exit(0)", "plugin.py:2: SystemExit"),
        ("from onnxc import extend\nextend.op('me', 'Op')(abs)", "so far are me.Op."),
        ("", "see docs/custom-operators.md"),
    ],
)
def test_a_faulty_plugin_gets_a_message(tmp_path, text, told):
    if text is not None:
        (tmp_path / "plugin.py").write_text(text)
    model = saved(model_of(["float[3] x"]), tmp_path)
    outcome = command("inspect", model, "--plugin", tmp_path / "plugin.py")
    assert outcome.status == 1 and told in outcome.err
