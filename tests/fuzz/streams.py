"""Makes state of a case's inputs, wherever some value could replace one."""

import copy

import numpy as np
import pytest
from onnx import ValueInfoProto
from stateful import assert_same_bits, by_hand

from onnxc import RunError

_UPDATES = ("Concat", "ScatterND", "ScatterElements")


def with_state(case):
    """Gives the model, with any further outputs that it needs, and the pairs."""
    model, pairs = copy.deepcopy(case.model), {}
    graph = model.graph
    for given in graph.input:
        name = last = given.name
        for node in graph.node:
            if node.op_type in _UPDATES and node.input[0] == last:
                last = node.output[0]
                if node.op_type == "Concat":
                    given.type.tensor_type.shape.dim[
                        node.attribute[0].i
                    ].dim_param = f"{name}_length"
        alike = (each for each in case.expected[0] if _is_alike(case, name, each))
        for output in [last] if last != name else alike:
            if name not in pairs and output not in pairs.values():
                pairs[name] = output
    present = {each.name for each in graph.output}
    graph.output.extend(ValueInfoProto(name=n) for n in pairs.values() if n not in present)
    return model, pairs


def _is_alike(case, name, output):
    runs = [(feeds[name], known[output].array) for feeds, known in zip(case.feeds, case.expected)]
    return all((old.dtype, old.shape) == (new.dtype, new.shape) for old, new in runs)


def _fits(model, state):
    ports = (port for port in model.inputs if port.name in state)
    sizes = (pair for port in ports for pair in zip(port.shape, state[port.name].shape))
    return all(declared == size for declared, size in sizes if isinstance(declared, int))


def steps(model, pairs, feeds):
    """Gives the outputs of a stream's first run. Each must equal a run by hand, or fail alike."""
    state = {name: feeds[name] for name in pairs}
    others = {name: array for name, array in feeds.items() if name not in pairs}
    stream, first = model.start(state), {}
    for _ in range(4):
        try:
            outputs, state = by_hand(model.run, pairs, state, others)
        except RunError:  # a state that has grown need not suit the other inputs
            outputs = None
        if outputs is None or not _fits(model, state):  # a stream cannot hold such a value
            assert first
            with pytest.raises(RunError):
                stream.run(others)
            break
        assert_same_bits(stream.run(others), outputs)
        assert_same_bits(stream.state, state)
        first = first or outputs | {pairs[name]: np.copy(array) for name, array in state.items()}
    return first
