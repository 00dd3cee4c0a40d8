"""Times `onnxc compile` and takes its peak memory, on models of growing size."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

_ONNXC = str(Path(sys.executable).with_name("onnxc"))
_LAYER = 4096  # inputs and outputs of one layer, whose weights take 64 MB


def model_of(nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int) -> bytes:
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])
        for name in ("v0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "scale", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def chain(count: int, _: Path) -> bytes:
    """Each node reads the one before it, and no two constants are equal."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    for k in range(count):
        op = str(rng.choice(["Add", "Mul", "Sub", "Tanh", "Relu", "MatMul", "Softmax"]))
        operands = [f"v{k}"]
        if op not in ("Tanh", "Relu", "Softmax"):
            values = rng.standard_normal((16, 16) if op == "MatMul" else 16, np.float32)
            weights.append(numpy_helper.from_array(values, f"w{k}"))
            operands.append(f"w{k}")
        nodes.append(helper.make_node(op, operands, [f"v{k + 1}"]))
    return model_of(nodes, weights, 16)


def layers(count: int, folder: Path) -> bytes:
    rng, nodes, weights = np.random.default_rng(0), [], []
    with (folder / "weights.bin").open("wb") as file:
        for k in range(count):
            weight = onnx.TensorProto(name=f"w{k}", dims=[_LAYER, _LAYER])
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            weight.external_data.add(key="location", value="weights.bin")
            weight.external_data.add(key="offset", value=str(file.tell()))
            file.write(rng.random((_LAYER, _LAYER), np.float32).tobytes())
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"v{k}", f"w{k}"], [f"v{k + 1}"]))
    return model_of(nodes, weights, _LAYER)


def measure(make: Callable[[int, Path], bytes], count: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "net.onnx").write_bytes(make(count, folder))
        size = sum(file.stat().st_size for file in folder.iterdir())
        command = [_ONNXC, "compile", f"{name}/net.onnx", "-o", f"{name}/net"]
        environment = os.environ | {"ONNXC_CACHE_DIR": f"{name}/cache"}
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        start = time.perf_counter()
        child = os.posix_spawn(_ONNXC, command, environment, file_actions=silence)
        _, status, usage = os.wait4(child, 0)
        if status:
            sys.exit("the compile failed")
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024
        return f"{count:8} nodes {size / 1e6:8.0f} MB {seconds:8.1f} s {peak / 1e6:8.0f} MB at peak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="*", default=[5_000, 50_000])
    parser.add_argument("--layers", type=int, nargs="*", default=[4, 40], help="of 64 MB each")
    arguments = parser.parse_args()
    for make, counts in ((chain, arguments.nodes), (layers, arguments.layers)):
        for count in counts:
            print(measure(make, count), flush=True)


if __name__ == "__main__":
    main()
