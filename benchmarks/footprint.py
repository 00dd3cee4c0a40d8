"""A cold compile of each corpus model; then, for its module and for onnxruntime on one thread, the
time from a new process to the first result, and that process's peak memory after three runs."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from race import add_models, built, read_tensors

_ONNXC = str(Path(sys.executable).with_name("onnxc"))
_REPEATS = 5
_START = {
    "onnxc": "import net; run = net.run",
    "onnxruntime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 1, 4
session = onnxruntime.InferenceSession(sys.argv[1], options)
run = lambda feeds: session.run(None, feeds)""",
}
_PROGRAM = """
import os, sys, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np
{start}
feeds = dict(np.load("inputs.npz"))
run(feeds)
first = time.monotonic()
run(feeds), run(feeds)
print(first, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def compile_seconds(model: Path, folder: str) -> float:
    environment = os.environ | {"ONNXC_CACHE_DIR": f"{folder}/cache"}
    start = time.monotonic()
    command = [_ONNXC, "compile", str(model), "-o", f"{folder}/net"]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.monotonic() - start


def start_up(engine: str, model: Path, folder: str) -> tuple[float, float]:
    """Seconds to the first result, and megabytes at the peak."""
    command = [sys.executable, "-c", _PROGRAM.format(start=_START[engine]), str(model)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # pip wrote onnxruntime's
    start = time.monotonic()
    output = subprocess.check_output(command, cwd=folder, env=environment)
    first, kibibytes = map(float, output.split())
    return first - start, kibibytes * 1024 / 1e6


def row(case: Path) -> str:
    model = case / "model.onnx"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/inputs.npz", **read_tensors(case / "test_data_set_0", "input"))
        cells = [case.name, f"{compile_seconds(model, folder):.1f}"]
        turns = [[start_up(engine, model, folder) for engine in _START] for _ in range(_REPEATS)]
    runs = list(zip(*turns, strict=True))
    cells += [f"{statistics.median(seconds for seconds, _ in each):.3f}" for each in runs]
    cells += [f"{max(peak for _, peak in each):.0f}" for each in runs]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_models(parser)
    cases = built(parser.parse_args().models)
    print("| Model | Compile, s | First result, s | onnxruntime, s | Peak, MB | onnxruntime, MB |")
    print("| --- | --: | --: | --: | --: | --: |")
    for case in cases:
        print(row(case), flush=True)


if __name__ == "__main__":
    main()
