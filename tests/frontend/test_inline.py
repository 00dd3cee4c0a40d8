import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

from onnxc.errors import CompileError
from onnxc.frontend.inline import expand, to_proto
from onnxc.frontend.load import load
from onnxc.frontend.model import ModelNode

IMPORTS = 'opset_import: ["": 18, "my": 1]'
X = np.float32([-2, -1, 3])


def model_of(body, *functions):
    text = f"<ir_version: 10, {IMPORTS}> g (float[3] x) => (float[3] y) {{ {body} }}"
    for function in functions:
        overload, _, function = function.rpartition("|")
        text += f'\n<domain: "my", overload: "{overload}", {IMPORTS}> {function}'
    return onnx.parser.parse_model(text)


def run_inlined(body, *functions):
    model = model_of(body, *functions)
    nodes = load(model).graph.nodes
    del model.functions[:], model.graph.node[:]
    model.graph.node.extend(map(to_proto, nodes))
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})[0]


def test_nested_calls_with_references_and_defaults():
    y = run_inlined(
        "a = my.Outer<slope = 0.5>(x)  b = my.Outer(x)  c = my.Bare(x)  y = Sum(a, b, c)",
        "Outer <slope> (x) => (y) { a = my.Inner<k: float = @slope>(x)  y = Add(a, a) }",
        "Inner <k: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @k>(x) }",
        "Bare <k> (x) => (y) { y = LeakyRelu<alpha: float = @k>(x) }",
    )
    np.testing.assert_allclose(y, np.where(X < 0, 1 + 0.5 + 0.01, 5) * X, rtol=1e-6)


def test_skipped_and_passed_through_operands():
    y = run_inlined(
        'k = Constant<value_float = 1.0>()  a, , b, c = my.F(x, "", k)  y = Sum(a, b, c)',
        "F (v, low, high, extra) => (r, s, v, r) { s = Clip(v, low, high)  r = Neg(s) }",
    )
    np.testing.assert_array_equal(y, X - 2 * np.minimum(X, 1))


def test_overloads_and_clashing_names():
    y = run_inlined(
        '[f] a = my.F:neg(x)  "f/t" = Add(a, a)  b = my.F:abs(x)  y = Mul("f/t", b)',
        "neg|F (x) => (y) { t = Neg(x)  y = Identity(t) }",
        "abs|F (x) => (y) { t = Abs(x)  y = Identity(t) }",
    )
    np.testing.assert_array_equal(y, -2 * X * np.abs(X))


def test_subgraphs_in_functions_and_as_attributes():
    y = run_inlined(
        """t = Abs(x)
        a = my.F<flag = 1, other = o () => (float[3] r) { r = Neg(t) }>(x)
        b = my.F<flag = 0, other = o () => (float[3] r) { r = my.Twice(t) }>(x)
        y = Sub(a, b)""",
        """F <flag, other> (x) => (y) {
            t = Mul(x, x)  k = Constant<value_int: int = @flag>()  c = Cast<to = 9>(k)
            y = If(c) <then_branch = b () => (float[3] a) { a = my.Twice(t) },
                       else_branch: graph = @other> }""",
        "Twice (x) => (y) { y = Add(x, x) }",
    )
    np.testing.assert_array_equal(y, 2 * X * X - 2 * np.abs(X))


def test_a_function_has_its_own_opset():
    model = model_of("a = my.F(x)  y = Neg(a)", "F (x) => (y) { y = Softmax(x) }")
    model.functions[0].opset_import[0].version = 11
    assert [node.opset for node in load(model).graph.nodes] == [11, 18]


def chain(levels, body):
    functions = [
        f"F{k} (x) => (y) {{ {body.replace('#', f'my.F{k + 1}')} }}" for k in range(levels)
    ]
    return [*functions, f"F{levels} (x) => (y) {{ y = Neg(x) }}"]


@pytest.mark.parametrize(
    ("call", "functions", "message"),
    [
        ("(x)", ["F0 (x) => (y) { y = my.G(x) }", "G (x) => (y) { y = my.F0(x) }"], "recursive"),
        ("(x)", chain(22, "a = #(x)  y = #(a)"), "limit of 1000000 nodes"),
        ("(x)", chain(2000, "y = #(x)"), "limit of 24 levels"),
        ("(x)", ["F0 (v) => (y) { y = Neg(x) }"], "reads 'x'"),
        ("(x)", ["F0 (v) => (y) { z = Neg(v) }"], "output 'y'"),
        ("(x, x)", chain(0, ""), "2 inputs"),
        ("<k = 1>(x)", chain(0, ""), "no attribute 'k'"),
    ],
)
def test_bad_functions(call, functions, message):
    with pytest.raises(CompileError, match=message):
        load(model_of(f"y = my.F0{call}", *functions))


def test_expand_binds_attributes_and_schema_defaults():
    function = onnx.defs.get_schema("HardSigmoid", 18).function_body
    call = ModelNode("n", "HardSigmoid", "", 18, ["in"], ["out"], {"alpha": 0.25})
    body = expand(function, call, {"": 18})
    model = model_of("")
    model.graph.input[0].name, model.graph.output[0].name = *function.input, *function.output
    model.graph.node.extend(map(to_proto, body.nodes))
    [y] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(y, np.clip(0.25 * X + 0.5, 0, 1))


def test_expand_leaves_out_skipped_operands():
    call = ModelNode("n", "LayerNormalization", "", 18, ["x", "w", ""], ["y", "", "inverse"])
    types = [helper.make_tensor_type_proto(1, None).SerializeToString()] * 2
    function = onnx.FunctionProto.FromString(
        onnx.defs.get_schema(call.op_type, 18).get_context_dependent_function_with_opset_version(
            18, to_proto(call).SerializeToString(), types
        )
    )
    body = expand(function, call, {"": 18})
    assert [value.name for value in body.inputs] == ["X", "Scale"]
    assert [value.name for value in body.outputs] == ["Y", "InvStdDev"]


def test_an_empty_list_takes_its_type_from_the_schema():
    call = ModelNode("n", "Constant", "", 18, [], ["y"], {"value_floats": []})
    assert to_proto(call).attribute[0].type == onnx.AttributeProto.FLOATS
