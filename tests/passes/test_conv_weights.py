import numpy as np
import pytest
from layers import model_of, operators
from support import check, normal

CONSTANTS = {
    "w": normal(4, 4, 3, 3),
    "halves": normal(4, 2, 2, 2),
    "narrowing": normal(2, 4, 1, 1),
    "widening": normal(40, 2, 1, 1),
    "b": normal(4),
    "variance": normal(4, seed=1) ** 2,
    "channels": normal(4, 1, 1),
    "number": np.float32(3),
    "zero": np.float32(0),
    "taller": normal(1, 1, 4, 1, 1),
}


def model(body):
    return model_of("float[n,4,6,6] x", body.replace(";", "\n"), **CONSTANTS)


def test_linear_work_folds_and_a_shared_weight_stays_as_it_was():
    folded = model("""
        a = Conv(x, w, b); a1 = BatchNormalization(a, b, b, b, variance); a2 = Mul(channels, a1)
        a3 = Sub(a2, channels); y0 = Div(a3, number)
        c = Conv<pads=[1,0,1,0]>(x, w); c1 = Add(c, channels); y1 = Conv(c1, narrowing)
        t = ConvTranspose<group=2, strides=[2,2]>(x, halves); t1 = Add(t, number)
        y2 = Mul(t1, channels)
    """)
    assert operators(folded) == {"Conv": 2, "ConvTranspose": 1}
    check(folded, {"x": normal(2, 4, 6, 6)})


@pytest.mark.parametrize(
    "body",
    [
        "a = Conv(x, w); y = Mul(a, b)",  # along the width, which is as long as the channels
        "a = Conv(x, w); y = Mul(a, taller)",
        "a = Conv(x, w); y = Div(channels, a)",
        "a = Conv(x, w); y = Sub(channels, a)",
        "a = Conv(x, w); y = Div(a, zero)",
        "y0 = Conv(x, w); y1 = Mul(y0, channels)",
        "a = Conv(x, w); y, m, v = BatchNormalization<training_mode=1>(a, b, b, b, variance)",
        "a = Conv(x, w); y = Conv<pads=[1,1,1,1]>(a, narrowing)",
        "a = Conv(x, narrowing); y = Conv(a, widening)",
    ],
)
def test_what_would_be_wrong_or_slower_is_left(body):
    assert operators(model(body)).total() == 2
