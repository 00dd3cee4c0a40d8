"""Users' C in modules, bundles and web packages, and the example that PyTorch exported."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import support
from commands import command
from support import assert_same, build, normal

import onnxc
from onnxc import extend

pytestmark = pytest.mark.filterwarnings("ignore:.*no opset import")
EXAMPLE = Path(__file__).parents[2] / "examples/custom_operators"
PLUGIN = "--plugin", EXAMPLE / "operators.py"
ONE_NODE = support.parse('g (float[n] x) => (y) { ["mine"] y = my.Op(x) }')

# Its names are also those of generated C, of libm, and of the other source.
CLASHING = """
#define context 2 /* { */
typedef struct { float low, high; } sizes;
const sizes bounds = {-1, 1};
float measure(float x);
float erff(float x) { return context * measure(x); }
float measure(float x) { return x < bounds.low ? bounds.low : x > bounds.high ? '}' - 124 : x; }

static inline int
split(const float x[], int64_t *restrict signs, size_t count, double *sizes, float most) {
    for (size_t k = 0; k < count; k++) {
        if (x[k] > most) return 7;
        signs[k] = x[k] < 0, sizes[k] = fabs(x[k]);
    }
    return 0;
}
"""


def test_functions_of_elements_and_of_tensors():
    doubled, split = (extend.c_function(name, CLASHING) for name in ("erff", "split"))
    other = extend.c_function("measure", "double measure(double x, int n) { return erf(x) * n; }")

    @extend.op("my", "Op")
    def definition(x, most):
        signs, sizes = split(-x, x.shape, x.shape[0], x.shape, most)
        return extend.exp(doubled(x)) + other(0.5, x.shape[0]), signs, sizes

    model = build(
        support.parse("g (float[n] x, float most) => (a, b, c) { a, b, c = my.Op(x, most) }")
    )
    for x in normal(37), normal(0):
        a, signs, sizes = model(x, np.float32(9))
        assert_same(a, np.exp(2 * x.clip(-1, 1)).astype(float) + math.erf(0.5) * len(x))
        assert_same(signs, (x > 0).astype(np.int64))
        assert_same(sizes, abs(x).astype(float))
    with pytest.raises(onnxc.RunError, match=r"test_c_functions.py:\d+: split .* status 7"):
        model(np.float32([-10]), np.float32(9))


LIBRARY = """
/*
#include "old.h"
*/
#ifdef __cplusplus
extern "C" {
#endif
#define LOCAL static inline
#define EXPORT __attribute__((unused))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
_Static_assert(sizeof(float) == 4, "a, b");
enum { ONE = (1 + 1) / 2, SCALE = %d };
struct pair { float first, second; };
typedef float (*step)(float, int);
ALIGNED(16) const float none[2] = {0, 0}, offset = SCALE;
extern const struct pair both;
extern float f(float x);
float unused(float x);
LOCAL float scaled(float x, int by) { return x * by; };
float (*const steps[])(float, int) = {scaled};
const struct pair both = {ONE, 2};
EXPORT extern float f(float x) {
    const step first = steps[0];
    return first(x, SCALE) * both.first + offset + none[1];
}
#ifdef __cplusplus
}
#endif
"""


def test_two_sources_may_give_the_same_names_to_anything():
    twice, thrice = (extend.c_function("f", LIBRARY % scale) for scale in (2, 3))
    extend.op("my", "Op")(lambda x: thrice(twice(x)))
    assert build(ONE_NODE)(np.float32([1, 2])).tolist() == [15, 21]


def test_a_function_is_called_only_where_it_is_chosen():
    source = "#include <stdlib.h>\nint64_t f(int64_t k) { if (k <= 0) exit(3); return 10 * k; }"
    f = extend.c_function("f", source)

    @extend.op("my", "Op")
    def chosen(x):
        (n,) = x.shape
        return extend.tensor(
            (n,),
            lambda i: (
                extend.where(x[i] >= 1, f(x[i].astype(int)), 0)
                + extend.where(i > 0, f(i), 0)
                + extend.where(n > 3, f(n - 3), 0)
            ),
        )

    assert build(ONE_NODE)(np.float32([2, 0, -1])).tolist() == [20, 10, 20]

    extend.op("my", "Op")(f)
    text = """g (int64[2] x, int64 trips) => (y) {
        y = Loop (trips, "", x) <body = b (int64 k, bool go, int64[2] s) => (go, t) {
            same = my.Op(x)
            t = Add(s, same)
        }>
    }"""
    assert build(support.parse(text))(np.int64([0, 1]), np.array(0)).tolist() == [0, 1]


def test_the_cache_follows_the_source(tmp_path):
    for factor in 2, 3:
        (tmp_path / "f.c").write_text(f"float f(float x) {{ return {factor} * x; }}")
        extend.op("my", "Op")(extend.c_function("f", tmp_path / "f.c"))
        assert onnxc.compile(ONE_NODE)(np.float32([1])).tolist() == [factor]


def test_a_mistake_in_the_c_names_the_node_and_the_line():
    line = sys._getframe().f_lineno + 2
    source = """float f(float x) {
        return undeclared(x);
    }"""
    extend.op("my", "Op")(extend.c_function("f", source))
    with pytest.raises(onnxc.CompileError, match=f"^Op node 'mine': test_c_functions.py:{line}:"):
        onnxc.compile(ONE_NODE)


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("float f(float x);", "defines no function 'f'"),
        ("float f(long x) { return x; }", "the type of 'long x'"),
        ("void f(float x) {}", "must return one of"),
        ("float f(const float *x) { return *x; }", "must write through one"),
        ('#include "mine.h"\nfloat f(float x) { return x; }', 'includes "mine.h"'),
        ("float f(float x) { return x;", "braces do not pair up"),
        ("f.c", "give a file as a pathlib.Path"),
        ("float g(float); float f(float x) { return g(x); }", "declares 'g'"),
        ("extern float g; float f(float x) { return g; }", "declares 'g'"),
        ("#if A\nvoid f(float *y) {}\n#else\nvoid f(double *y) {}\n#endif", "several times"),
        (Path("absent.c"), "absent.c"),
    ],
)
def test_c_that_cannot_be_called_is_refused(source, told):
    with pytest.raises(onnxc.CompileError, match=f"{__file__}:.*{told}"):
        extend.c_function("f", source)


def stored(name):
    return onnx.numpy_helper.to_array(onnx.load_tensor(EXAMPLE / f"data/{name}.pb"))


def test_verify_asks_for_stored_outputs():
    outcome = command("verify", EXAMPLE / "model.onnx", *PLUGIN)
    assert outcome.status == 1 and "give --data" in outcome.err


def test_the_example_as_a_bundle(tmp_path):
    net, flags = tmp_path / "net", "CFLAGS=-std=c99 -pedantic -Wall -Wextra -Werror -O1"
    options = "--emit", "c", "--target", "generic", "--dim", "time=7", "-o", net
    assert command("compile", EXAMPLE / "model.onnx", *PLUGIN, *options).status == 0
    stored("input_0").tofile(net / "x")
    for step in ["make", "net_demo", flags], ["./net_demo", "x", "y"]:
        subprocess.run(step, cwd=net, check=True, timeout=120)
    assert_same(np.fromfile(net / "y", np.float32), stored("output_0").ravel())


@pytest.mark.zig
@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_the_example_as_a_web_package(tmp_path):
    options = "--emit", "web", "-o", tmp_path / "net"
    assert command("compile", EXAMPLE / "model.onnx", *PLUGIN, *options).status == 0
    (tmp_path / "run.mjs").write_text(f"""
        import {{ load }} from "./net/net.mjs";
        const x = {{ data: new Float32Array({stored("input_0").ravel().tolist()}), dims: [7, 8] }};
        console.log(JSON.stringify([...(await (await load()).run({{ x }})).y.data]));""")
    printed = subprocess.check_output(["node", tmp_path / "run.mjs"], timeout=120)
    assert_same(np.float32(json.loads(printed)), stored("output_0").ravel())


@pytest.mark.torch
def test_a_new_export_agrees_with_pytorch(tmp_path):
    subprocess.run([sys.executable, EXAMPLE / "export.py", tmp_path], check=True, timeout=600)
    outcome = command("verify", tmp_path / "model.onnx", *PLUGIN, "--data", tmp_path / "data")
    assert outcome.status == 0, outcome
