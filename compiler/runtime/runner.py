"""What a model and a stream share: from Python's values to a call of the C, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from .errors import RunError
from .manifest import Manifest
from .ports import Array, Port

Binding = tuple[Any, ...]  # what a call needs, in the order of glue.c
Buffers = tuple[Array | None, ...] | None  # the caller's array for each part of the outputs


def part_fields(ports: Sequence[Port]) -> tuple[tuple[Any, np.dtype[Any], int, bool], ...]:
    """For a binding. The last field asks for strings as str."""
    return tuple(
        (port.name, dtype, len(shape), True) for port in ports for dtype, shape in port.parts
    )


class Runner:
    inputs: list[Port]
    outputs: list[Port]
    _manifest: Manifest
    _plain: bool  # whether each input and output is one array

    def _call(self, binding: Binding, parts: tuple[Array, ...], buffers: Buffers) -> Any:
        """From the parts of the inputs to those of the outputs."""
        raise NotImplementedError

    def _call_by_name(self, binding: Binding, inputs: Any, buffers: Buffers) -> Any:
        """From a dict to a dict, or to None unless each input is exactly what C reads."""
        raise NotImplementedError

    def _name_inputs(self, values: tuple[Any, ...]) -> dict[str, Any]:
        """Either every input is given, or those without a default, or only the required ones."""
        if (names := self._names_by_count.get(len(values))) is None:
            raise RunError(f"got {len(values)} inputs, but the model takes {self.inputs}")
        return dict(zip(names, values))

    @cached_property
    def _names_by_count(self) -> dict[int, list[str]]:
        without_default = [port for port in self.inputs if port.default is None]
        choices = self.inputs, without_default, [port for port in self.inputs if port.required]
        return {len(ports): [port.name for port in ports] for ports in choices}

    def _run_named(
        self, inputs: Mapping[str, Any], binding: Binding, out: Mapping[str, Array] | None
    ) -> dict[str, Any]:
        buffers = None if out is None else self._buffers(out)
        results = self._call_by_name(binding, inputs, buffers) if self._plain else None
        if results is None:
            values = self._run_ports(inputs, binding, buffers)
            results = {port.name: y for port, y in zip(self.outputs, values)}
        if out:
            _copy_out(results, out)
        return results

    def _run_ports(
        self, inputs: Mapping[str, Any], binding: Binding, buffers: Buffers = None
    ) -> tuple[Any, ...]:
        self._check_names(inputs)
        try:
            parts = [
                p for port in self.inputs for p in port.pack(inputs.get(port.name, port.default))
            ]
            results = iter(self._call(binding, tuple(parts), buffers))
            return tuple(port.unpack(results) for port in self.outputs)
        except MemoryError as error:
            raise RunError(f"there is not enough memory: {error}") from None

    def _buffers(self, out: Mapping[str, Array]) -> Buffers:
        if not isinstance(out, dict | Mapping):
            raise RunError(f"out must be a dict of arrays by name, not {type(out).__name__}")
        buffers: list[Array | None] = [None] * self._output_parts
        for name, array in out.items():
            if name not in self._slots:
                if name in self._manifest.get("state", {}).values():
                    raise RunError(f"{name!r} is state, which the stream keeps; see its `state`")
                raise RunError(f"unknown output {name!r}; the model gives {self.outputs}")
            if not isinstance(array, np.ndarray) or not array.flags.writeable:
                raise RunError(f"output {name!r}: its buffer must be a writable NumPy array")
            if (slot := self._slots[name]) is not None:
                buffers[slot] = array
        return tuple(buffers)

    @cached_property
    def _output_parts(self) -> int:
        return sum(len(port.parts) for port in self.outputs)

    @cached_property
    def _slots(self) -> dict[str, int | None]:
        """For each output, its place among the parts, if C can write it to the caller's array."""
        starts = accumulate((len(port.parts) for port in self.outputs), initial=0)
        return {port.name: k if port.is_plain else None for port, k in zip(self.outputs, starts)}

    def _check_names(self, inputs: Mapping[str, Any]) -> None:
        if not isinstance(inputs, Mapping):
            raise RunError(f"expected a dict of inputs by name, got {type(inputs).__name__}")
        known = {port.name for port in self.inputs}
        for name in inputs:
            if name not in known:
                raise RunError(self._why_not(name))
        if missing := [p for p in self.inputs if p.required and p.name not in inputs]:
            raise RunError(f"missing input {', '.join(map(repr, missing))}")

    def _why_not(self, name: str) -> str:
        if name in self._manifest.get("state", ()):
            return f"{name!r} is state, which the stream keeps; its first value goes to `start`"
        if name in self._manifest.get("values", ()):
            return f"{name!r} was compiled as a constant, by `values` (--value)"
        if name in self._manifest["constants"]:
            return (
                f"{name!r} is an initializer, which was compiled as a constant; "
                "to feed it, name it in `overridable` (--overridable)"
            )
        return f"unknown input {name!r}; the model takes {self.inputs}"


def _copy_out(results: dict[str, Any], out: Mapping[str, Array]) -> None:
    """Those that C has not written, as when an array is strided or is an input too."""
    left = [(name, array) for name, array in out.items() if results[name] is not array]
    for name, array in left:
        if _described(results[name]) != _described(array):
            found, given = _described(results[name]), _described(array)
            raise RunError(f"output {name!r} is {found}, but its buffer is {given}")
        for other in out:  # C writes at most one of two that overlap
            if other != name and np.shares_memory(array, out[other]):
                raise RunError(f"the buffers of the outputs {other!r} and {name!r} overlap")
    for name, array in left:
        array[...], results[name] = results[name], array


def _described(value: object) -> str:
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else "not a tensor"
