"""Finds runs of kernels that are better computed a band of rows at a time: see `compute_at`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from math import prod

from onnxc.ir import Dim, Expr, Tensor, as_expr, hint, product
from onnxc.ir.arithmetic import rewrite
from onnxc.ir.call import Band, Reach
from onnxc.ir.expr import Symbol, const, make_symbol
from onnxc.ir.tensors import loaded
from onnxc.limits import MAX_DIM
from onnxc.loops.compute_at import Stage, Window, rows_held
from onnxc.loops.tree import Memory, Run
from onnxc.schedule import program as steps
from onnxc.schedule.links import Link, as_link
from onnxc.schedule.program import BAND, Chain, Create, Nest, Step
from onnxc.units import Unit

_LONGEST = 8  # kernels
_LEAST_ROWS, _MOST_ROWS = 4, 16  # in a band; fewer cost more in calls than the cache saves
_WORTH_CODE = 16 * 1024  # bytes of a result; a chain has its own copy of each kernel's code
_WORK_PER_BYTE = 16  # a producer that does more hides the time that its result takes to store


@dataclass(frozen=True)
class _Run:
    """Each link but the first reads the one before it, by its entry in `reaches`."""

    links: tuple[Link, ...]
    reaches: tuple[Reach, ...] = ()

    def overwrites_an_operand(self) -> bool:
        """A scatter in place must wait for all other readers. Only a plain loop can be one."""
        *earlier, last = self.links
        is_read = any(last.result in steps.buffers(link.kernel) for link in earlier)
        return is_read and isinstance(last.kernel, Nest)

    def window_bytes(self, band: int) -> list[Dim]:
        held = zip(rows_held(self.reaches, band), self.links)
        return [product([rows, link.width, link.result.dtype.itemsize]) for rows, link in held]

    def likely_bytes(self, band: int) -> int:
        return sum(map(hint, self.window_bytes(band)))


def chain_kernels(program: steps.Program, unit: Unit) -> None:
    everyone = [step for step in steps.all_steps(program.steps) if not isinstance(step, Create)]
    users = Counter(buffer for step in everyone for buffer in steps.buffers(step))
    for block in [program.steps, *(inner for step in everyone for inner in steps.blocks(step))]:
        runs = [run for run in _runs(block, users, unit) if run.reaches]
        # A chain takes the place of its last kernel, by when all of its buffers are created.
        chains = {id(run.links[-1].kernel): _chain(run, unit) for run in runs}
        passing = {link.result for run in runs for link in run.links[:-1]}
        block[:] = [
            chains.get(id(step), step)
            for step in block
            if id(step) in chains or passing.isdisjoint(steps.buffers(step))
        ]


def _runs(block: list[Step], users: Counter[Tensor], unit: Unit) -> list[_Run]:
    runs: list[_Run] = []
    previous: Link | None = None
    for step in block:
        if isinstance(step, Create) and step.buffer.storage != "dynamic":
            continue
        if link := as_link(step):
            is_private = (
                previous and users[previous.result] == 2 and previous.result.storage == "planned"
            )
            reach = link.reach_into(previous) if previous and is_private else None
            longer = reach and _Run((*runs[-1].links, link), (*runs[-1].reaches, reach))
            if longer and not longer.overwrites_an_operand() and _pays(longer, unit):
                runs[-1] = longer
            else:
                runs.append(_Run((link,)))
        previous = link
    return runs


def _pays(run: _Run, unit: Unit) -> bool:
    """Where memory is scarce, saving it is enough. Elsewhere the result must outgrow the cache."""
    sizes, cache = [hint(link.result.bytes) for link in run.links[:-1]], unit.caches[-1]
    if len(run.links) > _LONGEST:
        return False
    if not unit.has_caches:
        return sizes[-1] >= _WORTH_CODE and 2 * run.likely_bytes(1) <= max(sizes)
    is_light = hint(run.links[-2].kernel.work) <= _WORK_PER_BYTE * sizes[-1]
    return is_light and sizes[-1] >= 2 * cache and run.likely_bytes(_LEAST_ROWS) <= cache


def _symbol(name: str, plausible: int, low: int, high: int) -> Expr:
    return make_symbol(Symbol(name, plausible, owner=BAND), low, high)


def _chain(run: _Run, unit: Unit) -> Chain:
    least, images = _LEAST_ROWS if unit.has_caches else 1, run.links[0].images
    fitting = (
        n for n in range(least, _MOST_ROWS + 1) if 2 * run.likely_bytes(n) <= unit.caches[-1]
    )
    band = max(fitting, default=least)
    image = const(0) if images == 1 else _symbol("band_image", 0, 0, MAX_DIM - 1)
    windows: dict[Tensor, Window] = {}
    starts: dict[Tensor, Expr] = {}  # of the windows, in the whole results
    for k, (link, reach) in enumerate(zip(run.links, run.reaches)):
        memory = Memory(f"window_{k}", link.result.dtype)
        origin = _symbol(f"origin_{k}", 0, -MAX_DIM, MAX_DIM)
        windows[link.result] = Window(memory, origin, link.width, reach)
        starts[link.result] = (image * link.rows + origin) * link.width

    def in_window(e: Expr) -> Expr:
        if e.op != "load" or loaded(e) not in windows:
            return e
        return windows[loaded(e)].memory[e.args[0] - starts[loaded(e)]]

    stages = []
    for k, link in enumerate(run.links):
        most = band * prod(reach.stride for reach in run.reaches[k:])
        first = _symbol(f"first_{k}", 0, 0, max(as_expr(link.rows).high - 1, 0))
        count = _symbol(f"count_{k}", most, 1, max(most, 2))
        part = link.in_band(
            Band(image, 1, first, count), lambda e: rewrite(e, in_window, lambda x: x.tensors)
        )
        stages.append(
            Stage((Run(part, part.method),), link.rows, first, count, windows.get(link.result))
        )
    kernels = [link.kernel for link in run.links]
    return Chain(kernels, stages, band, image, images, run.window_bytes(band))
