import numpy as np
import pytest

from onnxc.tools.compare import compare

F = np.float32
NAN, INF, MASK = np.nan, np.inf, np.finfo(F).min


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        (F([1, NAN, INF]), F([1.00001, NAN, INF]), True),
        (F([1, NAN]), F([1, 2]), False),
        (F([1, 2]), F([1, NAN]), False),
        (F([3e38]), F([INF]), False),
        (F([MASK, 1]), F([MASK, 1.01]), False),
        (F(1), F(1.01), False),
        (F([]), F([]), True),
        (F([1]), F([[1]]), False),
        (F([1]), np.float64([1]), False),
        (np.float16([1.001]), np.float16([1]), True),
        (np.array([2**62]), np.array([2**62 + 1]), False),
        (np.array([True]), np.array([False]), False),
        (np.array(["a"], object), np.array(["b"], object), False),
        ([F([1])], [F([1]), F([2])], False),
        ([{1: 0.5, 2: 0.25}], [{2: 0.25, 1: 0.500001}], True),
        (None, F([1]), False),
    ],
)
def test_agreement(got, want, agrees):
    assert compare(got, want).agrees == agrees


def test_only_a_few_quantised_values_may_be_one_step_off():
    want = np.zeros(1000, np.uint8)
    few = (np.arange(1000) < 5).astype(np.uint8)
    assert compare(few, want, quantised=True).agrees
    assert not compare(few, want).agrees
    assert not compare(2 * few, want, quantised=True).agrees
    assert not compare(want + 1, want, quantised=True).agrees
