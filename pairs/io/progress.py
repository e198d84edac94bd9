"""Progress on standard error: a bar on a terminal, an occasional line in a log file."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
EVERY_SECOND = "DISCNN_PROGRESS_EVERY_SECOND"  # set by a program that reads the lines, to show a bar of its own
_SECONDS_BETWEEN_LINES = 1 if os.environ.get(EVERY_SECOND) else 20


class Bar:
    def __init__(self, display: Progress, title: str, total: int, done: int) -> None:
        self._display = display
        self._id = display.add_task(title, total=total, completed=done, note="")
        self._last_line = time.monotonic()

    def advance(self, count: int = 1, note: str | None = None) -> None:
        """Count ``count`` more as done. ``note`` stands beside the bar until the next one."""
        task = self._display.tasks[0]
        self._display.update(self._id, advance=count, note=task.fields["note"] if note is None else note)
        if self._display.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            left = timedelta(seconds=round(task.time_remaining or 0))
            console.print(f"{task.description} {task.completed}/{task.total}, {left} left {task.fields['note']}")


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Bar]:
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left {task.fields[note]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    with display:
        yield Bar(display, title, total, done)


def in_batches(title: str, count: int, size: int, first: int = 0) -> Iterator[slice]:
    """Slices of up to ``size`` that cover the items from ``first`` to ``count``, under a progress bar."""
    with progress(title, count, first) as bar:
        for start in range(first, count, size):
            yield (batch := slice(start, min(start + size, count)))
            bar.advance(batch.stop - start)


def warn(*messages: object) -> None:
    for message in messages:
        console.print(f"Warning: {message}", style="yellow")


@contextmanager
def quiet_logger(name: str, level: int = logging.WARNING) -> Iterator[None]:
    """Hold back a library's log messages below ``level``, for this block alone."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
