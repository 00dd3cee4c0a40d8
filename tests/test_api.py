import gc
import platform
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import onnx
import pytest
from support import generate, normal, parse

import onnxc
import onnxc.backend
from onnxc import api
from onnxc.ir import Constant
from onnxc.toolchain import package, parts

X = np.float32([1, 2])
ON_X86_LINUX = (sys.platform, platform.machine()) == ("linux", "x86_64")


def scale(factor=2):
    return parse(f"g (float[n] x) => (float[n] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}")


def test_the_cache_goes_by_content_and_options(tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    for factor in (2, 3):
        onnx.save(scale(factor), path)
        assert onnxc.compile(path)(X).tolist() == [factor, 2 * factor]

    monkeypatch.setattr(api, "_generate", lambda *_: 1 / 0)
    assert onnxc.compile(shutil.copy(path, tmp_path / "copy.onnx"))(X).tolist() == [3, 6]
    with pytest.raises(ZeroDivisionError):
        onnxc.compile(path, dims={"n": 12345})
    monkeypatch.setenv("CFLAGS", "-DNEVER_BUILT")
    with pytest.raises(ZeroDivisionError):
        onnxc.compile(path)


def test_a_file_that_changes_during_its_compile_is_not_cached(tmp_path, monkeypatch):
    path, write = tmp_path / "model.onnx", package.write_weights
    model = scale()
    model.doc_string = str(tmp_path)
    onnx.save(model, path)
    with monkeypatch.context() as patch:
        patch.setattr(package, "write_weights", lambda *a: onnx.save(scale(3), path) or write(*a))
        with pytest.raises(onnxc.CompileError, match="changed while"):
            onnxc.compile(path)
    monkeypatch.setattr(api, "_generate", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        onnxc.compile(model)


def test_a_cached_model_warns_as_a_fresh_one_does():
    unordered = parse("g (float[n] x) => (float[n] y) { y = Neg(h) h = Abs(x) }")
    for _ in range(2):
        with pytest.warns(onnxc.ModelWarning):
            onnxc.compile(unordered)


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        ({}, {"target": "z80"}, "z80.*native, generic, x86-64"),
        ({"ONNXC_TARGET": "wasm32"}, {}, "--emit web or --emit c"),
        ({}, {"dims": {"n": (5, 1)}}, "'n' needs a size"),
        ({}, {"dims": {"n": 1.5}}, "'n' needs a size"),
        ({}, {"shapes": {"x": "1x3"}}, "tuple of sizes"),
        ({"CC": "no-such-cc"}, {}, "no-such-cc.*install gcc"),
        ({"CC": "false"}, {}, "C compiler failed"),
        ({"ONNXC_CACHE_DIR": __file__}, {}, "set ONNXC_CACHE_DIR"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, environment, options, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(onnxc.CompileError, match=message):
        onnxc.compile(scale(), **options)


def test_missing_python_headers_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(onnxc.CompileError, match=r"Python\.h.*apt install"):
        onnxc.compile(scale())


def test_clang_builds_a_module(monkeypatch):
    if not shutil.which("clang"):
        pytest.skip("needs clang")
    monkeypatch.setenv("CC", "clang")
    monkeypatch.setattr(parts, "_LEAST_FILE", 0)
    assert onnxc.compile(scale())(X).tolist() == [2, 4]


@pytest.mark.zig
def test_zig_stands_in_for_a_missing_compiler(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    assert onnxc.compile(scale(), target="x86-64" if ON_X86_LINUX else None)(X).tolist() == [2, 4]


@pytest.mark.skipif(not (ON_X86_LINUX and shutil.which("qemu-x86_64")), reason="needs qemu-x86_64")
def test_an_old_processor_picks_a_unit_or_is_told_why_not(tmp_path):
    onnxc.compile(scale(), tmp_path / "anywhere", target="x86-64")
    api.write_module(scale(), api.Options(), api.find_target("x86-64-v4"), tmp_path / "recent")
    code = "import anywhere; print(anywhere.run({'x': [1.0] * 99})['y'].sum()); import recent"
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", code]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "198.0\n"
    assert "RunError: this processor lacks the vector unit avx512" in done.stderr


def test_the_backend_runs_models_and_nodes():
    prepared = onnxc.backend.prepare(scale())
    for inputs in (X, [X], {"x": X}):
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [2, 4]
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert onnxc.backend.run_node(node, [X, np.float32(1)])[0].tolist() == [0, 1]
    assert onnxc.backend.supports_device("CPU") and not onnxc.backend.supports_device("CUDA")


def test_a_compile_does_not_keep_the_weights():
    def kept():
        gc.collect(), gc.collect()  # an expression can free others only once it has gone
        return [t for t in gc.get_objects() if isinstance(t, Constant) and t.shape == (37, 41)]

    text = "g (float[n, 37] x) => (y) { h = MatMul(x, w) y = Tanh(h) }"
    generate(parse(text, w=normal(37, 41)))
    assert kept() == []
