"""Many nodes in one model, so that one run of the C compiler checks them all."""

import numpy as np
import onnx
import pytest
from support import assert_same, build, check, generate, parse, runtime_oracle

import onnxc


def model_of(inputs, nodes, opset=21, **constants):
    """Each line of `nodes` is a node. Those with no `name =` are the outputs y0, y1 and so on."""
    lines, outputs = [], []
    for line in filter(None, map(str.strip, nodes.splitlines())):
        if "=" not in line.split("<")[0]:
            outputs.append(f"y{len(outputs)}")
            line = f"{outputs[-1]} = {line}"
        lines.append(line)
    body = "\n".join(lines)
    return parse(f"g ({inputs}) => ({', '.join(outputs)}) {{ {body} }}", opset, **constants)


def with_constants(model, feeds):
    folded = onnx.ModelProto()
    folded.CopyFrom(model)
    del folded.graph.input[:]
    for name, array in feeds.items():
        folded.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return folded


def check_and_fold(model, *feeds, oracle=runtime_oracle, **tolerances):
    """As `check`, and again with the first inputs as constants."""
    compiled = check(model, *feeds, oracle=oracle, **tolerances)
    got = build(with_constants(model, feeds[0])).run({})
    for output, want in zip(model.graph.output, oracle(model, feeds[0]), strict=True):
        assert_same(got[output.name], want, name=f"{output.name}, folded", **tolerances)
    return compiled


def formulas(function):
    """An oracle from a NumPy function of the inputs, by name."""

    def oracle(model, feeds):
        with np.errstate(all="ignore"):
            return function(**feeds)

    return oracle


def assert_refused(inputs, node, message, opset=21, **constants):
    with pytest.raises(onnxc.CompileError, match=message):
        generate(model_of(inputs, node, opset, **constants))


def assert_run_fails(compiled, feeds, message, **changes):
    with pytest.raises(onnxc.RunError, match=message):
        compiled.run(feeds | changes)


def ints(*values):
    return np.array(values, np.int64)
