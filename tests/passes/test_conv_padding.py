import numpy as np
import pytest
from layers import model_of, operators
from support import check, normal


def model(pad, conv="Conv", pads=(0, 0, 1, 2, 0, 0, 0, 3), opset=21):
    constants = {"w": normal(3, 2, 3, 3), "pads": np.array(pads), "one": np.float32(1)}
    constants |= {"axes": np.array([-1, 2]), "few": np.array([1, 2, 0, 3])}
    return model_of("float[1,2,h,v] x", f"p = {pad} \n y = {conv}(p, w)", opset, **constants)


@pytest.mark.parametrize(
    ("pad", "opset"), [('Pad(x, few, "", axes)', 21), ("Pad<pads=[0,0,1,2,0,0,0,3]>(x)", 10)]
)
def test_zeros_join_the_convolutions_own_padding(pad, opset):
    padded = model(pad, "Conv<pads=[1,0,2,1], strides=[2,1]>", opset=opset)
    assert operators(padded) == {"Conv": 1}
    check(padded, {"x": normal(1, 2, 5, 4)})


@pytest.mark.parametrize(
    "other",
    [
        model("Pad(x, pads, one)"),
        model('Pad<mode="edge">(x, pads)'),
        model("Pad(x, pads)", 'Conv<auto_pad="SAME_UPPER">'),
        model("Pad(x, pads)", pads=(0, 0, -1, 2, 0, 0, 0, 3)),
        model("Pad(x, pads)", pads=(1, 0, 1, 2, 0, 0, 0, 3)),
    ],
)
def test_other_padding_is_left(other):
    assert operators(other) == {"Pad": 1, "Conv": 1}
