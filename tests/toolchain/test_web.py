"""Web packages in Node. tests/kernels checks their arithmetic, and tests/test_browser.py a page."""

import importlib.util
import json
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from commands import command, saved
from in_node import needs_clang, package, quick_package, run
from onnx import TensorProto, helper
from stateful import ATTENTION, CACHE_PAIRS, SLOTS, zeros
from support import assert_same, normal, parse, reference_oracle, runtime_oracle

ODD_NAME = "a'\"`${b}*/\\\n</script>\u2028"
LOOKUP = parse(
    """g (float[n, 3] x, int64[k] at, float gain, float[3, 700] w) => (y, picked, where, squeezed) {
        product = MatMul(x, w)  y = Mul(product, gain)
        picked = Gather(y, at)  where = NonZero(x)  squeezed = Squeeze(x) }""",
    w=normal(3, 700),
)
FEEDS = {"x": normal(2, 3), "at": np.int64([1, -2])}
SLOTS_OPTIONS = "--state", "a=a_next", "--state", "c=c_next"
GAIN = {"gain": np.array(2, np.float32)}
WATCH_MEMORY = """let memory;
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = async (...all) => {
        const instance = await instantiate(...all);
        return (memory = instance.exports.memory), instance;
    };"""


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    return quick_package(LOOKUP, tmp_path_factory.mktemp("lookup"), "--value", "gain=2")


@needs_clang
def test_sizes_may_change_and_depend_on_the_data_and_results_stay(lookup):
    steps = [FEEDS, {"x": normal(700, 3).clip(0), "at": np.int64([699])}]
    steps += [{"x": normal(0, 3), "at": np.int64([])}, FEEDS]
    steps += [{"x": normal(1, 3), "at": np.int64([0])}]
    script = """const model = await load({ verify: true });
        const x = { name: "x", kind: "tensor", type: "float32", dims: ["n", 3] };
        assert.deepEqual(model.inputs[0], x);
        return Promise.all(given.steps.map((feeds) => model.run(feeds)));"""
    for feeds, got in zip(steps, run(lookup, script, steps=steps), strict=True):
        assert_same(list(got.values()), runtime_oracle(LOOKUP, feeds | GAIN))


@needs_clang
def test_bad_inputs_are_refused_and_the_model_stays_usable(lookup):
    script = r"""const model = await load(), { x, at } = given.feeds;
        for (const [feeds, message] of [
            [{ x }, /missing input 'at'/],
            [{ x, at, z: x }, /unknown input 'z'; expected 'x', 'at'/],
            [{ x, at, gain: x }, /'gain' was compiled as a constant/],
            [{ x, at, w: x }, /'w' was compiled as a constant; .* --overridable/],
            [[x, at], /expected an object/],
            [{ x: x.data, at }, /input 'x': expected { data, dims }/],
            [{ x: { data: x.data, shape: x.dims }, at }, /dims must be an Array, got Undefined/],
            [{ x: { ...x, dims: [2n, 3n] }, at }, /got the bigint 2/],
            [{ x: at, at }, /expected float32 data as Float32Array, got BigInt64Array/],
            [{ x: { ...x, type: "int32" }, at }, /expected float32, got int32/],
            [{ x: { ...x, dims: [6] }, at }, /expected rank 2/],
            [{ x: { ...x, dims: [3, 3] }, at }, /need 9 elements, got 6/],
            [{ x: { ...x, dims: [-2, -3] }, at }, /whole numbers/],
            [{ x: { ...x, dims: [3, 2] }, at }, /'x'.* 3/],
            [{ x: { data: new Float32Array(), dims: [0, 2 ** 32 + 3] }, at }, /4294967299/],
            [{ x, at: { data: BigInt64Array.of(2n ** 32n), dims: [1] } }, /Gather.*4294967296/],
            [{ x: { data: new Float32Array(6e6), dims: [2e6, 3] }, at }, /memory|limit/],
        ]) await refuses(() => model.run(feeds), message);
        await refuses(() => model.start(), /no state/);
        const results = await model.run({ x, at });
        model.free(), model.free();
        await refuses(() => model.run({ x, at }), /was freed/);
        return results;"""
    got = run(lookup, script, feeds=FEEDS)
    assert_same(list(got.values()), runtime_oracle(LOOKUP, FEEDS | GAIN))


