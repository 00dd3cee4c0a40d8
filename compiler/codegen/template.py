"""Kernels that are written as templates, and what a template can ask of its operands.

A template is the body of a C function that returns a status. Besides the Call's operands and
params it sees `unit`, `first`, `last`, `use`, `include` and `fail`, and these, which make
expressions of its own C: `var`, `real`, `flag`, `memory`, `select` and `unravel`. A number that is
known only at run time prints as a parameter. Names that end in a number, such as i0, t0, count0 and
input0, are taken, unless they are one other letter. Indentation is redone from the braces.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from onnxc.codegen.function import NAME, Function
from onnxc.codegen.text import c_comment, c_string, grouped, indented
from onnxc.ir import Dim, Expr, as_dim, as_expr, select, substitute, unravel, variable
from onnxc.ir.arithmetic import rejoined
from onnxc.ir.dtypes import BOOL, FLOAT32
from onnxc.ir.expr import const, has, pointer
from onnxc.ir.labels import Message
from onnxc.ir.tensors import loaded
from onnxc.loops import tree
from onnxc.loops.tree import For, Memory, Store
from onnxc.schedule.program import Access, Epilogue, Launch
from onnxc.units import Unit

Position = Dim | str  # a string is a C expression


@jinja2.pass_context
def _finalize(context: jinja2.runtime.Context, value: Any) -> Any:
    return grouped(context["printer"].inline(value)) if isinstance(value, Expr) else value


@cache
def environment() -> jinja2.Environment:
    result = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("onnxc.templates"))),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize,
    )
    result.filters |= {"c_comment": c_comment, "c_string": c_string}
    result.globals |= {
        "var": lambda name, size: variable(size, name),
        "real": lambda text, dtype=FLOAT32: variable(None, grouped(text), dtype),
        "flag": lambda text: variable(None, grouped(text), BOOL),
        "memory": lambda pointer, dtype=FLOAT32: Memory(pointer, dtype),
        "select": select,
        "unravel": unravel,
    }
    return result


def _named(position: Position, size: Dim) -> Expr:
    return variable(size, grouped(position)) if isinstance(position, str) else as_expr(position)


class _Operand:
    def __init__(self, function: Function, index: Sequence[Expr]) -> None:
        self._function, self._index = function, index
        self.shape = tuple(1 if i.is_const else as_dim(i.extent) for i in index)

    def _at(self, e: Expr, positions: Sequence[Position], also: Mapping[Expr, Expr]) -> Expr:
        places = zip(self._index, positions, self.shape, strict=True)
        values = {i: _named(position, n) for i, position, n in places if n != 1}
        return rejoined(substitute(e, {**values, **also}))

    def _printed(self, *block: tree.Statement) -> str:
        with self._function.printer.captured() as lines:
            self._function.print_loops(block)
        return "\n".join(lines)

    def _row(self, index: Expr, start: Position, end: Position, store: Store) -> str:
        if index.is_const:  # of a row of one element
            return self._printed(store)
        low, high = (_named(each, index.high + 2) for each in (start, end))
        return self._printed(For(index, low, high, (store,), "parallel", entered=True))


class Source(_Operand):
    """An input, or an output that is not fused. Printed, it is a pointer to its first element."""

    def __init__(self, function: Function, access: Access) -> None:
        super().__init__(function, access.index)
        self._value = access.value
        self.dtype = access.value.dtype
        self.type = self.dtype.c_storage

    def __str__(self) -> str:
        return grouped(self.at(*[0] * len(self.shape)))

    def at(self, *positions: Position) -> str:
        """A pointer to an element."""
        return self._function.printer.inline(pointer(self._at(self._value, positions, {})))

    def read(self, positions: Sequence[Position], into: Expr) -> str:
        """Copies an element to one of the template's `memory`. It works on inline inputs too."""
        return self._printed(self._copy(positions, into, add=False))

    def read_row(
        self,
        positions: Sequence[Position],
        index: Expr,
        start: Position,
        end: Position,
        into: Expr,
        add: bool = False,
    ) -> str:
        """`read` in a loop of `index`, a `var`, over a range that is not empty."""
        return self._row(index, start, end, self._copy(positions, into, add))

    def float_row(
        self,
        name: str,
        positions: Sequence[Position],
        index: Expr,
        start: Position,
        end: Position,
        spare: str,
    ) -> str:
        """Declares `name`, a pointer to a row: where it lies, or else to a copy in `spare`."""
        element, first = self._at(self._value, positions, {}), _named(start, index.high + 2)
        address = element.args[0] if element.op == "load" and element.dtype is FLOAT32 else None
        if address is not None and not address.tensors and tree.stride(address, index) == 1:
            place = self._function.printer.inline(pointer(substitute(element, {index: first})))
            return f"const float *const {name} = {place};"
        copy = self.read_row(positions, index, start, end, Memory(name, FLOAT32)[index - first])
        return f"float *const {name} = {spare};\n{copy}"

    def _copy(self, positions: Sequence[Position], into: Expr, add: bool) -> Store:
        element = self._at(self._value, positions, {}).astype(into.dtype)
        return tree.store(into, into + element if add else element)


