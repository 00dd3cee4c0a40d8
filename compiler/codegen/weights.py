"""The constants of a model, laid out as one file that can be mapped."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import numpy as np

from onnxc.ir.dtypes import Array

ALIGNMENT = 64
HEADER_BYTES = 64


class Weights:
    """Arrays in the order of first use, each stored once. Offsets leave room for a header."""

    def __init__(self) -> None:
        self.size = HEADER_BYTES
        self._stored: dict[bytes, tuple[int, Array]] = {}

    def add(self, array: Array) -> int:
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digest = hashlib.sha256(raw.data).digest()
        if digest not in self._stored:
            self._stored[digest] = self.size, raw
            self.size += raw.size + -raw.size % ALIGNMENT
        return self._stored[digest][0]

    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(self._stored)).digest()

    def chunks(self) -> Iterator[memoryview | bytes]:
        """The bytes that follow the header."""
        for _, raw in self._stored.values():
            yield raw.data
            yield bytes(-raw.size % ALIGNMENT)