@needs_clang
def test_weights_come_from_anywhere_with_progress_and_are_checked(lookup):
    script = """const bytes = new Uint8Array((await import("node:fs")).readFileSync("net.weights"));
        const total = bytes.length, pieces = [bytes.slice(0, 100), bytes.slice(100)];
        const response = () => new Response(ReadableStream.from(pieces)), told = [], results = [];
        const url = (name) => new URL(name, import.meta.url), damaged = bytes.with(99, ~bytes[99]);
        await load({ weights: response(), onProgress: (progress) => told.push(progress) });
        assert.deepEqual(told, [0, 100, total].map((loaded) => ({ loaded, total })));
        for (const weights of [bytes, bytes.buffer, response(), url("net.weights")])
            results.push((await (await load({ weights })).run(given.feeds)).y);

        await refuses(() => load({ weights: bytes.slice(0, -1) }), /weights/);
        await refuses(() => load({ weights: new Uint8Array(total + 1) }), /another build/);
        await refuses(() => load({ weights: new Response("<html>") }), /weights/);
        await refuses(() => load({ weights: new Response("", { status: 404 }) }), /status 404/);
        await refuses(() => load({ weights: url("absent") }), /cannot read.*absent/);
        await refuses(() => load({ weights: damaged, verify: true }), /checksum/);
        await refuses(() => load({ weights: new Response(null) }), /the response: status 200/);
        for (const weights of [null, new Blob([bytes]), Promise.resolve(bytes)])
            await refuses(() => load({ weights }), /expected a URL, a Response or bytes/);
        await refuses(() => load("net.onnx"), /object of options, got String/);
        await refuses(() => load({ checksum: true }), /unknown option 'checksum'/);
        const patience = new AbortController(), stalled = new Response(new ReadableStream());
        const soon = () => setTimeout(() => patience.abort());
        const waiting = load({ weights: stalled, signal: patience.signal, onProgress: soon });
        await assert.rejects(waiting, { name: "AbortError" });
        const control = new AbortController(), onProgress = () => control.abort();
        await assert.rejects(load({ onProgress, signal: control.signal }), { name: "AbortError" });
        return results;"""
    assert_same(run(lookup, script, feeds=FEEDS), runtime_oracle(LOOKUP, FEEDS | GAIN)[:1] * 4)


@needs_clang
def test_a_loader_refuses_the_code_and_weights_of_another_build(lookup, tmp_path):
    net = quick_package(parse("g (float[n] x) => (y) { y = Neg(x) }"), tmp_path)
    shutil.copy(lookup / "net.mjs", net)
    run(net, "await refuses(load, /net.wasm is from another build/);")


@needs_clang
def test_the_package_lists_its_files_and_needs_nothing(lookup):
    listed = json.loads((lookup / "package.json").read_text())
    assert {listed["main"][2:], listed["types"][2:], "net.wasm"} <= set(listed["files"])
    assert all((lookup / name).is_file() for name in listed["files"])
    script = """const code = (await import("node:fs")).readFileSync("net.wasm");
        return WebAssembly.Module.imports(await WebAssembly.compile(code));"""
    assert run(lookup, script) == [] and "dependencies" not in listed


def every_kind():
    """Gives back each input, and the rows of `bias` as maps."""
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [None])
    types = {
        "text": helper.make_tensor_type_proto(TensorProto.STRING, [None, 2]),
        "list": helper.make_sequence_type_proto(floats),
        "maybe": helper.make_optional_type_proto(floats),
        "half": helper.make_tensor_type_proto(TensorProto.BFLOAT16, [2]),
        "__proto__": helper.make_tensor_type_proto(TensorProto.BOOL, []),
        "nibbles": helper.make_tensor_type_proto(TensorProto.INT4, [2]),
        ODD_NAME: floats,
    }
    model = parse(
        """g (float[1, 2] bias, map(string, float) counts) => (maps, row) {
            maps = ai.onnx.ml.ZipMap <classlabels_int64s = [5, -9]> (bias)
            row = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "é"]> (counts) }""",
        bias=np.float32([[7, 8]]),
    )
    for name, kind in types.items():
        model.graph.input.append(helper.make_value_info(name, kind))
        model.graph.node.append(helper.make_node("Identity", [name], [f"{name}2"]))
        model.graph.output.append(helper.make_value_info(f"{name}2", kind))
    return model


@needs_clang
def test_every_kind_of_value_goes_in_and_comes_back(tmp_path):
    values = {
        "text": np.array([["", "é\0日本"], ["\ufeff", "a" * 999]], object),
        "list": [np.float32([1, 2]), np.float32([]), np.float32([3])],
        "maybe": np.float32([4]),
        "half": np.array([1.5, -2], ml_dtypes.bfloat16),
        "__proto__": np.array(True),
        "nibbles": np.array([-1, 7], ml_dtypes.int4),
        ODD_NAME: np.float32([5]),
    }
    script = """const model = await load(), text = { data: [1, 2], dims: [1, 2] };
        const feeds = { ...given.values, counts: new Map([["é", 3]]) };
        await refuses(() => model.run({ ...feeds, text }), /strings/);
        await refuses(() => model.run({ ...feeds, counts: { a: 1 } }), /expected a Map/);
        const bytes = (dims, ...data) => ({ data: Uint8Array.from(data), dims });
        await refuses(() => model.run({ ...feeds, ["__proto__"]: bytes([], 255) }), /0 to 1, got/);
        await refuses(() => model.run({ ...feeds, nibbles: bytes([2], 0, 16) }), /0 to 15, got 16/);
        return [await model.run(feeds), await model.run({ ...feeds, ...given.others })];"""
    net = quick_package(every_kind(), tmp_path, "--overridable", "bias")
    others = {"maybe": None, "list": [], "bias": np.float32([[1, 2]])}
    first, second = run(net, script, values=values, others=others)
    assert_same([first[f"{name}2"] for name in values], list(values.values()))
    assert (first["maps"], first["row"].tolist()) == ([{"5": 7, "-9": 8}], [[0, 3]])
    assert (second["maps"], second["maybe2"], second["list2"]) == ([{"5": 1, "-9": 2}], None, [])


