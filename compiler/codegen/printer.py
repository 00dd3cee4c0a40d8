"""Expressions and statements as C. Every decision has been made by then."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from onnxc.codegen.text import c_string, call, describe, grouped, literal
from onnxc.ir import Expr, Tensor, polynomial
from onnxc.ir.dtypes import BOOL, FLOAT32, VOID
from onnxc.ir.expr import Foreign, walk
from onnxc.ir.labels import Message
from onnxc.ir.scalars import OPERATIONS, c_fields
from onnxc.ir.tensors import loaded
from onnxc.loops import tree
from onnxc.loops.reductions import explicit
from onnxc.loops.tree import Allocate, Block, Do, For, If, Let, Local, Memory, Run, Store

_LONGEST_EXPRESSION = 60  # characters; a longer one gets a variable
_PRAGMAS = {"simd": ["OX_SIMD"], "rolled": ["OX_ROLLED"]}


class Names(Protocol):
    """How a function refers to what comes from outside it."""

    def number(self, e: Expr, role: str) -> str | None:
        """The name of a number that involves no loop index and no memory, if it has one."""

    def pointer(self, buffer: Tensor) -> str: ...

    def failure(self, node: str) -> list[str]:
        """The first arguments of `ox_fail`."""


class Printer:
    """Collects statements in `lines`. A value that is used twice is computed once."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self._known: dict[Expr, str] = {}
        self._shared: set[Expr] = set()
        self._one_piece = False
        self._locals: dict[Tensor, str] = {}
        self.headers: dict[str, None] = {}  # that the statements need
        self.own_headers: dict[str, str] = {}  # of users' C, by name
        self._counters: dict[str, Iterator[int]] = {}

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._counters.setdefault(prefix, itertools.count()))}"

    def bind(self, e: Expr, text: str) -> str:
        self._known[e] = text
        return text

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = dict(self._known)
        yield
        self._known = outer

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.lines.append(f"{head} {{".lstrip())
        with self.scope():
            yield
        self.lines.append("}")

    @contextmanager
    def captured(self) -> Iterator[list[str]]:
        """Statements for the caller to place."""
        outer, self.lines = self.lines, []
        with self.scope():
            yield self.lines
        self.lines = outer

    def inline(self, e: Expr) -> str:
        """With no variables: the text goes where there is no room for statements."""
        self._one_piece = True
        with self.captured() as lines:
            text = self.text(e)
        self._one_piece = False
        assert not lines, f"{e} is no single C expression"
        return text

    def computed(self, *exprs: Expr) -> list[Expr]:
        """Prints the loops in expressions that are not part of a kernel, and gives what is left."""
        before, rest = explicit(exprs)
        self.statements(before)
        self.prepare(*rest)
        return rest

    def statements(self, block: Block, run: Callable[[Run], None] | None = None) -> None:
        for each in block:
            self.prepare(*tree.operands(each))
            match each:
                case For():
                    self._loop(each, run)
                case Let(name, value):
                    with self.scope():
                        text = self.text(value)
                    variable = name.variable.name or self.fresh("i" if name.is_index else "t")
                    self.lines.append(f"const {name.dtype.c_type} {variable} = {text};")
                    self.lines += [f"(void){variable};"] * (name.op == "symbol")
                    self.bind(name, variable)
                case Allocate(local):
                    variable = self._locals[local] = self.fresh(local.role)
                    size = "" if local.count is None else f"[{local.count}]"
                    self.lines.append(f"{local.dtype.c_storage} {variable}{size};")
                case Store(buffer, address, value):
                    with self.scope():  # what was loaded may now be stale
                        self.lines.append(
                            f"{self._element(buffer, address)} = {self.stored(value)};"
                        )
                case If(condition, then, otherwise):
                    with self.scope(), self.block(f"if ({self.text(condition)})"):
                        with self.scope():
                            self.statements(then, run)
                        self.lines += ["} else {"] * bool(otherwise)
                        self.statements(otherwise, run)
                case Do(effect, header):
                    if header:
                        self.headers[header] = None
                    with self.scope():
                        text = self.text(effect)
                    self.lines.append(
                        f"{text};" if effect.dtype is VOID else f"(void){grouped(text)};"
                    )
                case Run():
                    assert run is not None
                    with self.block(""):
                        run(each)

    def _loop(self, loop: For, run: Callable[[Run], None] | None) -> None:
        if loop.kind == "vector":
            self.headers["ox_lanes.h"] = None
        with self.scope():
            start, end = self.text(loop.start, "start"), self.variable(loop.end, "count")
            i = loop.index.variable.name or self.fresh("i")
            step = f"{i}++" if loop.step == 1 else f"{i} += {loop.step}"
            self.lines += _PRAGMAS.get(loop.kind, [])
            with self.block(f"for (int64_t {i} = {start}; {i} < {end}; {step})"):
                self.lines += ["OX_NO_VECTORS;"] * (loop.kind == "short")
                self.bind(loop.index, i)
                self.statements(loop.body, run)

    def prepare(self, *exprs: Expr) -> None:
        """Announce the expressions that follow, so that what they share can be found."""
        uses = Counter([*exprs, *(arg for e in walk(*exprs) for arg in e.args)])
        self._shared = {e for e, count in uses.items() if count > 1}

    def variable(self, e: Expr, role: str = "size") -> str:
        text = self.text(e, role)
        return text if re.fullmatch(r"-?[\w.]+(->\w+)?", text) else self._declare(e, text)

    def operand(self, e: Expr, role: str = "size") -> str:
        return grouped(self.text(e, role))

    def text(self, e: Expr, role: str = "size") -> str:
        """`role` names `e`, should it become a parameter."""
        if e in self._known:
            return self._known[e]
        if e.is_const:
            return literal(e.value, e.dtype)
        if not e.vars and not e.tensors and (name := self.names.number(e, role)):
            return name
        text: str = getattr(self, f"_{e.op}", self._operation)(e)
        text = f"ox_opaque({text})" if _may_be_truth_value(e) else text
        if re.fullmatch(r"[\w.]+(->\w+)?", text):
            return self.bind(e, text)
        worthwhile = e in self._shared or len(text) > _LONGEST_EXPRESSION
        return (
            self._declare(e, text)
            if worthwhile and e.op != "pointer" and e.dtype is not VOID
            else text
        )

    def stored(self, e: Expr) -> str:
        """`e` in its storage type."""
        if not e.dtype.wide:
            return self.text(e)
        if e.op == "load":
            return self._element(loaded(e), e.args[0])
        rounds = e.op == "cast" and e.args[0].dtype.compute is e.dtype.compute
        return f"ox_store_{e.dtype}({self.text(e.args[0] if rounds else e)})"

    def fail_unless(self, condition: Expr, message: Message, numbers: Sequence[Expr]) -> None:
        with self.block(f"if (!{self.operand(condition)})"):
            texts = [self.text(number) for number in numbers]
            self.lines.append(self.failure(message, texts))

    def failure(self, message: Message, numbers: Sequence[str]) -> str:
        shown = f"(const int64_t[]){{{', '.join(numbers)}}}" if numbers else "0"
        arguments = [*self.names.failure(describe(message.label)), c_string(message.text), shown]
        return call("return ox_fail", arguments, ";")

    def callee(self, function: Foreign) -> str:
        self.own_headers[function.header] = function.text
        return function.symbol

    def _declare(self, e: Expr, text: str) -> str:
        if self._one_piece:
            return f"(int64_t){grouped(text)}" if e.op == "select" and e.is_index else grouped(text)
        name = self.fresh("t")
        self.lines.append(f"const {e.dtype.c_type} {name} = {text};")
        return self.bind(e, name)

    def _var(self, e: Expr) -> str:
        assert e.variable.name, f"{e} is not bound"
        return str(e.variable.name)

    def _index(self, e: Expr) -> str:
        return self.text(e.args[0])

    def _symbol(self, e: Expr) -> str:
        assert e.symbol.definition is not None, f"{e} is not bound"
        return self.text(e.symbol.definition)

    def _base(self, buffer: Tensor) -> str:
        if isinstance(buffer, Memory):
            return grouped(buffer.pointer)
        return self._locals.get(buffer) or self.names.pointer(buffer)

    def _element(self, buffer: Tensor, address: Expr) -> str:
        if isinstance(buffer, Local) and buffer.count is None:
            return self._locals[buffer]
        return f"{self._base(buffer)}[{self.text(address, 'offset')}]"

    def _load(self, e: Expr) -> str:
        element = self._element(loaded(e), e.args[0])
        return f"ox_load_{e.dtype}({element})" if e.dtype.wide else element

    def _pointer(self, e: Expr) -> str:
        (load,) = e.args
        base, (address,) = self._base(loaded(load)), load.args
        return base if address == 0 else f"{base} + {self.operand(address, 'offset')}"

    def _intrinsic(self, e: Expr) -> str:
        return _filled(e.text, list(map(self.text, e.args)))

    def _foreign(self, e: Expr) -> str:
        return f"{self.callee(e.function)}({', '.join(map(self.text, e.args))})"

    def _poly(self, e: Expr) -> str:
        """Terms with the same loop indices share one coefficient, which the caller can compute."""
        groups: dict[tuple[Expr, ...], polynomial.Terms] = {}
        for term, c in e.terms:
            moving = tuple(f for f in term if f.vars or f.tensors or not (e.vars or e.tensors))
            groups.setdefault(moving, {})[tuple(f for f in term if f not in moving)] = c
        named = [(sorted(map(self._factor, moving)), rest) for moving, rest in groups.items()]
        terms = []
        for factors, rest in sorted(named, key=lambda item: (not item[0], item[0])):
            coefficient = polynomial.from_terms(rest)
            negative = coefficient.is_const and coefficient.integer < 0
            size = -coefficient if negative else coefficient
            product = " * ".join(
                factors
                if size == 1 and factors
                else [*factors, self._factor(size, "stride" if factors else "offset")]
            )
            terms.append((negative, product))
        terms.sort(key=lambda term: term[0])
        text = " ".join(f"{'-' if negative else '+'} {product}" for negative, product in terms)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def _factor(self, e: Expr, role: str = "size") -> str:
        # A choice between two literals is only an int in C.
        return self.variable(e, role) if e.op == "select" else self.operand(e, role)

    def _cast(self, e: Expr) -> str:
        source, target = e.args[0].dtype.compute, e.dtype.compute
        text = self.text(e.args[0])
        if target is BOOL:
            return f"{grouped(text)} != 0"
        if source.is_float and target.is_integer:
            through = target.name if target.bits >= 32 else "int32"
            text = f"ox_{source.name}_to_{through}({text})"
            text = text if target.bits >= 32 else f"({target.c_type}){text}"
        elif e.dtype.wide is FLOAT32 and source is not FLOAT32 and source.bits >= 32:
            text = f"ox_narrow_odd((double){grouped(text)})"
        elif source is not target:
            text = f"({target.c_type}){grouped(text)}"
        return f"ox_round_{e.dtype}({text})" if e.dtype.wide else text

    def _quantize(self, e: Expr) -> str:
        return f"({e.dtype.c_type})ox_quantize({', '.join(map(self.text, e.args))})"

    def _bitcast(self, e: Expr) -> str:
        source, name = e.args[0], self.fresh("t")
        union = f"union {{ {source.dtype.c_storage} from; {e.dtype.c_storage} to; }}"
        self.lines.append(f"const {union} {name} = {{{self.stored(source)}}};")
        return f"ox_load_{e.dtype}({name}.to)" if e.dtype.wide else f"{name}.to"

    def _select(self, e: Expr) -> str:
        # Loads go first: the C compiler vectorises only what it may compute on both sides.
        a, b = (grouped(self.variable(x) if x.tensors else self.text(x)) for x in e.args[1:])
        return f"{self.operand(e.args[0])} ? {a} : {b}"

    def _guard(self, e: Expr) -> str:
        test, arms = self.text(e.args[0]), []
        for arm in e.args[1:]:
            with self.captured() as lines:
                arms.append((lines, self.text(arm)))
        (before_a, a), (before_b, b) = arms
        if not before_a and not before_b:
            return f"{grouped(test)} ? {grouped(a)} : {grouped(b)}"
        name = self.fresh("t")
        self.lines += [f"{e.dtype.c_type} {name};", f"if ({test}) {{", *before_a, f"{name} = {a};"]
        self.lines += ["} else {", *before_b, f"{name} = {b};", "}"]
        return name

    def _ensure(self, e: Expr) -> str:
        self.fail_unless(e.args[1], e.message, e.args[2:])
        return self.text(e.args[0])

    def _after(self, e: Expr) -> str:
        self.lines.append(f"(void){self.operand(e.args[1])};")
        return self.text(e.args[0])

    def _operation(self, e: Expr) -> str:
        dtype = e.args[0].dtype
        form = OPERATIONS[e.op].c(dtype)
        assert form is not None
        if e.is_exact:
            form = OPERATIONS[e.op].floats or form
        elif e.op in ("floordiv", "mod") and e.args[0].low >= 0 and e.args[1].low > 0:
            form = "{0} / {1}" if e.op == "floordiv" else "{0} % {1}"
        operands = [
            self.variable(arg) if form.count(f"{{{k}}}") > 1 else self.text(arg)
            for k, arg in enumerate(e.args)
        ]
        text = _filled(form, operands, **c_fields(dtype))
        if e.dtype.is_integer and not (e.is_exact and e.dtype.bits >= 32) and not e.is_index:
            text = f"({e.dtype.c_type}){grouped(text)}"
        return text


def _may_be_truth_value(e: Expr) -> bool:
    """Whether the C compiler may find that an index moves only with a bool: see `ox_opaque`."""
    if not e.is_index or not e.vars or e.op not in ("index", "select", "guard"):
        return False
    if e.op != "index":
        return _spans_two(e)
    return any(x.vars and x.op != "var" and _may_have_two_values(x) for x in walk(e))


def _may_have_two_values(e: Expr) -> bool:
    if e.op in ("select", "guard") and any(arm.is_const for arm in e.args[1:]):
        return True
    if e.op == "cast" and e.args[0].dtype is BOOL:
        return True
    return _spans_two(e)


def _spans_two(e: Expr) -> bool:
    return e.dtype.is_integer and bool(e.high - e.low == 1)


def _filled(form: str, operands: Sequence[str], **fields: object) -> str:
    is_call = re.fullmatch(r"[\w{}]+\([{}\w, ]*\)", form)
    return form.format(*(operands if is_call else map(grouped, operands)), **fields)
