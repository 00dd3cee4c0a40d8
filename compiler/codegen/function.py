"""A kernel as a C function. Equal kernels come out as equal text, and are then emitted once."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from onnxc import loops
from onnxc.codegen.printer import Printer
from onnxc.codegen.text import call
from onnxc.ir import Dim, Expr, Tensor, as_expr, variable
from onnxc.ir.dtypes import INT64
from onnxc.ir.expr import const, has, walk
from onnxc.ir.tensors import loaded
from onnxc.loops import tree
from onnxc.loops.tree import Block
from onnxc.options import Observer
from onnxc.schedule.program import BAND, Buffer
from onnxc.units import Unit

NAME = "\0"  # stands for the function's name until it has one
SHARED_WORK = 300_000  # operations; less is quicker on one thread. OX_SHARED_WORK in C
_TAKE_STACK = "offsets", "transposes", "latency"  # kilobytes, for gains that only large cores have
_CONSTANT_ROLES = {"add": "bias", "sub": "bias", "mul": "scale", "div": "divisor"}


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    field: str  # of ox_argument
    overlaps: bool = False

    @property
    def declaration(self) -> str:
        if self.field != "pointer":
            return f"{self.c_type} {self.name}"
        return f"{self.c_type}{'' if self.overlaps else 'restrict '}{self.name}"


def _is_set_inside(e: Expr) -> bool:
    definitions = (s.symbol.definition for s in e.symbols if s.symbol.definition is not None)
    return any(s.symbol.owner == BAND for s in e.symbols) or any(map(_is_set_inside, definitions))


def _roles(block: Block) -> dict[Tensor, str]:
    """What each tensor is read for, as far as the operation on it shows."""
    roles: dict[Tensor, str] = {}
    for e in walk(*tree.expressions(block)):
        for k, load in enumerate(e.args):
            if load.op == "load" and isinstance(buffer := loaded(load), Buffer):
                if (
                    e.is_index
                    or e.op == "ensure"
                    or (e.op in ("less", "less_equal") and load.dtype is INT64)
                ):
                    roles.setdefault(buffer, "indices")
                elif e.op == "select" and k == 0:
                    roles.setdefault(buffer, "mask")
                elif buffer.storage == "constant":
                    roles.setdefault(buffer, _CONSTANT_ROLES.get(e.op, "table"))
    return roles


class Function:
    """Gathers the parameters that a kernel's body turns out to need."""

    def __init__(
        self, written: Sequence[Tensor], work: Dim, unit: Unit, observer: Observer
    ) -> None:
        self.written, self.work, self.unit = written, as_expr(work), unit
        self.tasks, self.is_shared = const(1), False
        self.parameters: dict[Tensor | Expr | str, Parameter] = {}
        self.printer = Printer(self)
        self.has_bands = False
        self._observer = observer
        self._names: dict[Tensor, str] = {}
        self._roles: dict[Tensor, str] = {}

    def divide(self, tasks: Dim) -> tuple[Expr, Expr] | None:
        """Makes the kernel `tasks` long. If threads may share those, gives the part of each."""
        self.tasks = as_expr(tasks)
        self.is_shared = (
            self.tasks.high > 1 and self.work.high >= SHARED_WORK and not self.unit.core
        )
        if not self.is_shared:
            return None
        return variable(self.tasks + 1, "task->first"), variable(self.tasks + 1, "task->last")

    def print_loops(self, block: Block, share: bool = False) -> None:
        self._roles = _roles(block) | self._roles
        divide = self.divide if share else lambda _: None
        for name, transform in {"nest": tuple, **loops.transforms(self.unit.lanes, divide)}.items():
            if not self.unit.core or name not in _TAKE_STACK:
                block = self.observed(name, transform(block))
        self.printer.statements(block)

    def observed(self, stage: str, block: Block) -> Block:
        self._observer(stage, block)
        return block

    def name(self, buffer: Tensor, name: str) -> None:
        """For a template's operand. Those of a chain's kernels may clash."""
        taken = set(self._names.values())
        free = (each for k in itertools.count(1) if (each := name + f"_{k}" * (k > 1)) not in taken)
        self._names.setdefault(buffer, next(free))

    def number(self, e: Expr, role: str) -> str | None:
        if e.dtype is not INT64 or has(e, "ensure", "foreign"):  # a guard may rule these out
            return None
        if self.has_bands and _is_set_inside(e):
            return None
        return self._parameter(e, role, "int64_t", "number")

    def pointer(self, buffer: Tensor) -> str:
        writes = buffer in self.written
        c_type = f"{'' if writes else 'const '}{buffer.dtype.c_storage} *"
        if buffer not in self.parameters:
            role = "output" if writes else self._roles.get(buffer, "input")
            name = self._names.get(buffer) or self.printer.fresh(role)
            overlaps = isinstance(buffer, Buffer) and buffer.overlaps
            self.parameters[buffer] = Parameter(name, c_type, "pointer", overlaps)
        return self.parameters[buffer].name

    def failure(self, node: str) -> list[str]:
        return ["task->message", self._parameter(node, "node", "const char *", "pointer")]

    def _parameter(self, key: Tensor | Expr | str, prefix: str, c_type: str, field: str) -> str:
        if key not in self.parameters:
            self.parameters[key] = Parameter(self.printer.fresh(prefix), c_type, field)
        return self.parameters[key].name

    def finish(self) -> tuple[str, list[Tensor | Expr | str]]:
        """The C, and what a call passes after its first argument."""
        body = self.printer.lines
        keys = sorted(self.parameters, key=lambda key: self.parameters[key].field != "pointer")
        parameters = [self.parameters[key] for key in keys]
        declared = [p.declaration for p in parameters]
        name = f"{NAME}_part" if self.is_shared else NAME
        lines = [call(f"OX_KERNEL int {name}", ["const ox_task *task", *declared], " {")]
        lines += ["(void)task;"] if not any("task->" in line for line in body) else []
        lines += [*body, "return ONNXC_OK;", "}"]
        if not self.is_shared:
            return "\n".join(lines), keys
        unpacked = [f"a[{k}].{p.field}" for k, p in enumerate(parameters)]
        packed = [
            f"{{.{p.field} = {'(void *)' * (p.field == 'pointer')}{p.name}}}" for p in parameters
        ]
        sharing = ["ox_run *run", "int64_t tasks", "int64_t work"]
        lines += [
            f"static int {NAME}_unpack(const ox_task *task, const ox_argument *a) {{",
            call(f"return {name}", ["task", *unpacked], ";"),
            "}",
            call(f"OX_KERNEL int {NAME}", [*sharing, *declared], " {"),
            call("return OX_SHARE", ["run", "tasks", "work", f"{NAME}_unpack", *packed], ";"),
            "}",
        ]
        return "\n".join(lines), [self.tasks, self.work, *keys]