@needs_clang
def test_streams_grow_and_are_copied_reset_and_freed(tmp_path):
    steps = [{"x": normal(2, 2, n, 8, seed=k)} for k, n in enumerate([5, 1, 40, 1])]
    script = """const model = await load(), stream = model.start(), results = [];
        const [opening, ...rest] = given.steps;
        results.push(await stream.run(opening));
        const first = stream.state, twin = stream.copy(), resumed = model.start(first);
        first.past_k.data.fill(9);
        await refuses(() => stream.run({ ...opening, ...first }), /'past_k' is state/);
        await refuses(() => stream.run({ x: { ...opening.x, dims: [1, 2, 10, 8] } }), /'b' is/);
        await refuses(() => model.start(opening), /unknown state 'x'/);
        await resumed.run(opening), resumed.reset();
        for (const feeds of rest) {
            results.push(await stream.run(feeds));
            for (const other of [twin, resumed])
                assert.deepEqual(await other.run(feeds), results.at(-1));
        }
        const { state } = stream;
        stream.free(), stream.free();
        await refuses(() => stream.run(opening), /stream was freed/);
        twin.reset();
        assert.deepEqual(await twin.run(opening), results[0]);
        model.free();
        await refuses(() => twin.run(opening), /model was freed/);
        twin.free();
        return [results, state];"""
    results, last = run(
        quick_package(ATTENTION, tmp_path, "--state", "past_*=new_*"), script, steps=steps
    )
    state = zeros(past_k=(2, 2, 0, 8), past_v=(2, 2, 0, 8))
    names = [output.name for output in ATTENTION.graph.output]
    for feeds, got in zip(steps, results, strict=True):
        want = dict(zip(names, reference_oracle(ATTENTION, feeds | state)))
        state = {name: want.pop(output) for name, output in CACHE_PAIRS.items()}
        assert_same(list(got.values()), list(want.values()))
    assert_same(list(last.values()), list(state.values()))


@needs_clang
def test_a_stream_that_fails_halfway_waits_for_a_reset_and_memory_is_reused(tmp_path):
    good, bad = ({"x": normal(1, 1, 3), "i": np.int64([1]), "j": np.int64([j])} for j in (1, 6))
    script = """
        const model = await load(), stream = model.start(), first = await stream.run(given.good);
        await refuses(() => stream.run(given.bad), /do not fit a cache of 6/);
        await refuses(() => stream.run(given.good), /start again/);
        stream.reset();
        assert.deepEqual(await stream.run(given.good), first);

        const sizes = [];
        for (let round = 0; round < 8; round++) {
            for (let k = 0; k < 500; k++) await stream.copy().run(given.good), model.start().free();
            sizes.push(memory.buffer.byteLength);
            gc(), await new Promise((resolve) => setTimeout(resolve, 5));
        }
        return sizes;"""
    net = quick_package(SLOTS, tmp_path, *SLOTS_OPTIONS)
    sizes = run(net, WATCH_MEMORY + script, good=good, bad=bad)
    assert sizes[-1] - sizes[0] < 2 * 500 * 512, "forgotten streams were not collected"


TALKER = """
from onnxc import extend
source = '''#include <stdio.h>
float twice(float x) { if (x < 0) fputs("negative", stderr); return 2 * x; }'''
extend.op("com.microsoft", "Twice")(extend.c_function("twice", source))
"""


@needs_clang
def test_custom_c_runs_in_a_worker_and_may_not_call_the_system(tmp_path):
    (tmp_path / "talker.py").write_text(TALKER)
    model = parse("g (float[n] x) => (y) { y = com.microsoft.Twice(x) }")
    net = quick_package(model, tmp_path, "--plugin", tmp_path / "talker.py")
    (net / "worker.mjs").write_text("""
        import { parentPort, workerData } from "node:worker_threads";
        import { load } from "./net.mjs";
        parentPort.postMessage(await (await load()).run(workerData));""")
    script = """const model = await load(), { Worker } = await import("node:worker_threads");
        await assert.rejects(model.run({ x: given.negative }), /its C called fd_write/);
        await refuses(() => model.run({ x: given.x }), /load it again/);
        const worker = new Worker("./worker.mjs", { workerData: { x: given.x } });
        return new Promise((resolve) => worker.on("message", resolve));"""
    got = run(net, script, x=np.float32([1, 3]), negative=np.float32([-1]))
    assert got["y"].tolist() == [2, 6]


