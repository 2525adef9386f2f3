"""Showing a download on standard error: a bar on a terminal, a few plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from watchbill.agents.local.child import OnProgress


@contextmanager
def show_progress() -> Iterator[OnProgress]:
    with _bars() if sys.stderr.isatty() else _lines() as on_progress:
        yield on_progress


@contextmanager
def _bars() -> Iterator[OnProgress]:
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        redirect_stderr=False,
    )
    tasks: dict[str, progress.TaskID] = {}

    def advance(step: str, done: int, total: int) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(step, total=total or None)
        bars.update(tasks[step], completed=done)

    with bars:
        yield advance


@contextmanager
def _lines() -> Iterator[OnProgress]:
    quarters: dict[str, int] = {}

    def advance(step: str, done: int, total: int) -> None:
        quarter = 4 * done // total if total else 0
        if quarters.get(step) == quarter:
            return
        quarters[step] = quarter
        share = f": {25 * quarter}% of {total / 1e6:,.0f} MB" if total else ""
        with suppress(OSError):  # A log that nobody reads any more must not stop the download.
            print(step + share, file=sys.stderr, flush=True)

    yield advance
