"""Each nest gives NumPy's values before and after every transform, and each transform acts."""

import numpy as np
import pytest
from loop_runs import STAGES, Array, Case, Library, M, N, kinds

from onnxc import ir
from onnxc.ir.dtypes import FLOAT16, FLOAT32, INT32, INT64, UINT8
from onnxc.ir.expr import has, walk
from onnxc.loops import share, tree
from onnxc.loops.borders import borders
from onnxc.loops.vectors import vectors

f4 = np.float32
x, row, column = Array(f4, N, M), Array(f4, M), Array(f4, N)
wide, cube = Array(f4, N, 2 * M + 1), Array(f4, N, 3, M)
pixels = Array(f4, M, 12)
doubles, halves = Array("f8", N, M), Array("f2", N, M)
codes = Array("u1", N, M, values=lambda rng, shape: rng.integers(0, 256, shape))
entries = Array("i1", 256, values=lambda rng, shape: rng.permutation(256) - 128)
places = Array("i8", M, values=lambda rng, shape: rng.integers(0, max(shape[0], 1), shape))


def window_sum(i, j):
    def term(a, b):
        at = i + a - 1, j + 2 * b - 2
        return ir.guard(ir.within(at[0], N) & ir.within(at[1], M), x[at], 0.0)

    return ir.reduce("add", [3, 3], term)


def window_sums(a):
    p, (n, m) = np.pad(a, [(1, 1), (2, 2)]), a.shape
    return sum(p[i : i + n, j : j + m] for i in range(3) for j in (0, 2, 4))


def clipped_max(i, j):
    first = ir.maximum(j - 2, 0)
    return ir.reduce("max", [ir.minimum(j + 3, M) - first], lambda k: x[i, first + k])


def clipped_maxima(a):
    p = np.pad(a, [(0, 0), (2, 2)], constant_values=-np.inf)
    return np.max([p[:, k : k + a.shape[1]] for k in range(5)], axis=0)


def requantised(i, j):
    real = (codes[i, j].astype(INT32) - 128).astype(FLOAT32) * row[j]
    return ir.quantize(real, 3, UINT8)


def first_positive(i):
    return ir.reduce("min", [M], lambda k: ir.select(x[i, k] > 0.5, k, M))


def guarded_fold(i):
    smoothed = ir.fold(M, 0.0, lambda state, k: state * 0.5 + x[i, k])
    return ir.guard(column[i] > 0, smoothed, ir.reduce("add", [M], lambda k: abs(x[i, k])))


def smoothed_or_summed(a, c):
    return np.where(c > 0, a @ 0.5 ** np.arange(a.shape[1])[::-1], np.abs(a).sum(1))


def gathered(i, j):
    return ir.apply("tanh", x[i, ir.to_index(places[j], M)]) * column[i]


def regrouped(a):
    return a.transpose(1, 0, 2).ravel()


def rolled(a):
    return np.reshape([np.roll(each, 5 * i) for i, each in enumerate(a)], a.shape)


def iterated(value, function):
    for _ in range(6):
        value = value * 0.5 + function(value)
    return value


def tanh(e):
    return ir.apply("tanh", e)


def riffled(j):
    for pile in (5, 9, 11):
        j = (j * pile + 1) % 43 % 42
    return j


def total(operation, term, *extents):
    return lambda *i: ir.reduce(operation, extents, lambda *k: term(*i, *k))


