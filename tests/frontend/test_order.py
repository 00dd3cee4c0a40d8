from itertools import pairwise

import onnx
import pytest

from onnxc.errors import CompileError, ModelWarning
from onnxc.frontend.load import load

HEADER = '<opset_import: ["": 18]> g (bool c, float x) => (float y)'


def graph_of(text):
    return load(onnx.parser.parse_model(HEADER + text)).graph


def test_captures_count_as_uses_and_dead_nodes_go():
    with pytest.warns(ModelWarning, match="choose.*reads '[ab]'"):
        graph = graph_of("""<float k = {1}, float unused = {2}> {
            [choose] y = If(c) <
                then_branch = t () => (float r) { r = If(c) <
                    then_branch = t () => (float a) {},
                    else_branch = e () => (float s) { s = Add(b, k)  z = Neg(dead) }> },
                else_branch = e () => (float x) {}>
            b = Abs(x)  dead = Neg(unused)  a = Neg(x)
        }""")
    assert [node.name for node in graph.nodes] == ["Abs_b", "Neg_a", "choose"]
    assert list(graph.constants) == ["k"]
    assert sorted(graph.nodes[-1].attributes["then_branch"].captures) == ["a", "b", "c", "k"]
    assert graph.captures == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{ y = Neg(a)  a = Abs(b)  b = Exp(a) }", "cycle: node 'Abs_a'.*Exp_b"),
        ("{ y = Neg(y) }", "cycle"),
        ("{ y = Neg(lost) }", "Neg_y.*'lost'"),
        ("{ z = Neg(x) }", "output 'y'"),
        ("{ y = Neg(x)  y = Abs(x) }", "'y' is defined twice.*Neg_y.*Abs_y"),
        ("{ x = Not(c)  y = Abs(x) }", "'x' is defined twice"),
        ("<float k = {1}, float k = {2}> { y = Neg(k) }", "'k'.*defined twice"),
        ("{ y = If(c) <then_branch = t () => (float r) { r = Neg(x) x = Not(c) }> }", "twice"),
    ],
)
def test_bad_names(text, message):
    with pytest.raises(CompileError, match=message):
        graph_of(text)


def test_a_long_chain_in_reverse():
    names = ["x", *(f"v{k}" for k in range(5000)), "y"]
    lines = [f"{target} = Neg({source})" for source, target in pairwise(names)]
    with pytest.warns(ModelWarning):
        graph = graph_of("{" + "\n".join(reversed(lines)) + "}")
    assert [node.outputs[0] for node in graph.nodes] == names[1:]
