"""Builds and runs each example in examples/deploy."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

EXAMPLES = Path(__file__).parents[1] / "examples"
NEEDS = {
    "cmake": ["cmake", "c++"],
    "cortex_m4": ["arm-none-eabi-gcc", "qemu-system-arm"],
    "aarch64": ["aarch64-linux-gnu-gcc", "qemu-aarch64"],
    "wasm": ["clang", "wasm-ld", "node", "/usr/include/wasm32-wasi"],
}


@pytest.mark.parametrize("example", NEEDS)
def test_example_reads_the_seven(example, tmp_path, monkeypatch):
    if absent := [
        n for n in ["make", *NEEDS[example]] if not (shutil.which(n) or Path(n).is_dir())
    ]:
        pytest.skip(f"needs {', '.join(absent)}")
    picture = np.float32((EXAMPLES / "deploy/seven.csv").read_text().split(","))
    oracle = ReferenceEvaluator(str(EXAMPLES / "digits/digits.onnx"))
    expected = oracle.run(None, {"images": picture.reshape(1, 1, 8, 8)})[0][0]
    monkeypatch.delenv("CFLAGS", raising=False)  # a sanitizer's, say, is for this machine

    onnxc = Path(sys.executable).with_name("onnxc")
    done = subprocess.run(
        ["make", "-C", EXAMPLES / "deploy" / example, f"BUILD={tmp_path}", f"ONNXC={onnxc}"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    answers = re.findall(r"^digit (\d), (\d+) in 10000", done.stdout, re.MULTILINE)
    assert len(answers) == (2 if example == "cmake" else 1)
    for digit, share in answers:
        assert int(digit) == expected.argmax() == 7
        assert abs(int(share) - int(expected[7] * 10000)) <= 1
