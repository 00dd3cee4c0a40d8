import numpy as np
import pytest
from layers import model_of
from support import check, generate, normal

from onnxc import RunError

INPUTS = "float[n,48] x, int64[e] source, int64[e] target, float[e,1] strength, float[n,1] degree"
LAYER = """
    rows = Gather(x, source)
    messages = Mul(strength, rows)
    size = Shape(messages)
    column = Unsqueeze(target, one)
    index = Expand(column, size)
    all = Shape(x)
    zeros = ConstantOfShape(all)
    sums = ScatterElements<reduction="add">(zeros, index, messages)
    means = Div(sums, degree)
    y = Gemm<transB=1>(means, w, b)
"""


def layer(body=LAYER):
    return model_of(INPUTS, body, one=[1], w=normal(5, 48), b=normal(5), gain=normal(48))


def graph(nodes, edges):
    source, target = np.random.default_rng(0).integers(-nodes, nodes, (2, edges))
    features = {"x": normal(nodes, 48), "degree": 1 + abs(normal(nodes, 1))}
    return features | {"source": source, "target": target, "strength": normal(edges, 1)}


def is_projected_first(model):
    kernels = generate(model).sources[0].kernels
    product = next(k for k, kernel in enumerate(kernels) if kernel.method == "gemm")
    return product < len(kernels) - 1


def test_edges_carry_the_projected_features():
    assert is_projected_first(layer())
    compiled = check(layer(), graph(7, 30), graph(9, 2), atol=1e-4)
    for name, operator in (("source", "Gather"), ("target", "ScatterElements")):
        with pytest.raises(RunError, match=f"{operator}.*index 7 is out of range"):
            compiled.run(graph(7, 2) | {name: np.array([0, 7])})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"add"', '"max"'),
        ("ConstantOfShape", "ConstantOfShape<value=float[1] {1}>"),
        ("(zeros, index", "(x, index"),
        ("Div(sums, degree)", "Div(degree, sums)"),
        ("Div(sums, degree)", "Div(sums, gain)"),
        ("Mul(strength, rows)", "Relu(rows)"),
        ("transB=1", "transB=1, alpha=2.0"),
    ],
)
def test_other_work_keeps_its_order(old, new):
    assert not is_projected_first(layer(LAYER.replace(old, new)))
