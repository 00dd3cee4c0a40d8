"""Times web packages beside onnxruntime-web in Node, on one thread, and prints a Markdown table.

    python benchmarks/web.py MODEL...|corpus|zoo|all

It needs Node, npm and a compiler for WebAssembly. The outputs are checked on every data set first,
and a wrong model is not timed. The engines then take turns on data set 0, as in race.py.
"""

from __future__ import annotations

import argparse
import base64
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from race import ROUNDS, TURN_SECONDS, Tensors, add_models, built, mismatches, ratio, read_tensors

from onnxc import api, units
from onnxc.errors import Error
from onnxc.options import Options

PEER = "onnxruntime-web@1.31.1"
WARMING_ROUNDS = 3  # Node optimises WebAssembly only once it has run for a while


def in_node(folder: Path, task: str, **given: object) -> Any:
    """Calls a function of web.mjs."""

    def tensor(array: np.ndarray) -> dict[str, object]:
        data = base64.b64encode(array.tobytes()).decode()
        return {"type": array.dtype.name, "dims": array.shape, "base64": data}

    def array(value: dict[str, Any]) -> object:
        if "base64" not in value:
            return value
        data = base64.b64decode(value["base64"])
        return np.frombuffer(data, value["type"]).reshape(value["dims"])

    command = "node", Path(__file__).with_suffix(".mjs").resolve(), task
    request = json.dumps(given, default=tensor)
    answer = subprocess.check_output(command, input=request, cwd=folder, text=True)
    return json.loads(answer, object_hook=array)


def check(case: Path, folder: Path) -> None:
    rules = json.loads((case / "case.json").read_text())["compare"]
    for data_set in sorted(case.glob("test_data_set_*")):
        got: Tensors = in_node(folder, "outputs", feeds=read_tensors(data_set, "input"))
        if wrong := mismatches(rules, got, read_tensors(data_set, "output")):
            raise Error(f"wrong on {data_set.name}: {wrong[0]}")


def race(case: Path, folder: Path) -> dict[str, list[float]]:
    """Each engine's milliseconds in every round."""
    model = case.resolve() / "model.onnx"
    api.write_web(model, Options(), units.find_target("wasm32"), folder / "net")
    check(case, folder)
    rounds = in_node(
        folder,
        "race",
        model=str(model),
        feeds=read_tensors(case / "test_data_set_0", "input"),
        rounds=WARMING_ROUNDS + ROUNDS,
        turnMs=TURN_SECONDS * 1e3,
    )
    return {engine: times[WARMING_ROUNDS:] for engine, times in rounds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_models(parser)
    cases, status = built(parser.parse_args().models), 0
    with tempfile.TemporaryDirectory() as folder:
        install = "npm", "install", "--silent", "--prefer-offline", "--prefix", folder, PEER
        subprocess.run(install, check=True)
        print("| Model | onnxc, ms | onnxruntime-web, ms | Ratio |\n| --- | --: | --: | --: |")
        for case in cases:
            try:
                rounds = race(case, Path(folder))
                times = (f"{float(f'{statistics.median(each):.3g}'):g}" for each in rounds.values())
                cells = *times, f"{ratio(rounds):.2f}"
            except (Error, subprocess.CalledProcessError) as error:
                print(f"  {case.name}: {error}", file=sys.stderr)
                cells, status = ("-", "-", "not timed"), 1
            print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