def test_without_a_compiler_it_says_what_to_install(tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n != "ziglang" and find_spec(n))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    outcome = command("compile", saved(LOOKUP, tmp_path), "--emit", "web", "-o", tmp_path / "net")
    assert outcome.status == 1 and "pip install ziglang" in outcome.err and "lld" in outcome.err
    assert not (tmp_path / "net").exists()


def test_another_target_is_refused(tmp_path):
    options = "--emit", "web", "--target", "generic", "-o", tmp_path / "net"
    outcome = command("compile", saved(LOOKUP, tmp_path), *options)
    assert outcome.status == 1 and "wasm32, not generic" in outcome.err


@pytest.mark.web
def test_zig_alone_builds_both_modules_and_the_engine_picks_one(tmp_path, monkeypatch):
    with monkeypatch.context() as changed:
        changed.delenv("CC", raising=False)
        changed.setenv("PATH", "")
        net = package(LOOKUP, tmp_path)
    script = """const both = [await load(), await load({ relaxedSimd: false })];
        WebAssembly.validate = () => false;
        both.push(await load());
        const use = async (model) => [model.relaxedSimd, (await model.run(given.feeds)).y];
        return Promise.all(both.map(use));"""
    chosen, results = zip(*run(net, script, relaxed_simd=True, feeds=FEEDS | GAIN))
    assert chosen == (True, False, False)
    assert_same(list(results), runtime_oracle(LOOKUP, FEEDS | GAIN)[:1] * 3)
    assert (net / "net.wasm").read_bytes() != (net / "net.relaxed.wasm").read_bytes()


@pytest.mark.web
def test_weights_take_their_size_in_memory_and_none_in_the_code(tmp_path, monkeypatch):
    table = normal(9 << 18)
    with monkeypatch.context() as changed:
        changed.setenv("CC", f"{sys.executable} -m ziglang cc")
        net = package(parse("g (int64[n] i) => (y) { y = Gather(t, i) }", t=table), tmp_path)
    script = "return [(await (await load()).run(given)).y, memory.buffer.byteLength];"
    picked, memory = run(net, WATCH_MEMORY + script, i=np.int64([0, -1]))
    assert_same(picked, table[[0, -1]])
    assert memory < table.nbytes + (2 << 20) and (net / "net.wasm").stat().st_size < 1 << 20


TYPED = """
import { load, type Stream } from "./net/net.mjs";
import * as arrays from "./arrays/net/net.mjs";
const half = { data: new Float16Array(1), dims: [1] };
const pixels = { data: new Uint8ClampedArray(1), dims: [1] };
const copies = await arrays.load({ weights: await caches.match("net.weights") });
new Blob([(await copies.run({ half, pixels })).y.data]);
// @ts-expect-error: each takes one other array
await copies.run({ half: pixels, pixels });
const model = await load({ onProgress: ({ loaded, total }) => loaded / total });
const x = { data: new Float32Array(3), dims: [1, 1, 3] };
const i = { data: new BigInt64Array(1), dims: [1] };
const stream: Stream = model.start({ a: x }).copy();
export const all: Float32Array = (await model.run({ x, i, j: i, ...stream.state })).y.data;
export const step: number[] = (await stream.run({ x, i, j: i })).y.dims;
// @ts-expect-error: an input is missing
await model.run({ x, i, j: i });
// @ts-expect-error: the type of an input
await stream.run({ x, i, j: x });
// @ts-expect-error: state is no input of a stream
await stream.run({ x, i, j: i, a: x });
// @ts-expect-error: nor is it an output
(await stream.run({ x, i, j: i })).a_next;
"""


@pytest.mark.web
def test_typescript_knows_the_models_inputs_and_outputs(tmp_path, node_modules):
    quick_package(SLOTS, tmp_path, *SLOTS_OPTIONS)
    quick_package(every_kind(), tmp_path / "kinds")
    twice = parse("g (float16[1] half, uint8[1] pixels) => (y, y) { y = Identity(half) }")
    quick_package(twice, tmp_path / "arrays")
    (tmp_path / "use.mts").write_text(TYPED)
    options = ["--strict", "--exactOptionalPropertyTypes", "--noEmit", "--module", "nodenext"]
    check = [node_modules / ".bin/tsc", *options, "use.mts", "kinds/net/net.d.mts"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
