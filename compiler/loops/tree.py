"""The loop IR: an immutable tree of statements over expressions and flat memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Literal, TypeAlias

from onnxc.ir import Dim, Expr, Tensor, as_expr, minimum, polynomial, variable
from onnxc.ir.arithmetic import rebuild
from onnxc.ir.dtypes import DType
from onnxc.ir.expr import const, walk
from onnxc.ir.tensors import loaded

# serial     trips run in order
# parallel   no trip depends on another
# reduction  the last statement is `total = total OP term`, and terms may be regrouped
# vector     a trip computes `step` neighbours at once
# simd       parallel, and left to the C compiler's vectoriser
# rolled     serial, and kept from the C compiler's unroller
# short      serial, and not worth the C compiler's vectors
Kind = Literal["serial", "parallel", "reduction", "vector", "simd", "rolled", "short"]

ZERO = const(0)


class Flat(Tensor):
    """Memory with one axis. Addresses are in range by construction."""

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype, [2**62])


class Local(Flat):
    """On the stack: `count` elements, or one variable."""

    def __init__(self, role: str, dtype: DType, count: int | None = None) -> None:
        super().__init__(dtype)
        self.role, self.count = role, count


class Memory(Flat):
    """What a template owns. `pointer` is a C expression."""

    def __init__(self, pointer: str, dtype: DType) -> None:
        super().__init__(dtype)
        self.pointer, self.name = pointer, pointer if pointer.isidentifier() else f"({pointer})"


@dataclass(frozen=True)
class For:
    index: Expr
    start: Expr
    end: Expr
    body: Block
    kind: Kind = "serial"
    entered: bool = False  # it is known to make a trip, so what it computes may be computed before
    step: int = 1

    @property
    def length(self) -> Expr:
        return self.end - self.start


@dataclass(frozen=True)
class Let:
    """Gives a var or a symbol its value, for the rest of the block."""

    name: Expr
    value: Expr


@dataclass(frozen=True)
class Allocate:
    """For the rest of the block."""

    local: Local


@dataclass(frozen=True)
class Store:
    buffer: Tensor
    address: Expr
    value: Expr


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Do:
    """An expression that is computed for its effect: a check, or an intrinsic that stores."""

    effect: Expr
    header: str | None = None  # that defines the intrinsic


@dataclass(frozen=True)
class Run:
    """A call to a kernel that is written as a template."""

    kernel: object
    name: str


Statement: TypeAlias = For | Let | Allocate | Store | If | Do | Run
Block: TypeAlias = tuple[Statement, ...]


def store(element: Expr, value: Expr) -> Store:
    """To the place that the load `element` reads."""
    return Store(loaded(element), element.args[0], value)


def nest(indices: Sequence[Expr], extents: Sequence[Dim], body: Block, kind: Kind) -> Block:
    """Loops from 0, outermost first, that the caller knows not to be empty."""
    for index, end in zip(reversed(indices), reversed(extents)):
        body = (For(index, ZERO, as_expr(end), body, kind, entered=True),)
    return body


def when(condition: Expr, then: Block, otherwise: Block = ()) -> Block:
    if condition.is_const:
        return then if condition.integer else otherwise
    return (If(condition, then, otherwise),)


def perfect(block: Block) -> tuple[list[For], Block]:
    """The loops that hold nothing but the next, outermost first, and the last one's body."""
    loops = []
    while len(block) == 1 and isinstance(block[0], For):
        loops.append(block[0])
        block = block[0].body
    return loops, block


