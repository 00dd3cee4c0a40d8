"""Recipes for If, Loop and Scan."""

import numpy as np
from fuzz.builder import RUNS
from fuzz.oracle import Known
from fuzz.recipes.common import grow, recipe, word
from node_lists import ints


def body_result(body, like, same_shape=False):
    """Fills a subgraph, and gives a result of its own with the type and rank of `like`."""
    depth = 2 if body.parent.parent else 1
    light = "activation arithmetic arithmetic neutral slicing concat transpose reduction scatter"
    names = light + " comparison matmul data_dependent softmax" + " branch loop" * (depth < 2)
    body.pool.append(like)
    grow(body, [word(body, names) for _ in range(body.between(1, 3))])
    alike = [v for v in body.results if (v.dtype, v.rank) == (like.dtype, like.rank)]
    alike = [v for v in alike if v.shape == like.shape or not same_shape]
    return alike[-1] if alike else body("Identity", like)


@recipe
def branch(g):
    x, arms = g.pick("fi"), {}
    for name in ("then_branch", "else_branch"):
        arm = g.child()
        arms[name] = arm.graph([body_result(arm, x)])
    condition = g.fresh([], bool, constant=0.2)
    if g.chance(0.3):
        condition = g("Greater", g("Size", x), np.int64(g.between(0, 30)))
    g("If", condition, **arms)


@recipe
def loop(g):
    first, body = [g.pick("fi", range(1, 4)) for _ in range(g.between(1, 2))], g.child()
    trip = body.parameter([Known(np.array(0, np.int64))] * RUNS)
    body.parameter([Known(np.array(True))] * RUNS)
    state = [body.parameter(x.runs) for x in first]
    # A state that keeps its shape is valid on every trip. The history grows.
    following = [body_result(body, x, same_shape=True) for x in state]
    if len({(x.dtype, *x.shape) for x in first}) == 1:
        following.reverse()
    history = g.fresh([g.between(0, 2), *first[0].shape], first[0].dtype, constant=0.5)
    row = body("Unsqueeze", following[0], ints(0))
    following.append(body("Concat", body.parameter(history.runs), row, axis=0))
    going = body("Less", trip, np.int64(g.between(1, 4)))
    slices = [body("Identity", following[0])][: g.between(0, 1)]
    limit = g.fresh([], np.int64, constant=0.4, low=len(slices), high=4)
    graph = body.graph([going, *following, *slices])
    g("Loop", limit, np.array(True), *first, history, body=graph, results=len(graph.output) - 1)


@recipe
def scan(g):
    x, body = g.pick("f", range(1, 4)), g.child()
    start = g.fresh(x.shape[1:], x.dtype, constant=0.5)
    state, row = body.parameter(start.runs), body.parameter(start.runs)
    following = body_result(body, body(word(g, "Add Max Sub"), state, row), same_shape=True)
    graph = body.graph([following, body("Neg", following)])
    g("Scan", start, x, body=graph, num_scan_inputs=1, results=2)
