"""Finds the maps of a loop's body that are the same on every trip, such as repacked weights."""

from __future__ import annotations

from onnxc.ir import Tensor
from onnxc.ir.context import Scope
from onnxc.ir.expr import walk
from onnxc.ir.tensors import Map, underlying

_DEEPEST = 12  # maps in a row; bounds our recursion


class Invariants:
    def __init__(self) -> None:
        self._depths: dict[Tensor, int] = {}

    def __contains__(self, t: Tensor) -> bool:
        return t.scope.trip is not None and self._depth(t, t.scope, _DEEPEST) <= _DEEPEST

    def _depth(self, t: Tensor, body: Scope, budget: int) -> int:
        if t.scope is not body:
            return 0
        if t not in self._depths:
            self._depths[t] = _DEEPEST + 1
            if budget and isinstance(t, Map) and t.form is None and _needs_no_check(t):
                sources = sorted(map(underlying, t.body.tensors), key=lambda each: each.stamp)
                depths = (self._depth(each, body, budget - 1) for each in sources)
                self._depths[t] = 1 + max(depths, default=_DEEPEST)
        return self._depths[t]


def _needs_no_check(t: Map) -> bool:
    """It is safe before the body's checks, and in a loop that makes no trip."""
    if t.body.symbols or any(each.static_shape is None for each in (t, *t.body.tensors)):
        return False
    return not any(
        e.op in ("ensure", "foreign", "reduce", "fold")
        or (e.op == "load" and any(i.tensors for i in e.args))
        for e in walk(t.body)
    )
