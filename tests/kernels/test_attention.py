"""Attention against NumPy in double precision, with every size open."""

import numpy as np
import pytest
from quantized import Net
from support import assert_same, build, generate, normal

LOWEST = np.finfo(np.float32).min
HEADS, SHARE = 2, 3


def network(depth, width, mask_shape):
    """Heads are repeated as exporters write it."""
    net = Net()
    q = net.input(normal(1, HEADS * SHARE, 1, depth), ["batch", HEADS * SHARE, "queries", depth])

    def repeated(size):
        x = net.input(normal(1, HEADS, 1, size), ["batch", HEADS, "keys", size])
        wide = net("Expand", net("Unsqueeze", x, [2]), [1, 1, SHARE, 1, 1])
        shape = net("Concat", net("Shape", q, end=2), net("Shape", x, start=2), axis=0)
        return net("Reshape", wide, shape, allowzero=1)

    scores = net("MatMul", q, net("Transpose", repeated(depth), perm=[0, 1, 3, 2]))
    values = repeated(width)
    biased = net("Add", scores, net.input(normal(1, 1, 1, 1), mask_shape))
    net.output(net("MatMul", net("Softmax", biased), values))
    return net.model


def operands(batch, queries, keys, depth=32, width=80):
    q = normal(batch, HEADS * SHARE, queries, depth) / 4
    return q, normal(batch, HEADS, keys, depth, seed=1), normal(batch, HEADS, keys, width, seed=2)


def oracle(q, k, v, mask):
    k, v = (t.repeat(SHARE, 1).astype(float) for t in (k, v))
    with np.errstate(invalid="ignore"):
        scores = q @ k.swapaxes(2, 3) + mask
        powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        return (powers / powers.sum(-1, keepdims=True) @ v).astype(np.float32)


def window(queries, keys, reach, hidden):
    behind = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    seen = (behind >= 0) & (behind < reach)
    return np.where(seen, normal(1, 1, queries, keys), hidden).astype(np.float32)


BY_SCORE = [1, 1, "queries", "keys"]


@pytest.fixture(scope="module")
def alone_and_shared():
    return [build(network(32, 80, BY_SCORE), threads=n) for n in (1, 3)]


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
@pytest.mark.parametrize(
    "batch, queries, keys, reach",
    [
        *[(0, 2, 2, 9), (1, 0, 5, 9), (1, 3, 0, 9), (2, 1, 1, 9)],
        *[(1, 1, 2500, 9999), (2, 4, 389, 100), (1, 5, 300, 7), (1, 21, 517, 200)],
        *[(1, 22, 22, 99), (1, 301, 301, 40), (2, 43, 211, 999)],
        (1, 150, 110, 999),  # the first queries see no key
    ],
)
def test_any_sizes_on_any_threads(alone_and_shared, batch, queries, keys, reach, hidden):
    inputs = *operands(batch, queries, keys), window(queries, keys, reach, hidden)
    alone, shared = (model(*inputs) for model in alone_and_shared)
    assert_same(alone, oracle(*inputs))
    assert alone.tobytes() == shared.tobytes()


@pytest.mark.parametrize("queries", [1, 30])
def test_a_nan_among_hidden_biases_spoils_its_own_row(alone_and_shared, queries):
    mask = window(queries, 400, 9, -np.inf)
    mask[..., queries // 2, 150] = np.nan
    inputs = *operands(1, queries, 400), mask
    assert_same(alone_and_shared[0](*inputs), oracle(*inputs))


def test_only_strict_math_reads_hidden_values(alone_and_shared):
    q, k, v = operands(1, 30, 400)
    mask, spoilt = window(30, 400, 9, -np.inf), v.copy()
    spoilt[:, :, 150] = np.nan
    assert_same(alone_and_shared[0](q, k, spoilt, mask), oracle(q, k, v, mask))
    assert np.isnan(build(network(32, 80, BY_SCORE), strict_math=True)(q, k, spoilt, mask)).all()


def test_in_bfloat16_on_any_threads():
    """Rounding moves a score by about 0.01. The longest keys overflow the rounded ones kept."""
    models = [build(network(32, 80, BY_SCORE), threads=n, precision="bf16") for n in (1, 3)]
    for queries, keys, reach in (30, 0, 9), (10, 517, 200), (45, 3001, 9999), (150, 110, 40):
        inputs = *operands(2, queries, keys), window(queries, keys, reach, -np.inf)
        alone, shared = (model(*inputs) for model in models)
        assert_same(alone, oracle(*inputs), 0, 0.05)
        assert alone.tobytes() == shared.tobytes()


def test_odd_heads_with_padded_keys():
    model = build(network(21, 7, ["batch", 1, 1, "keys"]))
    for queries, keys in (1, 200), (2, 19), (65, 203):
        lengths = np.array([keys, keys // 3, 0]).reshape(3, 1, 1, 1)
        mask = np.where(np.arange(keys) < lengths, np.float32(0), LOWEST)
        inputs = *operands(3, queries, keys, 21, 7), mask
        assert_same(model(*inputs), oracle(*inputs))


def test_repeated_keys_are_not_copied():
    kernels = generate(network(32, 80, BY_SCORE)).sources[0].kernels
    assert [each.method for each in kernels[:2]] == ["attention", "attention_parts"]


def test_a_gathered_bias_that_is_transposed():
    net, (q, k, v) = Net(), operands(1, 66, 113)
    k, v, table = k.repeat(SHARE, 1), v.repeat(SHARE, 1), normal(113, 9)
    places = np.arange(113 * 66).reshape(113, 66) % 9
    bias = net("Transpose", net("GatherElements", net.input(table), net.input(places), axis=1))
    scores = net("Add", net("MatMul", net.input(q), net.input(k.swapaxes(2, 3).copy())), bias)
    net.output(net("MatMul", net("Softmax", scores), net.input(v)))
    wanted = oracle(q, k[:, ::SHARE], v[:, ::SHARE], np.take_along_axis(table, places, 1).T)
    assert_same(build(net.model)(*net.feeds.values()), wanted)


def test_an_open_number_of_repeated_heads_may_be_one():
    net, (q, k, v) = Net(), operands(1, 2, 9)
    k, v, count = k[:, :1], v[:, :1], net.input([1])
    repeats = net("Concat", [1], count, [1, 1], axis=0)
    keys, values = (net("Expand", net.input(t), repeats) for t in (k.swapaxes(2, 3).copy(), v))
    net.output(net("MatMul", net("Softmax", net("MatMul", net.input(q), keys)), values))
    model, wanted = build(net.model), oracle(q, k.repeat(HEADS, 1), v.repeat(HEADS, 1), 0)
    for heads in 1, HEADS * SHARE:
        given = net.feeds | {count: np.array([heads])}
        assert_same(model(*given.values()), wanted)
