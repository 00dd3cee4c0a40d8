"""Compiles the digit classifier, and prints its accuracy and speed."""

import time
import timeit
from pathlib import Path

import numpy as np

import onnxc

HERE = Path(__file__).parent


def main() -> None:
    start = time.perf_counter()
    model = onnxc.compile(HERE / "digits.onnx")
    print(f"Compiled digits.onnx in {time.perf_counter() - start:.1f} s")

    with np.load(HERE / "test_set.npz") as test_set:
        images, labels = test_set["images"], test_set["labels"]
    correct = (model(images).argmax(axis=1) == labels).sum()
    print(f"Accuracy: {correct / len(labels):.1%} ({correct} of {len(labels)} held-out images)")

    for batch in (images[:1], images):
        calls, seconds = timeit.Timer(lambda batch=batch: model(batch)).autorange()
        print(
            f"Batch of {len(batch)}: {seconds / calls * 1e6:,.1f} microseconds a call,"
            f" {len(batch) * calls / seconds:,.0f} images a second"
        )


if __name__ == "__main__":
    main()
