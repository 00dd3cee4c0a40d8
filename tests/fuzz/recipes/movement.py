"""Recipes that reshape, slice, join, gather and scatter."""

import numpy as np
from fuzz.recipes.common import f32, fixed, recipe, some_axes, some_axis, word
from node_lists import ints

_FAR = 2**63 - 1


@recipe
def transpose(g, x=None):
    x = x or g.pick(rank=range(2, 6))
    return g("Transpose", x, perm=g.random.sample(range(x.rank), x.rank)) if x.rank else x


@recipe
def reshape(g):
    x = g.pick(rank=range(1, 6))
    kept, sizes = g.between(0, x.rank - 1), [-1, *[g.one_of(1, 2, 3)][: g.between(0, 1)]]
    g.random.shuffle(sizes)
    if g.chance(0.3):
        g("Flatten", x, axis=g.between(-x.rank, x.rank))
    elif g.chance(0.5):
        g("Reshape", x, ints(*[0] * kept, *sizes))
    else:
        g("Reshape", x, g("Concat", g("Shape", x, end=kept), ints(*sizes), axis=0))


@recipe
def unit_axes(g):
    x = g.pick(rank=range(5))
    if 1 in x.shape and g.chance(0.5):
        g("Squeeze", x, ints(x.shape.index(1)))
    else:
        g("Unsqueeze", x, ints(g.between(-x.rank - 1, x.rank)))


@recipe
def slicing(g):
    x = g.pick(rank=range(1, 6))
    axes = some_axes(g, x)[:2]
    steps = [g.one_of(1, 1, 1, 2, 3, -1, -2) for _ in axes]
    starts = [g.one_of(0, 0, 1, -2, 2) if s > 0 else g.one_of(-1, _FAR, 2) for s in steps]
    ends = [g.one_of(_FAR, _FAR, -1, 3, 5) if s > 0 else g.one_of(-_FAR, 0) for s in steps]
    first = g.fresh([len(axes)], np.int64, low=-1, high=1) if g.chance(0.15) else ints(*starts)
    g("Slice", x, first, ints(*ends), ints(*axes), ints(*steps))


@recipe
def concat(g):
    x, axis = some_axis(g)
    shape = list(x.shape)
    shape[axis] = g.one_of(0, g.size(), g.size(), g.size())
    twins = [v for v in g.pool if (v.dtype, v.shape) == (x.dtype, x.shape)]
    parts = [x, g.one_of(*twins), g.fresh(shape, x.dtype, constant=0.4)]
    g("Concat", *g.random.sample(parts, g.between(2, 3)), axis=axis)


@recipe
def split(g):
    x, axis = some_axis(g)
    count = g.between(2, 3)
    if min(np.atleast_1d(x.shape[axis])) >= 2 * count:
        g("Split", x, axis=axis, num_outputs=count, results=count)


@recipe
def pad(g):
    x = g.pick("fi", range(1, 5))
    mode, axes = word(g, "constant constant edge reflect wrap"), some_axes(g, x)
    if mode == "constant" or all(min(np.atleast_1d(x.shape[axis])) > 2 for axis in axes):
        amounts = ints(*(g.between(0, 2) for _ in 2 * axes))
        g("Pad", x, amounts, g.one_of(None, g.array([], x.dtype)), ints(*axes), mode=mode)


@recipe
def repeat(g):
    x = g.pick(rank=range(1, 5))
    if g.chance(0.5):
        g("Tile", x, ints(*(g.between(1, 2) for _ in x.shape)))
    else:
        g("Expand", x, g("Shape", g.partner(x)))


def indices_into(g, size, shape):
    least = fixed(int(min(np.atleast_1d(size))))
    return g.fresh(shape, np.int64, constant=0.5, low=-least, high=least - 1)


@recipe
def gather(g):
    x, axis = some_axis(g)
    if g.chance(0.6):
        shape = [g.size() for _ in range(g.between(0, 2))]
        g("Gather", x, indices_into(g, x.shape[axis], shape), axis=axis)
    else:
        g("GatherElements", x, indices_into(g, x.shape[axis], x.shape), axis=axis)


@recipe
def scatter(g):
    x, axis = some_axis(g, "fi")
    reduction = word(g, "add max min")  # which make repeated indices well defined
    if g.chance(0.5):
        where, updates = indices_into(g, x.shape[axis], x.shape), g.fresh(x.shape, x.dtype)
        g("ScatterElements", x, where, updates, axis=axis, reduction=reduction)
    else:
        count, updates = (2, reduction) if g.chance(0.5) else (1, "none")
        rows = g.fresh([count, *x.shape[1:]], x.dtype)
        g("ScatterND", x, indices_into(g, x.shape[0], [count, 1]), rows, reduction=updates)


@recipe
def triangle(g):
    g("Trilu", g.pick("f", range(2, 5)), np.int64(g.between(-2, 2)), upper=g.between(0, 1))


@recipe
def from_sizes(g):
    x, axis = some_axis(g)
    size = g("Gather", g("Shape", x), np.int64(axis))
    size = g(word(g, "Add Mul Div Sub Min"), size, np.int64(g.between(1, 3)))
    g("Range", np.int64(g.between(0, 2)), size, np.int64(g.between(1, 2)))


@recipe
def data_dependent(g):
    x, axis = some_axis(g, "f", exact=True)
    if g.chance(0.5):
        g("Compress", x, g.fresh([x.shape[axis]], bool), axis=axis)
    else:
        g("GatherND", x, g("Transpose", g("NonZero", g("Greater", x, f32(0.5)))))
