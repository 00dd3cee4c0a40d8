"""Text for a terminal."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_QUIET_SECONDS = 1.0  # shorter work shows no progress


def printable(text: str) -> str:
    """Names come from models, and must not move the cursor or start a line of their own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Sequence[Sequence[object]], align: str) -> list[str]:
    """`align` has "<" or ">" for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    padded = ([f"{c:{a}{w}}" for c, a, w in zip(row, align, widths)] for row in cells)
    return ["  " + "  ".join(row).rstrip() for row in padded]


def listing(items: Sequence[str], most: int = 6) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def tally(items: Iterable[str]) -> dict[str, int]:
    return dict(Counter(items).most_common())


def size_text(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def time_text(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e6:.2f} us"


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows the activity and its time so far, if standard error is a terminal."""
    from tqdm import tqdm

    done = threading.Event()

    def tick() -> None:
        while not done.wait(0.25):
            line.update()

    with tqdm(
        desc=printable(activity),
        bar_format="{desc} [{elapsed}]",
        delay=_QUIET_SECONDS,
        disable=None,
        leave=False,
    ) as line:
        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
