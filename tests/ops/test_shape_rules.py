"""Shapes that converters have got wrong: broadcasts, joins, permutations and new axes."""

import numpy as np
import pytest
from layers import each, model_of
from support import check, generate, normal

from onnxc import CompileError


def declared(shapes):
    return ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())


def check_on(shapes, body, **constants):
    feeds = {name: normal(*shape) for name, shape in shapes.items()}
    check(model_of(declared(shapes), body, **constants), feeds)


def test_broadcasts_align_at_the_last_axis_and_stretch_both_operands():
    body = each("Add(image, bias)", "Mul(cube, gain)", "Add(column, row)", "Add(y2, last)")
    body += """
        real = DequantizeLinear(codes, step)
        ya = Mul(real, image)
        yb = Mul(real, bias)
        mixed = Conv(image, w)
        part = Slice(mixed, start, end, axis)
        yc = Add(part, strip)
    """
    shapes = {"image": (1, 3, 4, 4), "cube": (3, 2, 2), "strip": (1, 1, 2, 4)}
    shapes |= {"column": (1, 7, 1, 1), "row": (1, 1, 7, 2), "last": (2,)}
    constants = {"bias": normal(1, 3, 1, 1), "gain": normal(3, 1, 1), "w": normal(2, 3, 1, 1)}
    constants |= {"codes": np.int8(normal(1, 3, 4, 4) * 30), "step": np.float32(0.1)}
    check_on(shapes, body, **constants, start=[1], end=[3], axis=[2])


def test_joins_permutations_and_new_axes():
    body = each(
        "Concat<axis=3>(five, other, other)",
        "Concat<axis=-3>(cube, taller)",
        "Concat<axis=-1>(cube, wider)",
        "Transpose<perm=[1,0]>(matrix)",
        "Transpose<perm=[2,0,1]>(cube)",
        "Transpose<perm=[1,3,0,2]>(four)",
        "Unsqueeze(matrix, first)",
        "Unsqueeze(matrix, middle)",
        "Unsqueeze(matrix, last)",
        "Unsqueeze(matrix, lowest)",
        "Reshape(four, rows)",
        "Gemm<transB=1>(y10, w)",
    )
    shapes = {"five": (2, 1, 2, 3, 4), "other": (2, 1, 2, 1, 4), "four": (2, 3, 4, 5)}
    shapes |= {"cube": (2, 3, 4), "taller": (5, 3, 4), "wider": (2, 3, 1), "matrix": (3, 5)}
    axes = {"first": [0], "middle": [-2], "last": [2], "lowest": [-3]}
    check_on(shapes, body, **axes, rows=[-1, 8], w=normal(6, 8))


def test_a_cast_to_integers_and_back_drops_the_fraction():
    body = each("Cast<to=6>(x)", "Cast<to=1>(y0)", "Floor(y1)")
    feeds = {"x": np.float32([1.5, -2.5, 0.9, 7])}
    assert check(model_of("float[4] x", body), feeds).run(feeds)["y2"].tolist() == [1, -2, 0, 7]


@pytest.mark.parametrize(
    ("node", "a", "b", "cause"),
    [
        ("Add(a, b)", (1, 9, 9, 2), (4, 2), r"\[1, 9, 9, 2\] and \[4, 2\]"),
        ("Add(a, b)", (1, 3, 8, 8), (1, 3, 4, 4), r"\[1, 3, 8, 8\] and \[1, 3, 4, 4\]"),
        ("Concat<axis=2>(a, b)", (4, 1, 2), (4, 3, 5), r"\[4, 1, 2\] and \[4, 3, 5\]"),
        ("Concat<axis=2>(a, b)", (4, 3, 2, 5), (4, 3, 5), r"\[4, 3, 2, 5\] and \[4, 3, 5\]"),
        ("Transpose<perm=[1,3,0]>(a)", (2, 3, 4), (1,), "permutation"),
        ("Transpose<perm=[1,2,0,1]>(a)", (2, 3, 4), (1,), "permutation"),
        ("Unsqueeze(a, high)", (2, 3), (1,), "axis 3"),
        ("Unsqueeze(a, low)", (2, 3), (1,), "axis -4"),
    ],
)
def test_refusals_name_the_operator_and_the_cause(node, a, b, cause):
    model = model_of(declared({"a": a, "b": b}), each(node), high=[3], low=[-4])
    with pytest.raises(CompileError, match=f"{node[:3]}.*{cause}"):
        generate(model)
