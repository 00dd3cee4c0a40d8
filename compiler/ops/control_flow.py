"""If, Loop and Scan."""

from __future__ import annotations

from onnxc import ir
from onnxc.ir import Data, Expr, Tensor, Trip, require
from onnxc.ops.registry import Subgraph, op


@op("If", pure=False)
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Data]:
    return ir.branch(ir.item(condition), then_branch, else_branch)


def _tensors(values: list[Data]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    require(len(tensors) == len(values), "a condition or a scan output is not a tensor")
    return tensors


@op("Loop", pure=False)
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *first: Data, body: Subgraph
) -> list[Data]:
    def step(trip: Expr, state: list[Data]) -> Trip:
        again, *rest = body(ir.literal([trip], ()), ir.constant(True), *state)
        going = True if condition is None else ir.item(_tensors([again])[0])
        return Trip(rest[: len(first)], _tensors(rest[len(first) :]), going)

    require(
        limit is not None or condition is not None,
        "with no trip count and no condition, it never ends",
    )
    trips = None if limit is None else ir.scalar(ir.maximum(ir.item(limit), 0))
    state, stacks = ir.loop(trips, first, step, True if condition is None else ir.item(condition))
    return [*state, *stacks]
