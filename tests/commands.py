"""Calls the command line in this process."""

import contextlib
import io
import json
from typing import NamedTuple

import onnx

from onnxc.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as exit:
            status = exit.code
    return Outcome(status, out.getvalue(), err.getvalue())


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def data_set(folder, inputs, outputs=()):
    """Unnamed tensors, in ONNX's test layout."""
    folder.mkdir()
    for side, arrays in (("input", inputs), ("output", outputs)):
        for k, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / f"{side}_{k}.pb")
    return folder
