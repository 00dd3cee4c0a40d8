"""I/O binding: inputs and outputs in memory that the caller names."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from onnxc.errors import RunError
from onnxc.runtime.ports import Array
from onnxc.session.values import OrtValue, array_at, check_device, unwrapped
from onnxc.unsupported import absent


class _Session(Protocol):
    """What a binding needs of an `InferenceSession`."""

    _output_types: dict[str, str]

    def _unknown_output(self, name: str) -> RunError: ...


class IOBinding:
    """A run reads the bound inputs as they then are. Outputs come in the order of their binding."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        self._buffers: dict[str, Array] = {}  # of the outputs for which the caller gave memory
        self._kept: dict[str, Array] = {}  # of the other outputs, from the last run

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Shares the memory, if that is contiguous."""
        value = unwrapped(arr_on_cpu)
        is_array = isinstance(value, np.ndarray)
        self._inputs[name] = np.asarray(value, order="C").view() if is_array else value

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self._inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, the first run makes the memory, and later ones write it again."""
        check_device(device_type)
        if buffer_ptr is None:
            self._bind(name, OrtValue(None))
        elif element_type is None or shape is None:
            raise RunError(f"the buffer of output {name!r} needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        value = ortvalue if isinstance(ortvalue, OrtValue) else OrtValue.from_dlpack(ortvalue)
        if not (buffer := value.numpy()).flags.writeable:
            raise RunError(f"the buffer of output {name!r} is read-only")
        self._bind(name, value)
        self._buffers[name] = buffer

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(unwrapped(value)) for value in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()
        self._kept.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is always up to date."""

    synchronize_outputs = synchronize_inputs
    get_outputs_as_ortvaluevector = absent("get_outputs_as_ortvaluevector")

    def _bind(self, name: str, value: OrtValue) -> None:
        if name not in self._session._output_types:
            raise self._session._unknown_output(name)
        self._outputs[name] = value
        self._buffers.pop(name, None)
        self._kept.pop(name, None)

    def _run(self, run: Callable[[dict[str, Any], dict[str, Array]], dict[str, Any]]) -> None:
        """`run` takes the inputs, and the buffers to write. A buffer may be an input's too."""
        if not self._outputs:
            raise RunError("no output is bound")
        try:
            results = run(self._inputs, self._buffers | self._kept)
        except RunError:
            if not self._kept:
                raise
            results = run(self._inputs, self._buffers)  # an output's shape may have changed
        for name in self._outputs.keys() - self._buffers.keys():
            self._outputs[name] = value = OrtValue(results[name], self._session._output_types[name])
            self._kept.pop(name, None)
            if value.is_tensor():
                self._kept[name] = results[name]
