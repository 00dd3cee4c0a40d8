"""Builds quantised test models from arrays, many cases to a model."""

import numpy as np
import onnx
from layers import operators
from onnx import helper, numpy_helper
from support import assert_same, build, reference_oracle

f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def codes(dtype, *shape, seed=0):
    ends = np.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return rng.integers(ends.min, ends.max, shape, dtype, endpoint=True)


def scales(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.01, 0.03, shape).astype(f32)


class Net:
    """`net("Mul", x, array)` adds a node and names its output. Arrays become constants."""

    def __init__(self, opset=21):
        self.opset, self.graph = opset, onnx.GraphProto(name="net")
        self.feeds, self.expected = {}, {}

    def input(self, array, shape=None):
        name, array = f"in{len(self.feeds)}", np.asarray(array)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape or array.shape))
        self.feeds[name] = array
        return name

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __call__(self, operator, *operands, results=1, **attributes):
        domain, _, op_type = operator.rpartition(".")
        name = f"{op_type.lower()}_{len(self.graph.node)}"
        outputs = [f"{name}_{k}" for k in range(results)]
        inputs = [self._name(each) for each in operands]
        node = helper.make_node(op_type, inputs, outputs, name, domain=domain, **attributes)
        self.graph.node.append(node)
        return outputs[0] if results == 1 else outputs

    def q(self, *operands, **attributes):
        return self("QuantizeLinear", *operands, **attributes)

    def dq(self, *operands, **attributes):
        return self("DequantizeLinear", *operands, **attributes)

    def output(self, name, expected=None):
        self.graph.output.add(name=name)
        self.expected[name] = expected

    @property
    def model(self):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)

    def wanted(self, oracle):
        """For each output, the value given for it, or else the oracle's."""
        given = list(self.expected.values())
        computed = oracle(self.model, self.feeds) if any(a is None for a in given) else given
        return {name: b if a is None else a for name, a, b in zip(self.expected, given, computed)}

    def check(self, oracle=reference_oracle, rtol=1e-5, atol=1e-6, **options):
        got = build(self.model, **options).run(self.feeds)
        for name, want in self.wanted(oracle).items():
            assert_same(got[name], want, rtol, atol, name)
        return got

    def operators(self):
        return [name.removeprefix("onnxc.") for name in operators(self.model).elements()]


def rounded(steps, zero):
    ends = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps) + zero.astype(i32), ends.min, ends.max).astype(zero.dtype)


def integer_conv(x, w, pad=0, stride=1, group=1):
    """Of int32 arrays, with any number of spatial axes."""
    rank = x.ndim - 2
    padded = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * rank)
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], range(2, x.ndim))
    windows = windows[:, :, *[slice(None, None, stride)] * rank]
    summed = [1, *range(2 + rank, 2 + 2 * rank)], list(range(1, 2 + rank))
    pairs = zip(np.split(windows, group, 1), np.split(w, group))
    return np.moveaxis(np.concatenate([np.tensordot(a, b, summed) for a, b in pairs], -1), -1, 1)