class Sink(_Operand):
    """The fused output. Storing an element also does the elementwise work that follows."""

    def __init__(self, function: Function, epilogue: Epilogue) -> None:
        super().__init__(function, epilogue.index)
        self._epilogue = epilogue
        self.dtype = epilogue.result.dtype

    def store(self, positions: Sequence[Position], value: Expr) -> str:
        return self._printed(self._store(positions, value))

    def store_row(
        self,
        positions: Sequence[Position],
        index: Expr,
        start: Position,
        end: Position,
        value: Expr,
    ) -> str:
        """`store` in a loop of `index`, a `var`, over a range that is not empty."""
        return self._row(index, start, end, self._store(positions, value))

    def row_starts(self, positions: Sequence[Position], index: Expr, row: Expr) -> dict[str, int]:
        """Pointers to the runs that `store_row` would write or read, with their elements' sizes.

        Those that are the same for every `row`, such as a bias, are left out.
        """
        store = self._store(positions, variable(None, dtype=self.dtype))
        is_guarded = has(store.value, "guard")  # the address of a load may then mean nothing
        touched = [store.buffer[store.address]] if is_guarded else tree.accesses((store,))
        runs = (
            substitute(each, {index: const(0)})
            for each in touched
            if tree.stride(each.args[0], index) == 1 and not each.args[0].tensors
        )
        inline = self._function.printer.inline
        return {inline(pointer(e)): e.dtype.itemsize for e in runs if row in e.vars}

    def _store(self, positions: Sequence[Position], value: Expr) -> Store:
        store, result = self._epilogue.store, {self._epilogue.result: value.astype(self.dtype)}
        return Store(store.buffer, *(self._at(e, positions, result) for e in tree.operands(store)))


class Support:
    """The headers and helper functions that a model's kernels have asked for."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.headers: dict[str, None] = {}
        self.functions: dict[str, str] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def include(self, header: str) -> str:
        self.headers[header] = None
        return ""

    def use(self, template: str, variant: str = "", **params: int | str) -> str:
        """The name of the function that `kernels/support/TEMPLATE.c.j2` defines with `params`."""
        key = template, *params.items()
        if key not in self._names:
            words = [variant] if variant else map(str, params.values())
            name = self._names[key] = "_".join([template, *words])
            source = environment().get_template(f"kernels/support/{template}.c.j2")
            text = source.render(
                name=name, unit=self.unit, use=self.use, include=self.include, **params
            )
            self.functions[name] = indented([text])
        return self._names[key]


def print_launch(
    launch: Launch, function: Function, support: Support, part: tuple[Expr, Expr] | None
) -> None:
    """The tasks in `part`, or else all."""
    kernel, printer, operands = launch.call, function.printer, dict[str, _Operand]()
    first, last = part or (const(0), as_expr(kernel.tasks))
    for name, operand in launch.operands.items():
        if isinstance(operand, Epilogue):
            operands[name] = Sink(function, operand)
            function.name(operand.store.buffer, name)
        else:
            operands[name] = Source(function, operand)
            if operand.value.op == "load":
                function.name(loaded(operand.value), name)

    def fail(text: str, *numbers: str) -> str:
        """A statement that fails the run. Each %d in `text` shows a C expression."""
        return printer.failure(Message(kernel.place.labels[0], text), numbers)

    given = {"printer": printer, "unit": support.unit, "fail": fail}
    given |= {"tasks": kernel.tasks, "first": first, "last": last}
    given |= {"use": support.use, "include": support.include, "operands": operands}
    source = environment().get_template(f"kernels/{kernel.template}.c.j2")
    body = source.render(**operands, **kernel.params, **given)
    assert NAME not in body
    printer.lines += body.split("\n")
