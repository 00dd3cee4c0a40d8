"""The options `state` and `values`."""

import numpy as np
import pytest
from commands import command, saved
from stateful import ATTENTION, AUDIO
from support import assert_same, normal, parse

import onnxc

MODEL = parse("""g (float[n, 2] x, float[n, 2] h, int64 rate, float[1] gain, string[1] text)
    => (float[n, 2] y, float[n, 2] z, int64[2] sizes, float[2, n, 2] both, float[n, 4] wide) {
    scale = Cast <to = 1> (rate)  loud = Mul(x, gain)  y = Mul(loud, scale)  z = Add(h, y)
    sizes = Shape(h)  two = Constant <value_ints = [2, 1, 1]> ()  both = Expand(h, two)
    wide = Concat <axis = 1> (h, x) }""")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"k": "z"}}, "no input 'k'; it has 'x', 'h'"),
        ({"state": {"k*": "z*"}}, r"no input 'k\*'"),
        ({"state": {"h": "k"}}, "no output 'k'"),
        ({"state": {"h*": "z"}}, r"one \*, or none"),
        ({"state": {"h": "sizes"}}, r"'h' is float32\[n, 2\], but 'sizes' is int64\[2\]"),
        ({"state": {"h": "both"}}, r"but 'both' is float32\[2, n, 2\]"),
        ({"state": {"h": "wide"}}, r"but 'wide' is float32\[n, 4\]"),
        ({"state": {"h": "z", "x": "z"}}, "'z' replaces both 'h' and 'x'"),
        ({"state": {"text": "z"}}, "'text': it is a tensor of strings"),
        ({"state": {"h": 1}}, "the names of an input and an output"),
        ({"state": ["h"]}, "must be dicts"),
        ({"values": {"k": 1}}, "no input 'k'"),
        ({"values": {"rate": 0.5}}, "input 'rate': expected int64"),
        ({"values": {"rate": [[1], [2, 3]]}}, "'rate' is not a tensor"),
        ({"values": {"gain": np.ones(1)}}, r"expected float32\[1\], got float64\[1\]"),
        ({"values": {"x": normal(3, 3)}}, r"the shape \[3, 3\], but the input is float32\[n, 2\]"),
        ({"values": {"x": 1.0}}, r"'x': it has the shape \[\]"),
        ({"values": {"h": normal(3, 2)}, "state": {"h": "z"}}, "cannot be state"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(onnxc.CompileError, match=message):
        onnxc.compile(MODEL, **options)


@pytest.mark.parametrize("pair", [{"h": "z"}, {"h*": "z*"}])
def test_an_initializer_must_be_overridable_to_be_state(pair):
    model = parse("g (float[2] x, float[2] h) => (float[2] z) { z = Add(h, x) }", h=normal(2))
    with pytest.raises(onnxc.CompileError, match=r"'h' is an initializer.*--overridable"):
        onnxc.compile(model, state=pair)


@pytest.mark.slow
def test_values_are_constants_and_part_of_the_caches_key():
    x = normal(3, 2)
    for gain in (0.5, np.float32([3])):
        model = onnxc.compile(MODEL, values={"rate": 8, "gain": gain, "text": "a"})
        assert [port.name for port in model.inputs] == ["x", "h"]
        assert_same(model(x, x)[0], x * gain * 8)
    with pytest.raises(onnxc.RunError, match="'rate' was compiled as a constant"):
        model.run({"x": x, "h": x, "rate": 8})
    with pytest.raises(onnxc.RunError, match="has no state"):
        model.start()


def test_the_command_line_takes_numbers_files_and_pairs(tmp_path):
    path = saved(MODEL, tmp_path)
    np.save(tmp_path / "x.npy", normal(3, 2))
    values = "--value=rate=8", "--value=gain=.5", f"--value=x={tmp_path / 'x.npy'}"
    report = command("inspect", path, *values, "--state=h=z", "--json").json
    assert [port["name"] for port in report["inputs"]] == ["h", "text"]
    assert list(report["state"]) == ["h"]
    assert "cannot read 'absent.npy'" in command("inspect", path, "--value=x=absent.npy").err
    assert "'gain' must be one number" in command("inspect", path, "--value=gain=1,2").err
    assert "both '1' and '2'" in command("inspect", path, "--value=rate=1", "--value=rate=2").err
    assert command("compile", path, "--state", "h").status == 2


def test_inspect_suggests_the_pairs(tmp_path):
    assert "--state  h=h_next" in command("inspect", saved(AUDIO, tmp_path)).out
    report = command("inspect", saved(ATTENTION, tmp_path), "--json").json
    assert report["suggested_state"] == {"past_k": "new_k", "past_v": "new_v"}
