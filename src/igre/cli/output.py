"""Printing. Results go to standard output, and all else to standard error.

Users' text is never read as markup, and its control characters are shown instead of obeyed.
"""

import io
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TextIO

import typer
from rich.cells import cell_len

from igre.data.dataset import Unreadable
from igre.data.tables import csv_text
from igre.errors import some
from igre.results import Grouped, Prediction
from igre.types import Progress

# Control characters, overrides of the text's direction, and bytes of file names that are not text.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_SECONDS = 10
_has_changed = ContextVar("has_changed", default=False)


@contextmanager
def after_change() -> Iterator[None]:
    """Print about a change that has been made. A closed pipe or full disk no longer fails it.

    Exit status 1 would tell a script that nothing changed, and its retry would change more.
    """
    token = _has_changed.set(True)
    try:
        yield
    finally:
        _has_changed.reset(token)


def use_utf8(stream: TextIO) -> None:
    """Make a standard stream write UTF-8."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=stream.errors)


def safe(text: object) -> str:
    """Text with the characters that a terminal would act on spelled out, line breaks apart."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def result(text: str = "") -> None:
    """Print to standard output."""
    _print(text, sys.stdout)


def note(text: str) -> None:
    """Print to standard error."""
    _print(text, sys.stderr)


def as_json(value: Any) -> None:
    """Print JSON."""
    print(json.dumps(value, indent=2))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print CSV, in UTF-8 on every system, with cells that a spreadsheet keeps as text."""
    use_utf8(sys.stdout)
    result(csv_text(header, rows).removesuffix("\n"))


def table(
    header: Sequence[str], rows: Sequence[Sequence[object]], numbers: Sequence[int] = ()
) -> None:
    """Print aligned columns, never cut short. The columns in `numbers` align to the right."""
    lines = [[safe(cell).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for column, (cell, width) in enumerate(zip(line, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if column in numbers else cell + padding)
        result("  ".join(cells).rstrip())


def count(number: int, noun: str) -> str:
    """As in "1 image" and "2 classes"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def counted(classes: Mapping[str, int], most: int = 8) -> str:
    """As in "Lemon (20), Lime (3)"."""
    return some((f"{name} ({images:,})" for name, images in classes.items()), most)


def recall(estimate: float, low: float, high: float) -> str:
    """As in "91% (74 to 100)"."""
    return f"{estimate:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def finish(
    unreadable: Sequence[Unreadable | Prediction | Grouped],
    notes: Sequence[str] = (),
    done: bool = True,
) -> None:
    """Name every file that was left out and, if there is one, exit with status 3."""
    for text in notes[:10]:
        note(text)
    if len(notes) > 10:
        note(f"There are {len(notes) - 10} more notes like these.")
    for one in unreadable:
        note(f"Could not use {one.input}: {one.error}")
    if unreadable:
        rest = " The rest of the work is done." * done
        note(f"{count(len(unreadable), 'file')} could not be used.{rest}")
        raise typer.Exit(3)


@contextmanager
def progress() -> Iterator[Progress]:
    """A progress bar with the time left or, in a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _LogProgress()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        tasks: dict[str, bars.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(safe(stage), total=total or None)
            display.update(tasks[stage], completed=done)
            if done == total > 0:
                display.remove_task(tasks.pop(stage))

        yield show


class _LogProgress:
    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, int]] = {}
        self._printed = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        start, first = self._starts.setdefault(stage, (now, done))
        if not total:
            note(f"{stage}...")
        elif done == total:
            del self._starts[stage]
        elif done > first and now - max(self._printed, start) > _LOG_SECONDS:
            left = timedelta(seconds=round((now - start) * (total - done) / (done - first)))
            note(f"{stage}: {done:,} of {total:,}, {left} left")
            self._printed = now


def _print(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        shown = safe(text).encode(encoding, "backslashreplace").decode(encoding)
        print(shown, file=stream, flush=_has_changed.get())
    except OSError:
        if not _has_changed.get():
            raise
        # Python would try what is left in the buffer again as it exits, and fail then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
