"""What stands for users' definitions in the cache's keys: the tensors that they define.

A function's text would not do. It may read globals, other modules and files.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxc.errors import CompileError, ModelWarning
from onnxc.frontend.importer import import_model
from onnxc.frontend.load import Source, load, read_lightly
from onnxc.ir import Call, Constant, Data, Expr, Result, Tensor
from onnxc.ir.context import Place, at, here
from onnxc.ir.expr import Foreign, walk
from onnxc.ir.labels import Label
from onnxc.ir.memo import forgetting
from onnxc.ir.tensors import Map
from onnxc.ops import registry
from onnxc.options import Options


@dataclass
class Trace:
    digests: list[str] = field(default_factory=list)  # one for each time that a definition ran
    callers: dict[Foreign, Label] = field(default_factory=dict, repr=False)  # the first of each

    @contextlib.contextmanager
    def blaming(self) -> Iterator[None]:
        """Puts the node in the place of the C compiler's command, if the node's C is at fault."""
        try:
            yield
        except CompileError as error:
            for told in re.finditer(r"(?m)^(.+?):(\d+):.*error", str(error)):
                for function, node in self.callers.items():
                    if told[1] == function.origin and int(told[2]) in function.lines:
                        raise CompileError(f"{node}: {str(error)[told.start() :]}") from None
            raise


_TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def trace_of(source: Source, options: Options) -> Trace | None:
    """Types the model, if it may use a custom operator. The caller holds the lock on warnings."""
    if not _may_use_custom(source):
        return None
    token = _TRACE.set(trace := Trace())
    try:
        with at(Place()), forgetting(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)
            import_model(load(source), options)
    finally:
        _TRACE.reset(token)
    return trace if trace.digests else None


def _may_use_custom(source: Source) -> bool:
    if not registry.CUSTOM:
        return False
    proto = read_lightly(source)[0]
    nodes = [*proto.graph.node, *(node for each in proto.functions for node in each.node)]
    for node in nodes:  # which grows
        nodes += (inner for each in node.attribute for inner in each.g.node)
    names = {node.op_type for node in nodes}
    # The body of a standard function may hold any standard operator.
    return any(not domain or name in names for domain, name in registry.CUSTOM)


@contextlib.contextmanager
def tracing(operator: object, inputs: Sequence[Data | None]) -> Iterator[list[Tensor]]:
    """Around a definition, which puts its results into the list."""
    checks, results = here().scope.home.checks, list[Tensor]()
    count, trace = len(checks), _TRACE.get()
    try:
        yield results
    except Exception as error:  # which may become the message of a branch that cannot run
        if trace:
            trace.digests.append(repr((operator, error)))
        raise
    if trace:
        new = [(check.condition, check.message, check.numbers) for check in checks[count:]]
        trace.digests.append(_Digest(inputs, trace).of([operator, results, new]))


class _Digest:
    """Numbers tensors and expressions as it meets them, and hashes what each is made of."""

    def __init__(self, inputs: Sequence[Data | None], trace: Trace) -> None:
        self._trace = trace
        self._numbers: dict[object, int] = {}
        self._unread: list[Tensor] = []
        self._hash = hashlib.sha256()
        self._inputs = {each: k for k, each in enumerate(inputs) if isinstance(each, Tensor)}

    def of(self, root: object) -> str:
        self._add(root)
        while self._unread:
            t = self._unread.pop()
            self._add([t, t.dtype, t.shape, self._content(t)])
        return self._hash.hexdigest()

    def _content(self, t: Tensor) -> object:
        if t in self._inputs:
            return self._inputs[t]
        if isinstance(t, Map):
            return t.index, t.body, type(t.form).__name__
        if isinstance(t, Constant):
            return hashlib.sha256(np.ascontiguousarray(t.array).tobytes()).hexdigest()
        if isinstance(t, Result) and isinstance(call := t.step, Call):
            reads = [(name, read.tensor) for name, read in call.inputs.items()]
            return reads, list(call.outputs.items()), list(call.params.items())
        return t.stamp  # the model's, of which an input is a copy

    def _add(self, value: object) -> None:
        self._hash.update(ascii(self._plain(value)).encode())

    def _plain(self, value: Any) -> object:
        if isinstance(value, Foreign):
            self._trace.callers.setdefault(value, here().labels[0])
            return value.symbol
        if isinstance(value, list | tuple):
            return list(map(self._plain, value))
        if isinstance(value, Tensor) and value not in self._numbers:
            self._numbers[value] = len(self._numbers)
            self._unread.append(value)
        if isinstance(value, Expr) and value not in self._numbers:
            for e in (each for each in walk(value) if each not in self._numbers):
                self._numbers[e] = len(self._numbers)
                attribute = (e.symbol.name, e.symbol.definition) if e.op == "symbol" else e.attr
                self._add([e.op, e.dtype, e.args, e.key if e.op == "var" else attribute])
        return self._numbers[value] if isinstance(value, Tensor | Expr) else value
