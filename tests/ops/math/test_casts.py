import ml_dtypes
import numpy as np
import pytest
from node_lists import assert_refused, check_and_fold, formulas, model_of
from onnx import TensorProto as T
from support import check, reference_oracle


def test_float8_saturates_unless_told_not_to():
    types = T.FLOAT8E4M3FN, T.FLOAT8E4M3FNUZ, T.FLOAT8E5M2, T.FLOAT8E5M2FNUZ
    nodes = "\n".join(f"Cast <to={t}, saturate={s}> (x)" for t in types for s in (0, 1))
    x = np.float32([0, -0.0, 1e-3, 0.3, 239, 250, 464, 465, -6e4, 7e4, np.inf, -np.inf, np.nan])
    check_and_fold(model_of("float[N] x", nodes), {"x": x}, oracle=reference_oracle, rtol=0, atol=0)


def test_rounding_to_a_power_of_two():
    modes = ["", ', round_mode="down"', ', round_mode="nearest", saturate=0']
    nodes = "\n".join(f"Cast <to={T.FLOAT8E8M0}{mode}> (x)" for mode in modes)
    x = np.float32([0, 1, 1.25, 1.5, 0.4, np.inf, np.nan])
    low, high, nan = 2.0**-127, 2.0**127, np.nan
    rows = (
        [low, 1, 2, 2, 0.5, high, nan],
        [low, 1, 1, 1, 0.25, high, nan],
        [nan, 1, 1, 2, 0.5, nan, nan],
    )
    want = [np.array(row).astype(ml_dtypes.float8_e8m0fnu) for row in rows]
    model = model_of("float[N] x", nodes, opset=24)
    check_and_fold(model, {"x": x}, oracle=lambda *_: want, rtol=0, atol=0)


def test_bits_and_narrow_integers():
    nodes = f"BitCast <to={T.INT32}> (x)\nCast <to={T.INT4}> (x)\n"
    nodes += f"CastLike(n, x)\nCast <to={T.INT4}> (n)"
    feeds = {"x": np.float32([-9, -8.5, 7.9, 8]), "n": np.int32([-9, 7, 8, 17])}
    int4 = ml_dtypes.int4
    oracle = formulas(
        lambda x, n: [x.view("i4"), np.array([7, -8, 7, -8], int4), n.astype("f4"), n.astype(int4)]
    )
    check_and_fold(model_of("float[4] x, int32[4] n", nodes, opset=26), feeds, oracle=oracle)
    assert_refused("float[4] x", f"BitCast <to={T.INT64}> (x)", "differ in width", opset=26)


def test_the_first_opset_names_its_type():
    model = model_of("float[2] x", 'Cast <to="INT32"> (x)', opset=1)
    check(model, {"x": np.float32([1.5, -2.5])}, oracle=lambda *_: [np.int32([1, -2])])
    assert_refused("float[2] x", 'Cast <to="REAL"> (x)', "cannot be 'REAL'", opset=1)


def test_doubles_saturate_in_int32():
    x = [np.nan, -np.inf, -(2**31) - 1, -(2**31) + 0.5, -1.9, -0.0, 1.9, 2**31 - 1.5, 2**31, 1e300]
    want = [0, -(2**31), -(2**31), 1 - 2**31, -1, 0, 1, 2**31 - 2, 2**31 - 1, 2**31 - 1]
    model = model_of("double[N] x", "Cast <to=6> (x)")
    check_and_fold(model, {"x": np.tile(x, 5)}, oracle=lambda *_: [np.tile(np.int32(want), 5)])


@pytest.mark.parametrize("real", ["float", "double"])
def test_casts_to_wide_integers_are_exact_up_to_each_limit(real):
    limits = np.array([0, 1, 2**31, 2**32, 2**63, 2**64], "f4" if real == "float" else "f8")
    near = np.concatenate([np.nextafter(limits, 0), limits, np.nextafter(limits, np.inf)])
    x = np.concatenate([near, -near])
    types = {6: np.int32, 7: np.int64, 12: np.uint32, 13: np.uint64}
    want = [
        np.array([min(max(int(each), np.iinfo(t).min), np.iinfo(t).max) for each in x], t)
        for t in types.values()
    ]
    model = model_of(f"{real}[N] x", "\n".join(f"Cast <to={code}> (x)" for code in types))
    check(model, {"x": x}, oracle=lambda *_: want)
