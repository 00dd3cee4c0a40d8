"""Where in the model the tensors now being defined belong."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from onnxc.ir.expr import Expr
from onnxc.ir.labels import OUTSIDE_A_MODEL, SERIALS, Label, Message, serial


@dataclass(eq=False)
class Scope:
    """The whole model, a branch or a loop's body."""

    parent: Scope | None = None
    trip: Expr | None = None  # counts the trips of a loop
    checks: list[Check] = field(default_factory=list)
    facts: dict[Expr, bool] = field(default_factory=dict)  # conditions that lead here
    dissolved: bool = False
    keeps_open_axes: bool = False  # a Squeeze with no axes refuses an open size of 1

    @property
    def home(self) -> Scope:
        return self.parent.home if self.dissolved and self.parent else self

    def dissolve(self) -> None:
        """Make this scope's work part of its parent's."""
        assert self.parent is not None
        self.parent.home.checks += self.checks
        self.parent.home.facts |= self.facts
        self.dissolved = True

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope.home
            scope = scope.home.parent

    def repeats_within(self, outer: Scope) -> bool:
        """Whether a loop's body lies between the two, or is this scope."""
        between = itertools.takewhile(lambda each: each is not outer, self.chain())
        return any(each.trip is not None for each in between)


@dataclass(frozen=True, eq=False)
class Place:
    scope: Scope = field(default_factory=Scope)
    position: tuple[int, ...] = ()  # the stamp of what is being replaced, if anything is
    # Several once a pass has merged nodes, which it knows only after it has made the new ones.
    labels: list[Label] = field(default_factory=list)
    serials: Iterator[int] = field(default_factory=itertools.count)


@dataclass(eq=False)
class Check:
    condition: Expr
    message: Message
    numbers: tuple[Expr, ...]
    place: Place
    stamp: tuple[int, ...]


_PLACE: ContextVar[Place] = ContextVar("place")


def here() -> Place:
    if _PLACE.get(None) is None:
        _PLACE.set(Place(serials=OUTSIDE_A_MODEL))
    return _PLACE.get()


def stamp() -> tuple[int, ...]:
    """Stamps order the program: a replacement sorts right after what it replaces."""
    return *here().position, serial()


@contextmanager
def at(place: Place | None = None, **changes: Any) -> Iterator[Place]:
    token = _PLACE.set(replace(place or here(), **changes))
    counting = SERIALS.set(here().serials)
    try:
        yield here()
    finally:
        SERIALS.reset(counting)
        _PLACE.reset(token)
