import numpy as np
import pytest
from layers import model_of, operators
from support import check, normal

NUMBERS = {"one": 1, "half": 0.5, "root": 2**0.5, "inverse": 0.5**0.5, "near": 1.41}
CONSTANTS = {name: np.float32(n) for name, n in NUMBERS.items()}
GATE = "u = Div(x, root); e = Erf(u); g = Add(e, one);"
SPELLINGS = [
    GATE + "p = Mul(x, g); y = Mul(p, half)",
    GATE + "p = Mul(half, x); y = Mul(p, g)",
    GATE + "p = Mul(g, half); y = Mul(p, x)",
    "u = Mul(inverse, x); e = Erf(u); p = Mul(e, half); g = Add(half, p); y = Mul(x, g)",
]


def model(body):
    return model_of("float[n] x", body.replace(";", "\n"), **CONSTANTS)


@pytest.mark.parametrize("body", SPELLINGS)
def test_each_association_is_recognised(body):
    assert operators(model(body)) == {"Gelu": 1}


def test_a_scaled_argument_keeps_its_value():
    scaled = model("z = Mul(x, near);" + SPELLINGS[0].replace("(x", "(z"))
    assert operators(scaled) == {"Mul": 1, "Gelu": 1}
    check(scaled, {"x": normal(50) * 3})


@pytest.mark.parametrize(
    "change", [("root", "near"), ("half", "near"), ("one", "half"), ("Mul(x, g)", "Mul(u, g)")]
)
def test_lookalikes_are_left(change):
    assert not operators(model(SPELLINGS[0].replace(*change)))["Gelu"]
