"""Classifies digits on a Dask cluster. The model is compiled once, and pickled to the workers."""

import argparse
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster

import onnxc

DIGITS = Path(__file__).parents[1] / "digits"


def classify(images: np.ndarray, model: onnxc.Model) -> np.ndarray:
    return model(images).argmax(axis=1)


def local_cluster() -> LocalCluster:
    """Its workers have no C compiler to call, and need none."""
    return LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, env={"CC": "false"}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", help="a cluster's address; by default, a local one starts")
    parser.add_argument("--target", help="such as x86-64, if the workers' processors differ")
    arguments = parser.parse_args()

    # One thread for each call, since Dask keeps the cores busy.
    model = onnxc.compile(DIGITS / "digits.onnx", target=arguments.target, threads=1)
    with np.load(DIGITS / "test_set.npz") as test_set:
        images, labels = test_set["images"], test_set["labels"]

    with Client(arguments.scheduler or local_cluster()) as client:
        on_workers = client.scatter(model, broadcast=True)
        batches = client.map(classify, np.array_split(images, 12), model=on_workers)
        answers = np.concatenate(client.gather(batches))
    print(f"{(answers == labels).sum()} of {len(labels)} correct, in {len(batches)} batches")


if __name__ == "__main__":
    main()
