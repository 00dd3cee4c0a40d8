"""Grows a valid graph, knowing every value in each of a few runs with different sizes."""

import itertools
import random
import re
from collections import ChainMap
from typing import NamedTuple

import numpy as np
import onnx
from fuzz.oracle import OPSETS, Known, UndecidedError, run_node
from onnx import helper, numpy_helper

RUNS = 3


class Value(NamedTuple):
    name: str
    runs: tuple[Known, ...]

    @property
    def dtype(self):
        return self.runs[0].array.dtype

    @property
    def shape(self):
        """A size that differs between the runs is a tuple."""
        axes = zip(*(known.array.shape for known in self.runs))
        return [sizes if len(set(sizes)) > 1 else sizes[0] for sizes in axes]

    @property
    def rank(self):
        return self.runs[0].array.ndim

    @property
    def is_exact(self):
        return not any(known.error for known in self.runs)

    def info(self, shaped=False):
        shape = [n if isinstance(n, int) else "n" + "_".join(map(str, n)) for n in self.shape]
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, code, shape if shaped else None)


def sizes_in(run, shape):
    return [n if isinstance(n, int) else n[run] for n in shape]


class Builder:
    """`g("Add", x, array)` adds a node, or raises UndecidedError. Arrays become constants."""

    def __init__(self, open_sizes, parent=None):
        self.open_sizes, self.parent = open_sizes, parent
        self.root = parent.root if parent else self
        self.serials = parent.serials if parent else itertools.count()
        self.known = [parent.known[r].new_child() if parent else ChainMap() for r in range(RUNS)]
        self.pool = list(parent.pool) if parent else []  # what later steps may read
        self.random = parent.random if parent else random.Random(0)
        self.nodes, self.inputs, self.constants, self.results = [], [], [], []

    def child(self):
        return Builder(self.open_sizes, self)

    def define(self, runs, name=None):
        if len({known.array.ndim for known in runs}) > 1 or runs[0].array.ndim > 6:
            raise UndecidedError("the rank is high, or depends on the run")
        value = Value(name or f"v{next(self.serials)}", tuple(runs))
        for known, each in zip(self.known, runs):
            known[value.name] = each
        return value

    def parameter(self, runs):
        self.inputs.append(value := self.define(runs))
        return value

    def constant(self, array):
        value = self.define([Known(np.asarray(array))] * RUNS)
        self.constants.append(numpy_helper.from_array(np.asarray(array), value.name))
        return value

    def __call__(self, op_type, *operands, results=1, **attributes):
        given = [o if isinstance(o, Value | None) else self.constant(o) for o in operands]
        names = [f"v{next(self.serials)}" for _ in range(results)]
        node = helper.make_node(op_type, [o.name if o else "" for o in given], names, **attributes)
        is_open = any(not isinstance(n, int) for o in given if o for n in o.shape)
        computed = zip(*(run_node(node, known, is_open) for known in self.known))
        values = [self.define(runs, name) for runs, name in zip(computed, names)]
        self.nodes.append(node)
        self.results += values
        self.pool += values
        return values[0] if results == 1 else values

    # Random choices

    def one_of(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def between(self, low, high):
        return self.random.randint(low, high)

    def size(self):
        return self.one_of(*self.open_sizes) if self.chance(0.3) else self.one_of(1, 2, 3, 4, 6, 17)

    def array(self, shape, dtype=np.float32, low=None, high=None):
        """Floats are multiples of a quarter."""
        rng, dtype = np.random.default_rng(self.random.getrandbits(32)), np.dtype(dtype)
        ends = {"bool": (0, 1), "uint8": (0, 255), "int8": (-128, 127)}.get(dtype.name, (-8, 8))
        ends = [default if end is None else end for end, default in zip((low, high), ends)]
        codes = rng.integers(*ends, shape, endpoint=True)
        return np.asarray(codes / 4 if dtype.kind == "f" else codes, dtype)

    def fresh(self, shape, dtype=np.float32, constant=0.0, **ends):
        """A new input of the model, or with the chance `constant` an initializer."""
        if all(isinstance(n, int) for n in shape) and self.chance(constant):
            return self.constant(self.array(shape, dtype, **ends))
        arrays = [self.array(sizes_in(run, shape), dtype, **ends) for run in range(RUNS)]
        return self.root.parameter([Known(array) for array in arrays])

    def pick(self, kinds="fiub", rank=range(7), exact=False, shape=None):
        """An earlier value, often the latest, or else a new input (of `shape`, if it is given)."""
        fitting = [
            v
            for v in self.pool
            if v.dtype.kind in kinds and v.rank in rank and (v.is_exact or not exact)
        ]
        if fitting and self.chance(0.6 if shape else 0.9):
            return fitting[-1] if self.chance(0.6) else self.one_of(*fitting[-12:])
        dtype = {"f": "float32", "i": self.one_of("int32", "int64"), "u": "uint8", "b": "bool"}
        shape = shape or [self.size() for _ in range(min(self.one_of(*rank), max(rank[0], 4)))]
        self.pool.append(self.fresh(shape, dtype[kinds[0]]))
        return self.pool[-1]

    def partner(self, x, dtype=None):
        """A value that broadcasts with `x`."""
        dtype = dtype or x.dtype

        def fits(v):
            pairs = zip(v.shape[::-1], x.shape[::-1])
            return v.dtype == dtype and all(a == b or 1 in (a, b) for a, b in pairs)

        if (fitting := list(filter(fits, self.pool))) and self.chance(0.4):
            return self.one_of(*fitting)
        shape = [1 if self.chance(0.4) else n for n in x.shape[self.between(0, x.rank) :]]
        if self.chance(0.15):
            shape = [self.size() if n == 1 else n for n in [1, *x.shape][-4:]]
        return self.fresh(shape, dtype, constant=0.6)

    def axis(self, x):
        return self.between(-x.rank, x.rank - 1)

    # Results

    def graph(self, outputs, shaped=False):
        inputs = [value.info(shaped) for value in self.inputs]
        infos = [value.info() for value in outputs]
        return helper.make_graph(self.nodes, "fuzz", inputs, infos, self.constants)

    def case(self):
        """The outputs are the results that nothing reads, and a few of the others."""
        read = {name for node in self.nodes for name in node.input}
        outputs = [v for v in self.results if v.name not in read or self.chance(0.08)]
        model = helper.make_model(self.graph(outputs, True), opset_imports=OPSETS, ir_version=10)
        feeds = [{v.name: v.runs[run].array for v in self.inputs} for run in range(RUNS)]
        return Case(model, feeds, [{v.name: v.runs[run] for v in outputs} for run in range(RUNS)])


class Case(NamedTuple):
    model: onnx.ModelProto
    feeds: list[dict[str, np.ndarray]]  # for each run
    expected: list[dict[str, Known]]

    def __repr__(self):
        return re.sub(r"\{[-+.,e\d]{80,}\}", "{...}", onnx.printer.to_text(self.model.graph))
