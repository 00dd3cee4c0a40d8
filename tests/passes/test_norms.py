import numpy as np
import pytest
from layers import model_of, operators
from quantized import Net
from support import check, normal, runtime_oracle

NUMBERS = {"one": 1, "two": 2, "three": 3, "eps": 1e-3, "inverse_root": -0.5}
CONSTANTS = {name: np.float32(n) for name, n in NUMBERS.items()} | {"g": normal(4)}
INPUT = "float[n,4,4] x"


def spread(tag, axes="[-1]", square="Pow(c#, two)", outer=None):
    return f"""
        m# = ReduceMean<axes={axes}>(x)
        c# = Sub(x, m#)
        s# = {square}
        v# = ReduceMean<axes={outer or axes}>(s#)
        e# = Add(eps, v#)
        r# = Sqrt(e#)
    """.replace("#", tag)


SPELLINGS = [
    spread("a") + "ya = Div(ca, ra)",
    spread("b", "[1]", "Mul(c#, c#)") + "ib = Reciprocal(rb) \n yb = Mul(ib, cb)",
    spread("c", "[2,1]") + "ic = Pow(ec, inverse_root) \n yc = Mul(cc, ic)",
    spread("d", square="Pow(x, two)") + "id = Div(one, rd) \n yd = Mul(x, id)",
    spread("e", "[1]", outer="[2]") + "ye = Div(ce, re)",  # an RMS norm of something centred
    spread("f", square="Mul(c#, c#)")
    + """if = Reciprocal(rf)
        gf = Mul(if, g)
        xf = Mul(x, gf)
        of = Mul(mf, gf)
        bf = Sub(g, of)
        yf = Add(xf, bf)""",
]


def test_each_spelling_is_recognised_and_keeps_its_value():
    model = model_of(INPUT, "\n".join([*SPELLINGS, "ymean = Identity(ma)"]), 13, **CONSTANTS)
    left = operators(model)
    assert (left["onnxc.Normalize"], left["Sqrt"], left["Pow"]) == (len(SPELLINGS), 0, 0)
    check(model, {"x": normal(3, 4, 4) + 2})


@pytest.mark.parametrize(
    "body",
    [
        spread("a", square="Pow(c#, three)") + "y = Div(ca, ra)",
        spread("a") + "y = Div(x, ra)",
        spread("a") + "y = Div(ra, ca)",
        spread("a") + "i = Div(two, ra) \n y = Mul(ca, i)",
        spread("a", outer="[-1], keepdims=0") + "y = Div(ca, ra)",
        spread("a", "[0,2]") + "y = Div(ca, ra)",
    ],
)
def test_lookalikes_are_left(body):
    assert not operators(model_of("float[4,4,4] x", body, 13, **CONSTANTS))["onnxc.Normalize"]


def test_group_norm_as_pytorch_exports_it():
    net = Net()
    x = net.input(normal(2, 6, 5, 7) + 3, ["n", 6, "h", 7])
    grouped = net("InstanceNormalization", net("Reshape", x, [0, 2, -1]), normal(2), normal(2) + 1)
    net.output(net("Reshape", grouped, net("Shape", x)))
    assert net.operators() == ["GroupNorm"]
    net.check(runtime_oracle, 1e-4, 1e-5)
