import numpy as np
import pytest
from layers import model_of, operators
from support import check, normal

from onnxc import RunError

INPUTS = "float[b,2,m,4] q, float[b,2,4,n] k, float[b,2,n,3] v, float[b,1,rows,columns] mask"
CONSTANTS = {"c": np.float32(0.6), "zero": np.float32(0), "w": normal(6, 5)}
PLAIN = "s = MatMul(q, k); t = Div(s, c); u = Add(t, mask); p = Softmax(u); y = MatMul(p, v)"


def model(body):
    return model_of(INPUTS, body.replace(";", "\n"), **CONSTANTS, rest=np.array([-1]))


def feeds(queries, keys, rows, columns):
    return {
        "q": normal(2, 2, queries, 4),
        "k": normal(2, 2, 4, keys),
        "v": normal(2, 2, keys, 3),
        "mask": normal(2, 1, rows, columns),
    }


def test_split_scales_two_biases_and_rows_of_nan():
    body = """q1 = Mul(q, c); k1 = Mul(c, k); s = MatMul(q1, k1); t = Add(mask, s); u = Add(t, mask)
        p = Softmax(u); bad = IsNaN(p); clean = Where(bad, zero, p); y = MatMul(clean, v)"""
    assert operators(model(body)) == {"Add": 1, "onnxc.Attention": 1}
    hidden = feeds(3, 5, 3, 5)
    hidden["mask"][1, 0, 2] = -np.inf
    check(model(body), hidden, feeds(3, 5, 1, 5), feeds(1, 5, 4, 1))


def test_a_projection_settles_the_number_of_queries():
    body = PLAIN.replace("y =", "heads =")
    body += """; turned = Transpose<perm=[0,2,1,3]>(heads); b = Shape<end=1>(q)
        m = Shape<start=2, end=3>(q); shape = Concat<axis=0>(b, m, rest)
        merged = Reshape(turned, shape); y = MatMul(merged, w)"""
    assert operators(model(body))["onnxc.Attention"] == 1
    compiled = check(model(body), feeds(3, 5, 3, 5), feeds(3, 2, 1, 2))
    with pytest.raises(RunError):
        compiled.run(feeds(1, 5, 4, 5))


def test_a_mask_added_between_reshapes():
    body = """s = MatMul(q, k) \n parted = Reshape(s, four) \n t = Add(parted, mask)
        u = Reshape(t, three) \n p = Softmax(u) \n y = MatMul(p, v)"""
    shapes = {"q": (6, 3, 4), "k": (6, 4, 5), "v": (6, 5, 2), "mask": (2, 1, 3, 5)}
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    folded = model_of(inputs, body, four=np.array([2, 3, 3, 5]), three=np.array([6, 3, 5]))
    assert operators(folded)["onnxc.Attention"] == 1
    check(folded, {name: normal(*shape) for name, shape in shapes.items()})


@pytest.mark.parametrize(
    "body",
    [
        PLAIN.replace("Softmax", "Softmax<axis=2>"),
        PLAIN + "; y1 = Identity(p)",
        PLAIN + "; y1 = Relu(t)",
        PLAIN.replace("Div(s, c)", "Div(c, s)"),
        PLAIN.replace("y = MatMul(p", "bad = IsNaN(p); r = Where(bad, c, p); y = MatMul(r"),
    ],
)
def test_lookalikes_and_scores_that_others_read_are_left(body):
    assert operators(model(PLAIN)) == {"onnxc.Attention": 1}
    assert not operators(model(body))["onnxc.Attention"]
