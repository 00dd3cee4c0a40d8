"""The runner itself. The node tests are run by `make conformance`."""

import os
from pathlib import Path

import numpy as np
import pytest
from node_lists import model_of


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import run

    return run


def case_of(node, expected):
    from node_cases import Case

    model = model_of("float[1,2] x", node).SerializeToString()
    return Case("test_it", model, [[[np.float32([[1, 2]])], [expected]]], 1e-3, 0, False)


def test_outcomes_are_told_apart(runner):
    right = np.float32([[-1, -2]])
    runs = [(case_of("Neg(x)", right), mode) for mode in runner.MODES]
    runs += [(case_of("Neg(x)", want), "given") for want in (-right, right[0], np.float64(right))]
    runs.append((case_of("Not(x)", right), "given"))
    kinds = [runner.outcome(*each)[0] for each in runs]
    assert kinds == ["passed"] * 3 + ["wrong"] * 3 + ["refused"]


def test_the_run_survives_a_worker_that_dies(runner):
    assert [kind for kind, _ in runner.outcomes([(3,), (4,)], 1, os._exit)] == ["crashed"] * 2


@pytest.mark.parametrize(
    ("kind", "listed", "surprises"),
    [
        ("refused", "refused", 0),
        ("passed", "refused", 1),
        ("wrong", "refused", 1),
        ("wrong", None, 1),
    ],
)
def test_only_the_listed_outcome_is_accepted(runner, kind, listed, surprises):
    known = {("test_it", "open"): listed} if listed else {}
    assert runner.report([(case_of("Neg(x)", None), "open")], [(kind, "")], known) == surprises