y, pairs, cards = Array(f4, N, M), Array(f4, N, 2), Array(f4, N, 42)
CASES = {
    "flat": Case(y, [x], lambda i, j: ir.apply("exp", x[i, j]), np.exp),
    "broadcast": Case(
        y,
        [x, row, column],
        lambda i, j: x[i, j] * row[j] + column[i],
        lambda a, r, c: a * r + c[:, None],
    ),
    "transposed": Case(Array(f4, M, N), [x], lambda j, i: x[i, j], lambda a: a.T),
    "planes": Case(Array(f4, 12, M), [pixels], lambda c, i: pixels[i, c], lambda a: a.T),
    "strided": Case(y, [wide], lambda i, j: wide[i, 2 * j + 1] * 2, lambda a: a[:, 1::2] * 2),
    "repeated": Case(Array(f4, N, 2 * M), [x], lambda i, j: x[i, j // 2], lambda a: a.repeat(2, 1)),
    "window": Case(y, [x], window_sum, window_sums),
    "clipped": Case(y, [x], clipped_max, clipped_maxima),
    "triangle": Case(y, [x], lambda i, j: ir.select(j <= i, x[i, j], 0.0), np.tril),
    "rows": Case(Array(f4, N), [x], total("add", lambda i, k: x[i, k], M), lambda a: a.sum(1)),
    "columns": Case(Array(f4, M), [x], total("add", lambda j, k: x[k, j], N), lambda a: a.sum(0)),
    "highest": Case(
        Array(f4, N),
        [cube],
        total("max", lambda i, a, b: cube[i, a, b], 3, M),
        lambda a: a.max((1, 2), initial=-np.inf),
    ),
    "doubles": Case(
        Array("f8", N), [doubles], total("add", lambda i, k: doubles[i, k], M), lambda a: a.sum(1)
    ),
    "position": Case(
        Array("i8", N),
        [x],
        first_positive,
        lambda a: np.where(a > 0.5, np.arange(a.shape[1]), a.shape[1]).min(
            1, initial=INT64.range[1]
        ),
    ),
    "codes": Case(
        Array("u1", N, M),
        [codes, row],
        requantised,
        lambda q, r: np.clip(np.rint((q.astype(f4) - 128) * r) + 3, 0, 255),
    ),
    "halves": Case(
        Array("f2", N, M),
        [halves],
        lambda i, j: (halves[i, j].astype(FLOAT32) * 3).astype(FLOAT16),
        lambda a: (a.astype(f4) * 3).astype("f2"),
    ),
    "gathered": Case(
        y, [x, places, column], gathered, lambda a, p, c: np.tanh(a[:, p]) * c[:, None]
    ),
    "negative": Case(
        Array(f4, N),
        [x],
        lambda i: ir.reduce("add", [M - 20], lambda k: x[i, k]),
        lambda a: a[:, :-20].sum(1),
    ),
    "bytes transposed": Case(Array("u1", M, N), [codes], lambda j, i: codes[i, j], lambda a: a.T),
    "halves transposed": Case(
        Array("f2", M, N), [halves], lambda j, i: halves[i, j], lambda a: a.T
    ),
    "regrouped": Case(
        Array(f4, 3 * N * M), [cube], lambda k: cube[k // M % N, k // (M * N), k % M], regrouped
    ),
    "rolled": Case(y, [x], lambda i, j: x[i, (j - 5 * i) % M], rolled),
    "edge": Case(
        y,
        [x],
        lambda i, j: x[i, ir.clamp(j - 2, 0, M - 1)],
        lambda a: a[:, np.maximum(np.arange(a.shape[1]) - 2, 0)],
    ),
    "framed": Case(
        Array(f4, N, M + 5),
        [x],
        lambda i, j: ir.guard(ir.within(j - 2, M), x[i, j - 2], 1.0),
        lambda a: np.pad(a, [(0, 0), (2, 3)], constant_values=1),
    ),
    "pairs": Case(
        Array(f4, N, 2),
        [pairs, column],
        lambda i, j: ir.apply("tanh", pairs[i, j] - column[i]),
        lambda a, c: np.tanh(a - c[:, None]),
    ),
    "long chain": Case(
        y, [x], lambda i, j: iterated(x[i, j], tanh), lambda a: iterated(a, np.tanh)
    ),
    "shuffled": Case(
        Array(f4, N, 42),
        [cards],
        lambda i, j: cards[i, riffled(j)],
        lambda a: a[:, riffled(np.arange(42))],
    ),
    "looked up": Case(
        y,
        [codes, entries],
        lambda i, j: entries[ir.to_index(codes[i, j], 256)].astype(FLOAT32),
        lambda q, table: table[q],
    ),
    "remainder": Case(
        y,
        [x, row],
        lambda i, j: ir.apply("fmod", x[i, j] * 1e7, row[j]) + 1,  # some quotients are too large
        lambda a, r: np.fmod(a * f4(1e7), r) + 1,
    ),
    "fold": Case(Array(f4, N), [x, column], guarded_fold, smoothed_or_summed),
}
SIZES = [(0, 5), (5, 0), (1, 1), (2, 3), (7, 8), (3, 17), (35, 67), (2, 1301), (1100, 5), (83, 70)]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(CASES, tmp_path_factory.mktemp("loops"))


def test_every_stage_gives_the_same_values(library):
    for name, case in CASES.items():
        for n, m in SIZES:
            inputs = library.inputs(name, n, m)
            want = case.oracle(*inputs)
            for stage in [None, *STAGES]:
                got, label = library.run(name, stage, n, m, inputs), f"{name} {stage} {n}x{m}"
                if got.dtype in (f4, np.float64):
                    np.testing.assert_allclose(got, want, 1e-5, 1e-4, err_msg=label)
                else:
                    np.testing.assert_array_equal(got, want, label)
            for threads in (2, 7, 64):
                shared = library.run(name, STAGES[-1], n, m, inputs, threads)
                assert shared.tobytes() == got.tobytes(), f"{name} {n}x{m} on {threads} threads"


def test_an_interior_may_be_left_with_nothing_to_do():
    j = ir.variable(M)
    only_edges = tree.when(j < 2, (tree.store(row[j], ir.const(1.0)),))
    block = vectors(borders(tree.nest([j], [M], only_edges, "parallel")), 8)
    assert sum(isinstance(each, tree.Store) for each in tree.statements(block)) == 1


def innermost(block):
    return [s for s in tree.statements(block) if isinstance(s, tree.For) and tree.is_innermost(s)]


def test_order_merges_splits_and_strips():
    assert len(kinds(CASES["flat"].after("order"))) == 1
    assert not any(has(e, "floordiv") for e in tree.expressions(CASES["repeated"].after("order")))
    assert innermost(CASES["transposed"].after("order"))[0].length.high <= 16


def test_tasks_reach_into_the_inner_loop_of_open_sizes():
    tasks = ir.as_expr(share.tasks(CASES["broadcast"].after("order")))
    assert ir.substitute(tasks, {N: ir.const(1), M: ir.const(64_000)}) == 1000


@pytest.mark.parametrize("name", ["window", "clipped", "edge", "framed", "triangle"])
def test_the_interior_has_no_tests(name):
    interior = innermost(CASES[name].after("borders"))[0]
    assert not any(
        has(e, "less", "less_equal", "min", "guard") for e in tree.expressions(interior.body)
    )


@pytest.mark.parametrize("name", ["regrouped", "rolled"])
def test_a_run_needs_no_division(name):
    (loop,) = innermost(CASES[name].after("hoist"))
    assert not any(has(e, "floordiv", "mod") for e in tree.expressions(loop.body))


@pytest.mark.parametrize("name", ["transposed", "planes", "bytes transposed", "halves transposed"])
def test_a_transposition_is_read_from_a_tile(name):
    (loop,) = innermost(CASES[name].after("transposes", lanes=8))
    assert all(tree.stride(e.args[0], loop.index) == 1 for e in tree.accesses(loop.body))


def test_only_the_second_loop_may_call_the_library():
    loops = innermost(CASES["remainder"].after("quick", lanes=8))
    calling = [loop for loop in loops if any(has(e, "fmod") for e in tree.expressions(loop.body))]
    assert [type(each) for loop in calling for each in loop.body] == [tree.If]


def test_hoisting_leaves_the_inner_loop_only_what_it_changes():
    (loop,) = innermost(CASES["broadcast"].after("hoist"))
    loads = [e for e in walk(*tree.expressions(loop.body)) if e.op == "load"]
    assert {e.attr for e in loads} == {x.buffer, row.buffer}


def test_columns_are_summed_side_by_side_and_rows_into_one_total():
    assert "reduction" not in kinds(CASES["columns"].after("reductions"))
    assert "reduction" in kinds(CASES["rows"].after("reductions"))


@pytest.mark.parametrize(
    "name",
    sorted(
        CASES.keys() - {"repeated", "shuffled", "fold", "bytes transposed", "halves transposed"}
    ),
)
def test_vectors_are_explicit_unless_the_unit_has_none(name):
    assert "vector" in kinds(CASES[name].after("vectors", lanes=8))
    assert "vector" not in kinds(CASES[name].after("vectors", lanes=1))


def test_a_long_chain_becomes_several_loops():
    assert len(innermost(CASES["long chain"].after("latency"))) > 3
    assert len(innermost(CASES["flat"].after("latency"))) == 1


def test_offsets_are_divided_once():
    _, copy = innermost(CASES["shuffled"].after("offsets"))
    assert not any(has(e, "floordiv", "mod") for e in tree.expressions(copy.body))
