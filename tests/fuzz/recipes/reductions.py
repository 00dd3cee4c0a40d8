"""Recipes for reductions, and the spelt-out norms and GELU that passes recognise."""

import math

import numpy as np
from fuzz.recipes.common import f32, fixed, recipe, some_axes, some_axis, word
from node_lists import ints


@recipe
def reduction(g):
    x = g.pick("fi", range(1, 6))
    names = "Sum Sum Max Min L1 SumSquare" + " Mean L2 LogSumExp" * (x.dtype.kind == "f")
    axes = ints(*some_axes(g, x)) if g.chance(0.9) else None
    g("Reduce" + word(g, names), x, axes, keepdims=g.between(0, 1))


@recipe
def ranking(g):
    x, axis = some_axis(g, "fi", exact=True)
    flags = [g.between(0, 1) for _ in range(2)]
    fixed(int(min(np.atleast_1d(x.shape[axis]))))
    if g.chance(0.5):
        g(word(g, "ArgMax ArgMin"), x, axis=axis, keepdims=flags[0], select_last_index=flags[1])
    else:
        g("TopK", x, ints(g.between(1, 3)), axis=axis, largest=flags[0], results=2)


@recipe
def cumulative(g):
    x, axis = some_axis(g, "fi")
    g("CumSum", x, np.int64(axis), exclusive=g.between(0, 1), reverse=g.between(0, 1))


@recipe
def softmax(g):
    x, axis = some_axis(g, "f")
    g(word(g, "Softmax Softmax LogSoftmax"), x, axis=g.one_of(axis, -1))


@recipe
def norm(g):
    x = g("Add", x := g.pick("f", range(2, 5)), g.fresh(x.shape[-1:], constant=0.5))
    scale, bias = (g.fresh(x.shape[-1:], constant=0.8) for _ in range(2))
    epsilon = g.one_of(0.01, 0.5)
    if g.chance(0.3):
        return g("LayerNormalization", x, scale, bias, epsilon=epsilon)
    first, second = (ints(g.one_of(-1, -1, -1, -1, -1, -2)) for _ in range(2))
    if g.chance(0.7):
        x = g("Sub", x, g("ReduceMean", x, first))
    square = g("Pow", x, f32(2)) if g.chance(0.5) else g("Mul", x, x)
    root = g("Sqrt", g("Add", g("ReduceMean", square, second), f32(epsilon)))
    unit = g("Div", x, root) if g.chance(0.5) else g("Mul", g("Reciprocal", root), x)
    return g("Add", g("Mul", unit, scale), bias)


@recipe
def gelu(g):
    x = g.pick("f")
    root, one, half = (f32(n if g.chance(0.9) else 1.25 * n) for n in (math.sqrt(2), 1, 0.5))
    gate = g("Add", g("Erf", g("Div", x, root)), one)
    a, b, c = g.random.sample([x, gate, half], 3)
    g("Mul", g("Mul", a, b), c)
