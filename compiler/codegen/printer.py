"""Expressions as C statements."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, Protocol

import numpy as np

from onnxc.codegen.text import c_string, call, shortened
from onnxc.ir import Expr, Tensor, apply, polynomial, variable
from onnxc.ir.checks import Message
from onnxc.ir.context import Label
from onnxc.ir.dtypes import BOOL, FLOAT32, FLOAT64, STRING, DType
from onnxc.ir.expr import const, has, make, walk
from onnxc.ir.scalars import OPERATIONS, c_fields, identity_of

_LONGEST_EXPRESSION = 60  # characters; a longer one gets a variable
_SIMD_REDUCTIONS = {"add": "+", "mul": "*"}
# A float32 total loses more of each term as it grows, so runs of this many are added in double.
_LONGEST_RUN = 1024


class Row(NamedTuple):
    """A loop whose trips each have an accumulator of their own, in an array."""

    counter: Expr
    head: str
    position: str
    size: int


class Names(Protocol):
    """How a function refers to what comes from outside it."""

    def number(self, e: Expr) -> str | None:
        """The name of a number that involves no loop index and no memory, if it has one."""

    def pointer(self, buffer: Tensor) -> str: ...

    def failure(self, node: str) -> list[str]:
        """The first arguments of `ox_fail`."""


def literal(value: object, dtype: DType) -> str:
    if dtype is STRING:
        assert isinstance(value, str)
        return f"ox_text({c_string(value)}, {len(value.encode(errors='replace'))})"
    if not dtype.is_float:
        if value == -(2**63):
            return "INT64_MIN"
        return f"{value}u" if dtype.kind == "uint" and dtype.bits >= 32 else str(value)
    assert isinstance(value, float)
    if not math.isfinite(value):
        name = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"(double){name}" if dtype is FLOAT64 else name
    # Both are the shortest digits that read back as the same bits.
    return repr(value) if dtype is FLOAT64 else f"{np.float32(value)!s}f"


def describe(label: Label | None) -> str:
    return str(Label(label.op_type, shortened(label.name))) if label else ""


def grouped(text: str) -> str:
    """With parentheses, unless it is a name, a number, a call or an element."""
    bare, count = text, 1
    while count:
        bare, count = re.subn(r'"[^"]*"|\([^()]*\)|\[[^\[\]]*\]', "@", bare)
    return text if re.fullmatch(r"(?:@?[\w.]+|@)@*", bare) else f"({text})"


class Printer:
    """Collects statements in `lines`. A value that is used twice is computed once."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self._known: dict[Expr, str] = {}
        self._shared: set[Expr] = set()
        self._one_piece = False
        self._conditional_loads = 0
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

    @contextmanager
    def in_one_piece(self) -> Iterator[None]:
        """Declare no variables: the text goes where there is no room for statements."""
        self._one_piece = True
        yield
        self._one_piece = False

    @staticmethod
    def opaque(text: str, dtype: DType, depends_on: Sequence[Expr]) -> Expr:
        """A C expression as a value. It stays inside the loops that it depends on."""
        return make("opaque", (variable(None, text, dtype), *depends_on), dtype)

    def _opaque(self, e: Expr) -> str:
        return self.text(e.args[0])

    def vectorises(self, *exprs: Expr) -> bool:
        """Whether what is left to compute is straight-line code on numbers."""
        stack, seen = list(exprs), set()
        while stack:
            if (e := stack.pop()) not in seen and e not in self._known:
                if e.op in ("ensure", "reduce", "fold") or e.dtype is STRING:
                    return False
                seen.add(e)
                stack += e.args
        return True

    @contextmanager
    def loop(self, index: Expr, start: str, end: str, simd: str = "") -> Iterator[None]:
        i = index.attr.name or self.fresh("i")
        self.lines += [simd] if simd else []
        head, before = len(self.lines), self._conditional_loads
        with self.block(f"for (int64_t {i} = {start}; {i} < {grouped(end)}; {i}++)"):
            self.bind(index, i)
            yield
        if not simd and self._conditional_loads > before:
            self.lines.insert(head, "OX_ROLLED")

    def prepare(self, *exprs: Expr) -> None:
        """Announce the expressions that follow, so that what they share can be found."""
        uses = Counter([*exprs, *(arg for e in walk(*exprs) for arg in e.args)])
        self._shared = {e for e, count in uses.items() if count > 1}

    def hoist(self, exprs: Iterable[Expr], inner: Iterable[Expr]) -> None:
        """Compute now whatever would always be computed and does not depend on `inner` loops."""
        later, stack, seen = frozenset(inner), list(exprs)[::-1], set()
        while stack:
            if (e := stack.pop()) in seen or e in self._known:
                continue
            seen.add(e)
            if later.isdisjoint(e.vars):
                if e.tensors or (e.vars and has(e, "floordiv", "mod", "ensure")):
                    self.variable(e)
            else:
                stack += reversed(always_computed(e))

    def variable(self, e: Expr) -> str:
        text = self.text(e)
        return text if re.fullmatch(r"-?[\w.]+", text) else self._declare(e, text)

    def operand(self, e: Expr) -> str:
        return grouped(self.text(e))

    def text(self, e: Expr) -> str:
        if e in self._known:
            return self._known[e]
        if e.is_const:
            return literal(e.attr, e.dtype)
        if not e.vars and not e.tensors and (name := self.names.number(e)):
            return name
        text: str = getattr(self, f"_{e.op}", self._operation)(e)
        if re.fullmatch(r"[\w.]+", text):
            return self.bind(e, text)
        worthwhile = e in self._shared or len(text) > _LONGEST_EXPRESSION
        return self._declare(e, text) if worthwhile else text

    def stored(self, e: Expr) -> str:
        """`e` in its storage type."""
        if not e.dtype.wide:
            return self.text(e)
        if e.op == "load":
            return self._element(e)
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

    def _declare(self, e: Expr, text: str) -> str:
        if self._one_piece:
            return f"(int64_t){grouped(text)}" if e.op == "select" and e.is_index else grouped(text)
        name = self.fresh("t")
        self.lines.append(f"const {e.dtype.c_type} {name} = {text};")
        return self.bind(e, name)

    def _var(self, e: Expr) -> str:
        assert e.attr.name, f"{e} is not bound"
        return str(e.attr.name)

    def _index(self, e: Expr) -> str:
        return self.text(e.args[0])

    def _element(self, e: Expr) -> str:
        return f"{self.names.pointer(e.attr)}[{self.text(e.args[0])}]"

    def _load(self, e: Expr) -> str:
        return f"ox_load_{e.dtype}({self._element(e)})" if e.dtype.wide else self._element(e)

    def _poly(self, e: Expr) -> str:
        """Terms with the same loop indices share one coefficient, which the caller can compute."""
        groups: dict[tuple[Expr, ...], polynomial.Terms] = {}
        for factors, c in e.attr:
            moving = tuple(f for f in factors if f.vars or f.tensors or not (e.vars or e.tensors))
            groups.setdefault(moving, {})[tuple(f for f in factors if f not in moving)] = c
        named = [(sorted(map(self._factor, moving)), rest) for moving, rest in groups.items()]
        terms = []
        for factors, rest in sorted(named, key=lambda item: (not item[0], item[0])):
            coefficient = polynomial.from_terms(rest)
            negative = coefficient.is_const and coefficient.attr < 0
            size = -coefficient if negative else coefficient
            product = " * ".join(
                factors if size == 1 and factors else [*factors, self._factor(size)]
            )
            terms.append((negative, product))
        terms.sort(key=lambda term: term[0])
        text = " ".join(f"{'-' if negative else '+'} {product}" for negative, product in terms)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def _factor(self, e: Expr) -> str:
        # A choice between two literals is only an int in C.
        return self.variable(e) if e.op == "select" else self.operand(e)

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

    def _count_conditional_loads(self, choice: Expr) -> None:
        tested = set(walk(choice.args[0]))
        arms = walk(*choice.args[1:])
        self._conditional_loads += sum(e.op == "load" and e not in tested for e in arms)

    def _select(self, e: Expr) -> str:
        if e.tensors:
            self._count_conditional_loads(e)
        # Loads go first: the C compiler vectorises only what it may compute on both sides.
        a, b = (grouped(self.variable(x) if x.tensors else self.text(x)) for x in e.args[1:])
        return f"{self.operand(e.args[0])} ? {a} : {b}"

    def _guard(self, e: Expr) -> str:
        self._count_conditional_loads(e)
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
        self.fail_unless(e.args[1], e.attr, e.args[2:])
        return self.text(e.args[0])

    def _after(self, e: Expr) -> str:
        self.lines.append(f"(void){self.operand(e.args[1])};")
        return self.text(e.args[0])

    def _reduce(self, e: Expr) -> str:
        return self.reduction(e)

    def reduction(self, e: Expr, row: Row | None = None) -> str:
        """Writes the loops of a reduction, or of a row of them, and gives its value."""
        (operation, indices), (body, *extents) = e.attr, e.args
        neutral = self.text(const(identity_of(operation, e.dtype), e.dtype))
        *outer, (index, end) = memory_order(list(zip(indices, map(self.variable, extents))), body)

        def start(c_type: str) -> str:
            name = self.fresh("t")
            if not row:
                self.lines.append(f"{c_type} {name} = {neutral};")
                return name
            self.lines.append(f"{c_type} {name}[{row.size}];")
            self.lines.append(f"{row.head} {name}[{row.position}] = {neutral};")
            return f"{name}[{row.position}]"

        def combine(target: str, low: str, high: str) -> None:
            simd = ""
            is_simple = not row and e.dtype.is_float and self.vectorises(body)
            if is_simple and operation in _SIMD_REDUCTIONS:
                simd = f"OX_SIMD_REDUCE({_SIMD_REDUCTIONS[operation]}, {target})"
            with self.loop(index, low, high, simd):
                if row:
                    self.hoist([body], [row.counter])
                    self.lines.append("OX_SIMD")
                with self.block(row.head) if row else nullcontext():
                    updated = apply(operation, variable(None, target, e.dtype), body)
                    self.lines.append(f"{target} = {self.text(updated)};")

        is_long = math.prod(n.high for n in extents) > _LONGEST_RUN
        if operation != "add" or e.dtype is not FLOAT32 or not is_long:
            total = start(e.dtype.c_type)
            with self.loops(outer):
                combine(total, "0", end)
            return total
        total = start("double")
        with self.loops(outer), self.spans("0", end, _LONGEST_RUN) as (low, high):
            part = start("float")
            combine(part, low, high)
            self.lines.append(f"{row.head if row else ''} {total} += (double){part};".lstrip())
        return f"(float){total}"

    @contextmanager
    def spans(self, start: str, end: str, size: int) -> Iterator[tuple[str, str]]:
        """A loop over pieces of a range. Gives the names of each piece's start and end."""
        low, high = self.fresh("from"), self.fresh("to")
        with self.block(f"for (int64_t {low} = {start}; {low} < {end}; {low} += {size})"):
            self.lines.append(f"const int64_t {high} = ox_least({low} + {size}, {end});")
            yield low, high

    @contextmanager
    def loops(self, ranges: Sequence[tuple[Expr, str]]) -> Iterator[None]:
        if not ranges:
            yield
            return
        (index, end), *inner = ranges
        with self.loop(index, "0", end), self.loops(inner):
            yield

    def _fold(self, e: Expr) -> str:
        (index, state), (first, step, count) = e.attr, e.args
        start, name = self.text(first), self.fresh("t")
        self.lines.append(f"{e.dtype.c_type} {name} = {start};")
        with self.loop(index, "0", self.variable(count)):
            self.bind(state, name)
            self.lines.append(f"{name} = {self.text(step)};")
        return name

    def _operation(self, e: Expr) -> str:
        dtype = e.args[0].dtype
        form = OPERATIONS[e.op].c(dtype)
        assert form is not None
        if e.attr == "exact":
            form = OPERATIONS[e.op].floats or form
        elif e.op in ("floordiv", "mod") and e.args[0].low >= 0 and e.args[1].low > 0:
            form = "{0} / {1}" if e.op == "floordiv" else "{0} % {1}"
        operands = [
            self.variable(arg) if form.count(f"{{{k}}}") > 1 else self.text(arg)
            for k, arg in enumerate(e.args)
        ]
        if not re.fullmatch(r"[\w{}]+\([{}\w, ]*\)", form):
            operands = list(map(grouped, operands))
        text = form.format(*operands, **c_fields(dtype))
        if e.dtype.is_integer and not (e.attr == "exact" and e.dtype.bits >= 32) and not e.is_index:
            text = f"({e.dtype.c_type}){grouped(text)}"
        return text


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


def stride(load: Expr, index: Expr) -> Expr:
    return polynomial.split(load.args[0], index)[0]


def memory_order(ranges: list[tuple[Expr, str]], body: Expr) -> list[tuple[Expr, str]]:
    """The loop that walks through memory goes innermost."""
    loads = [e for e in walk(body) if e.op == "load"]
    return sorted(ranges, key=lambda each: sum(stride(load, each[0]) == 1 for load in loads))
