"""The log and progress bars. Both are silent until the ``autogtv`` logger is set to INFO."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from autogtv.durations import format_duration

log = logging.getLogger("autogtv")

LINE_EVERY_SECONDS = 15.0

Advance = Callable[[str], None]
"""Counts one item as done, and takes a note to show beside the count."""


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    """A bar with the time left on a terminal, and now and then a plain line elsewhere."""
    if not (log.isEnabledFor(logging.INFO) and sys.stdout.isatty()):
        yield _plain_lines(title, total, done)
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
    )
    with bars.Progress(*columns, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")
        yield lambda note: bar.update(task, advance=1, note=note)


def _plain_lines(title: str, total: int, first: int) -> Advance:
    started = last_line = time.monotonic()
    done = first

    def advance(note: str) -> None:
        nonlocal done, last_line
        done, now = done + 1, time.monotonic()
        if now - last_line >= LINE_EVERY_SECONDS:
            last_line = now
            left = format_duration((now - started) / (done - first) * (total - done))
            log.info(f"{title} {done}/{total}, {left} left  {note}".rstrip())

    return advance