def renest(loops: Sequence[For], body: Block) -> Block:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def spans(loop: For, size: int, body: Callable[[For], Block]) -> Block:
    """`body` of each piece of a loop. A piece has at most `size` trips."""
    if loop.length.high <= size:
        return body(loop)
    count = (loop.length + size - 1) // size
    piece = variable(count)
    start = loop.start + piece * size
    # In units of what divides the length, so that a piece is known to hold whole vectors too.
    unit = gcd(size, *polynomial.terms(loop.length).values())
    end = (
        start + unit * minimum((loop.end - start) // unit, size // unit)
        if unit < size
        else start + size
    )
    inner = body(replace(loop, start=start, end=end, entered=True))
    kind: Kind = "parallel" if loop.kind == "parallel" else "serial"
    return (For(piece, ZERO, count, inner, kind, loop.entered),)


def blocks(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, For):
        return (statement.body,)
    return (statement.then, statement.otherwise) if isinstance(statement, If) else ()


def with_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    if isinstance(statement, For):
        return replace(statement, body=change(statement.body))
    if isinstance(statement, If):
        return If(statement.condition, change(statement.then), change(statement.otherwise))
    return statement


def rewritten(block: Block, change: Callable[[For], Block | None]) -> Block:
    """Replaces each loop for which `change` gives a block, and looks inside the others."""
    result: list[Statement] = []
    for each in block:
        changed = change(each) if isinstance(each, For) else None
        result += changed or [with_blocks(each, lambda inner: rewritten(inner, change))]
    return tuple(result)


def statements(block: Block) -> Iterator[Statement]:
    """At any depth, each before those inside it."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def is_innermost(loop: For) -> bool:
    return not any(isinstance(each, For | Run) for each in statements(loop.body))


def operands(statement: Statement) -> tuple[Expr, ...]:
    """What it computes itself, apart from the statements inside it."""
    match statement:
        case For():
            return statement.start, statement.end
        case Store():
            return statement.address, statement.value
        case Let(_, value) | If(value) | Do(value):
            return (value,)
    return ()


def with_operands(statement: Statement, new: Sequence[Expr]) -> Statement:
    match statement:
        case For():
            return replace(statement, start=new[0], end=new[1])
        case Store():
            return Store(statement.buffer, *new)
        case Let():
            return Let(statement.name, *new)
        case If():
            return replace(statement, condition=new[0])
        case Do():
            return replace(statement, effect=new[0])
    return statement


def expressions(block: Block) -> list[Expr]:
    return [e for statement in statements(block) for e in operands(statement)]


def written(block: Block) -> set[Tensor]:
    return {each.buffer for each in statements(block) if isinstance(each, Store)}


def accesses(block: Block) -> list[Expr]:
    """Each load, and the element of each store as if it were loaded."""
    stored = [s.buffer[s.address] for s in statements(block) if isinstance(s, Store)]
    return [e for e in walk(*stored, *expressions(block)) if e.op == "load"]


def mapped(block: Block, change: Callable[[Expr], Expr]) -> Block:
    result: list[Statement] = []
    for statement in block:
        inside = with_blocks(statement, lambda inner: mapped(inner, change))
        new = with_operands(inside, [change(e) for e in operands(statement)])
        result += when(new.condition, new.then, new.otherwise) if isinstance(new, If) else [new]
    return tuple(result)


def replacer(values: Mapping[Expr, Expr]) -> Callable[[Expr], Expr]:
    """Replaces any subexpressions, all at once, and simplifies what holds them."""
    done, smallest = dict(values), min((key.size for key in values), default=2**62)

    def run(e: Expr) -> Expr:
        if e in done:
            return done[e]
        if e.size > smallest:
            done[e] = rebuild(e, tuple([run(arg) for arg in e.args]))
        return done.get(e, e)

    return run


def replaced(block: Block, values: Mapping[Expr, Expr]) -> Block:
    return mapped(block, replacer(values)) if values else block


def always_computed(e: Expr) -> Sequence[Expr]:
    """The operands that are computed whenever `e` is."""
    match e.op:
        case "guard":
            return e.args[:1]
        case "reduce":
            return e.args[1:]
        case "fold":
            return e.args[::2]
        case "ensure":
            return e.args[1:2]
    return e.args


def certain(value: Expr) -> list[Expr]:
    """`value`, and its parts at any depth that are computed whenever it is."""
    seen, stack = dict[Expr, None](), [value]
    while stack:
        if (e := stack.pop()) not in seen:
            seen[e] = None
            stack += always_computed(e)
    return list(seen)


def stride(e: Expr, index: Expr) -> Expr | None:
    """How much `e` grows with each step of `index`, if that is always the same."""
    if index not in e.vars:
        return ZERO
    step, rest = polynomial.split(e, index)
    return None if index in step.vars or index in rest.vars else step
