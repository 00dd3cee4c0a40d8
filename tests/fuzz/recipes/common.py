"""The table of recipes, and what several families use."""

import contextlib

import numpy as np
from fuzz.oracle import UndecidedError

RECIPES = {}
f32 = np.float32


def recipe(function):
    RECIPES[function.__name__] = function
    return function


def word(g, text):
    return g.one_of(*text.split())


def fixed(*sizes):
    if not all(isinstance(n, int) and n > 0 for n in sizes):
        raise UndecidedError("the size is open")
    return sizes[0]


def some_axes(g, x):
    axes = g.random.sample(range(x.rank), g.between(1, x.rank))
    return [axis - x.rank * g.between(0, 1) for axis in axes]


def some_axis(g, kinds="fiub", exact=False):
    x = g.pick(kinds, range(1, 6), exact)
    return x, g.axis(x)


def grow(g, names):
    for name in names:
        with contextlib.suppress(UndecidedError):
            RECIPES[name](g)
