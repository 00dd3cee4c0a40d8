"""Runs a test model on each vector unit that this machine has or can emulate."""

import shutil
import subprocess

import numpy as np
import pytest
from support import assert_same, runtime_oracle

from onnxc import api, target
from onnxc.options import Options

_CROSS_COMPILER, _EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
_NATIVE = target.host_units()[target.host_units().index(target.native_target().units[0]) :]
_ARM = target.NEON, target.DOTPROD


def _parameter(unit):
    emulated = unit in _ARM and shutil.which(_CROSS_COMPILER) and shutil.which(_EMULATOR)
    absent = pytest.mark.skipif(
        unit not in _NATIVE and not emulated, reason=f"this machine cannot run {unit.name}"
    )
    return pytest.param(unit, id=unit.name, marks=absent)


on_every_unit = pytest.mark.parametrize(
    "unit", [_parameter(unit) for unit in dict.fromkeys([*target.host_units(), *_ARM])]
)


def check_on(unit, net, folder, rtol=1e-4, atol=1e-4):
    """Each output of a `quantized.Net` equals the value given for it, or else onnxruntime's."""
    wanted = list(net.expected.values())
    if any(each is None for each in wanted):
        wanted = [
            b if a is None else a for a, b in zip(wanted, runtime_oracle(net.model, net.feeds))
        ]
    is_native = unit in _NATIVE
    machine = target.host_machine() if is_native else "aarch64"
    bundle = folder / "net"
    api.write_bundle(net.model, Options(), target.Target(unit.name, machine, (unit,)), bundle)
    cross = [f"CC={_CROSS_COMPILER}", "AR=aarch64-linux-gnu-ar", "LDFLAGS=-static"]
    _run(bundle, "make", "net_demo", "THREADS=3", *([] if is_native else cross))
    arguments = []
    for declared, (name, array) in zip(net.graph.input, net.feeds.items()):
        array.tofile(bundle / name)
        is_open = any(dim.dim_param for dim in declared.type.tensor_type.shape.dim)
        arguments.append(name + f":{'x'.join(map(str, array.shape))}" * is_open)
    _run(bundle, *([] if is_native else [_EMULATOR]), "./net_demo", *arguments, *net.expected)
    for name, want in zip(net.expected, wanted):
        assert_same(np.fromfile(bundle / name, want.dtype), want.ravel(), rtol, atol, name)


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
