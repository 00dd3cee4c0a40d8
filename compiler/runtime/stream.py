"""A model's state from one run to the next. The C does the work: see `runtime_c/ox_stream.h`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from .errors import RunError
from .manifest import Manifest
from .ports import Array, Port
from .runner import Binding, Buffers, Runner, part_fields

_START, _WRITE, _READ, _STEP = range(4)  # the actions of ox_request.h
_NEEDED, _USED, _STEPS, _SPOILED = range(4)  # the first fields of an ox_stream
_ALIGNMENT = 64

# The inputs that come before a model's own. Their keys in a dict of inputs can clash with no name.
_MEMORY, _REQUEST = object(), object()
_PREFIX = (_MEMORY, np.dtype(np.uint8), 1), (_REQUEST, np.dtype(np.int64), 1)
_STEP_REQUEST = np.array([_STEP, 0], np.int64)


class Stateful:
    """What the streams of one model share. `open_entry` gives the address of a new handle."""

    def __init__(
        self,
        manifest: Manifest,
        inputs: list[Port],
        outputs: list[Port],
        call: ModuleType,
        open_entry: Callable[[bool], int],
    ) -> None:
        pairs: dict[str, str] = manifest["state"]
        replacing = set(pairs.values())
        self.manifest, self.call = manifest, call
        self.inputs = [port for port in inputs if port.name not in pairs]
        self.outputs = [port for port in outputs if port.name not in replacing]
        self.states = [port for port in inputs if port.name in pairs]
        self.steps = _binding(open_entry(True), self.inputs, self.outputs)
        self.upkeep = open_entry(False)  # apart, so that it does not count among the model's runs


def _binding(address: int, inputs: list[Port], outputs: list[Port]) -> Binding:
    return address, _PREFIX + part_fields(inputs), part_fields(outputs), [], RunError


class Stream(Runner):
    """Runs a model, and keeps its state between runs. It serves one thread at a time."""

    def __init__(self, model: Any, shared: Stateful, first: Mapping[str, Any]) -> None:
        if not isinstance(first, Mapping):
            raise RunError(f"expected a dict of first values by name, got {type(first).__name__}")
        self.inputs, self.outputs, self._manifest = shared.inputs, shared.outputs, shared.manifest
        self._model, self._shared = model, shared  # the model keeps the handles open
        self._plain = all(port.is_one_array for port in self.inputs + self.outputs)
        self._users: list[object] = []  # a token for each call under way; the first has the stream
        self._memory = np.empty(0, np.uint8)
        self._enlarge(_ALIGNMENT, 0)
        self._first = self._checked(first)
        self._restart(self._first)

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None = None
    ) -> dict[str, Any]:
        """As a model's `run`, without the inputs and outputs that are state."""
        return self._alone(self._step, inputs, out)  # type: ignore[no-any-return]

    def __call__(self, *inputs: Any) -> Any:
        """Takes the inputs in order. Gives one output, or a tuple of several."""
        named = self.run(self._name_inputs(inputs))
        if len(self.outputs) == 1:
            return named[self.outputs[0].name]
        return tuple(named[port.name] for port in self.outputs)

    @property
    def state(self) -> dict[str, Array]:
        """A copy of each value, by its input's name. A size that is not known yet is 0."""
        return self._alone(self._read)  # type: ignore[no-any-return]

    def reset(self) -> None:
        """Goes back to the state that it was started with."""
        self._alone(self._restart, self._first)

    def copy(self) -> Stream:
        """A stream that goes on from the same state, on its own."""
        return self._alone(self._twin)  # type: ignore[no-any-return]

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Stream:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        """By value: the layout of the memory belongs to one vector unit."""
        return _unpickle, (self._model, self._first, self.state if self._fields[_STEPS] else None)

    def __repr__(self) -> str:
        return f"<onnxc stream of {self._manifest['name']}: {self.inputs} -> {self.outputs}>"

    def _alone(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """A lock would stay taken for ever if Ctrl-C came just after it was acquired."""
        token = object()
        try:
            self._users.append(token)
            if self._users[0] is not token:
                raise RunError("another thread is using this stream; give each its own")
            return action(*arguments)
        finally:
            self._users.remove(token)

    def _step(self, inputs: Mapping[str, Any], out: Mapping[str, Array] | None) -> dict[str, Any]:
        self._check_whole()
        steps = self._fields[_STEPS]
        try:
            return self._run_named(inputs, self._shared.steps, out)
        except BaseException:
            if self._fields[_STEPS] != steps:  # the state has moved on, but the outputs are lost
                self._fields[_SPOILED] = 1
            raise

    def _check_whole(self) -> None:
        if self._fields[_SPOILED]:
            raise RunError("a run that failed has changed this stream's state; call `reset`")

    def _call_by_name(self, binding: Binding, inputs: Any, buffers: Buffers) -> Any:
        while type(inputs) is dict:
            feeds = {_MEMORY: self._memory, _REQUEST: _STEP_REQUEST, **inputs}
            try:
                return self._shared.call.by_name(binding, feeds, buffers)
            except RunError:
                if not self._made_room():
                    raise
        return None

    def _call(
        self,
        binding: Binding,
        parts: tuple[Array, ...],
        buffers: Buffers,
        request: Array = _STEP_REQUEST,
    ) -> Any:
        while True:
            try:
                return self._shared.call.in_order(binding, (self._memory, request, *parts), buffers)
            except RunError:
                if not self._made_room():
                    raise

    def _made_room(self) -> bool:
        """After a failure. False if the memory was not its cause."""
        needed, self._fields[_NEEDED] = self._fields[_NEEDED], 0
        if is_full := needed > self._memory.size:
            self._enlarge(max(needed, 2 * self._memory.size), self._fields[_USED])
        return is_full

    def _enlarge(self, size: int, kept: int) -> None:
        try:
            block = np.empty(size + _ALIGNMENT, np.uint8)  # it costs nothing until it is touched
        except (MemoryError, ValueError):
            raise RunError(f"there is not enough memory for a state of {size} bytes") from None
        memory = block[-block.ctypes.data % _ALIGNMENT :][:size]
        memory[:_ALIGNMENT] = 0
        memory[:kept] = self._memory[:kept]
        self._memory, self._fields = memory, memory[:_ALIGNMENT].data.cast("q")

    def _checked(self, values: Mapping[str, Any]) -> dict[str, Array]:
        ports = {port.name: port for port in self._shared.states}
        checked: dict[str, Array] = {}
        sizes: dict[str, tuple[int, str]] = {}  # of named dimensions, and who gave them
        for name, value in values.items():
            if name not in ports:
                raise RunError(f"{name!r} is not state; the state is {self._shared.states}")
            array = checked[name] = ports[name].pack(value)[0].copy()
            start = f"the first value of {name!r} has the shape {list(array.shape)}"
            for size, dim in zip(array.shape, ports[name].parts[0].shape):
                if isinstance(dim, int) and size != dim:
                    raise RunError(f"{start}, but the state is {ports[name].type}")
                if isinstance(dim, str) and sizes.setdefault(dim, (size, name))[0] != size:
                    raise RunError(f"{start}, but {dim!r} is {sizes[dim][0]} in {sizes[dim][1]!r}")
        return checked

    def _ask(
        self, action: int, index: int, given: list[Port], wanted: list[Port], *parts: Array
    ) -> Any:
        binding = _binding(self._shared.upkeep, given, wanted)
        return self._call(binding, parts, None, np.array([action, index], np.int64))

    def _restart(self, values: Mapping[str, Array]) -> None:
        try:
            self._ask(_START, 0, [], [])
            for index, port in enumerate(self._shared.states):
                if port.name in values:
                    self._ask(_WRITE, index, [port], [], values[port.name])
        except BaseException:
            self._fields[_SPOILED] = 1
            raise

    def _read(self) -> dict[str, Array]:
        self._check_whole()
        states = enumerate(self._shared.states)
        return {port.name: self._ask(_READ, index, [], [port])[0] for index, port in states}

    def _twin(self) -> Stream:
        self._check_whole()
        twin = object.__new__(Stream)
        vars(twin).update(vars(self), _users=[])
        twin._enlarge(self._fields[_USED], self._fields[_USED])
        return twin


def _unpickle(model: Any, first: dict[str, Array], state: dict[str, Array] | None) -> Stream:
    stream: Stream = model.start(first if state is None else state)
    stream._first = first
    if state is not None:
        stream._fields[_STEPS] = 1
    return stream
