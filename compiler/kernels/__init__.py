"""Tuned kernels: when each applies, its tiling, and its packed weights."""

from __future__ import annotations

from typing import Any

from onnxc.ir import Tensor
from onnxc.options import Options
from onnxc.target import Unit


def select(form: Any, unit: Unit, options: Options) -> Tensor | None:
    """A tensor equal to the plain definition of `form`, if a tuned kernel applies."""
    return None
