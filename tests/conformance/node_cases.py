"""The installed onnx's node tests, and the three ways in which each is run."""

import copy
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.runner import Runner

import onnxc
import onnxc.backend
import onnxc.pipeline  # once, and not in every worker

MODES = ("given", "folded", "open")
STORE = Path(__file__).parents[2] / "build" / f"node-tests-{onnx.__version__}.pickle"
RANDOM_OPERATORS = {
    *("Bernoulli", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
}


@dataclass
class Case:
    name: str
    model: bytes
    data_sets: list
    rtol: float
    atol: float
    is_random: bool


def all_cases():
    """Generating them is slow, so they are kept under build/."""
    if not STORE.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(action="ignore"):
            cases = sorted(map(_case, collect_testcases()), key=lambda case: case.name)
        STORE.parent.mkdir(exist_ok=True)
        partial = STORE.with_suffix(".partial")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(STORE)
    return pickle.loads(STORE.read_bytes())


def _case(test):
    data_sets = [[list(map(_value, side)) for side in each] for each in test.data_sets]
    feeds = dict(zip((port.name for port in test.model.graph.input), data_sets[0][0]))
    is_random = any(_is_random(node, feeds) for node in test.model.graph.node)
    model = test.model.SerializeToString()
    return Case(test.name, model, data_sets, test.rtol, test.atol, is_random)


def _value(given):
    if isinstance(given, onnx.TensorProto):
        return numpy_helper.to_array(given)
    if isinstance(given, list):
        return list(map(_value, given))
    if given is None or isinstance(given, dict):
        return given
    array = np.asarray(given)
    return array.astype(object) if array.dtype.kind == "U" else array


def _is_random(node, feeds):
    if node.op_type == "Dropout" and len(node.input) == 3:
        return bool(feeds.get(node.input[2]) and feeds.get(node.input[1], 0.5))
    return node.op_type in RANDOM_OPERATORS


def _add_constant(graph, name, kind, value):
    """Define `name` in the graph, ahead of its nodes."""
    if kind.HasField("tensor_type"):
        graph.initializer.append(numpy_helper.from_array(value, name))
        return
    if kind.HasField("sequence_type"):
        element, items = kind.sequence_type.elem_type, value
        op_type = "SequenceConstruct" if items else "SequenceEmpty"
        attributes = {} if items else {"dtype": element.tensor_type.elem_type}
    else:
        element, items = kind.optional_type.elem_type, [] if value is None else [value]
        op_type, attributes = "Optional", {} if items else {"type": element}
    parts = [f"{name}/{k}" for k in range(len(items))]
    graph.node.insert(0, helper.make_node(op_type, parts, [name], **attributes))
    for part, item in zip(parts, items):
        _add_constant(graph, part, element, item)


def variant(case, mode, inputs):
    """The model and the inputs that it still takes."""
    model = onnx.ModelProto.FromString(case.model)
    graph = model.graph
    if mode == "folded":
        for port, value in zip(graph.input, inputs):
            _add_constant(graph, port.name, port.type, value)
        del graph.input[: len(inputs)]
        return model, []
    if mode == "open":
        for position, port in enumerate(graph.input):
            dims = port.type.tensor_type.shape.dim
            for axis, dim in enumerate(dims if len(dims) >= 2 else ()):
                dim.dim_param = f"open_{position}_{axis}"
    return model, inputs


def _compare(case, got, want):
    if want is None or got is None:
        assert got is want, f"expected {want}, got {got}"
    elif isinstance(want, list):
        assert isinstance(got, list | tuple), f"expected a sequence, got {type(got).__name__}"
        assert len(got) == len(want), f"expected {len(want)} values, got {len(got)}"
        for a, b in zip(got, want):
            _compare(case, a, b)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"expected {want.dtype}{list(want.shape)}, got {got.dtype}{list(got.shape)}"
        )
        if case.is_random:
            return
        if "float" in want.dtype.name:
            Runner.assert_similar_outputs([want], [got], case.rtol, case.atol)
        else:
            np.testing.assert_array_equal(got, want)


def outcome(case, mode):
    """One of "passed", "refused", "wrong" and "crashed", and why."""
    for inputs, expected in case.data_sets:
        model, feeds = variant(case, mode, copy.deepcopy(inputs))
        try:
            with warnings.catch_warnings(action="ignore", category=onnxc.ModelWarning):
                got = onnxc.backend.prepare(model, threads=1).run(feeds)
        except onnxc.Error as error:
            return "crashed" if "C compiler" in str(error) else "refused", str(error)
        try:
            _compare(case, got, expected)
        except AssertionError as error:
            return "wrong", str(error)
    return "passed", ""
