"""A folder for each run.

Every file is replaced atomically. The process that owns a run holds a lock on its folder from
before the first record until after the last. The system drops that lock when the process dies, so
a running record in an unlocked folder is an interrupted run, with no process id or clock to trust.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from watchbill.base.errors import Refused, WatchbillError
from watchbill.base.files import write_files
from watchbill.base.home import Home
from watchbill.base.prefixes import by_prefix, starts
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results.records import RunStatus, WorkflowRun

_RUNS = "workflow-runs"
_RECORD = "run.json"
_INPUT = "input.json"
_ANSWERS = "answers.json"
_GIVEN = "given.json"
_PAID = "paid.jsonl"
_KEPT = "kept"


class Scope(NamedTuple):
    workspace: Path
    preset: str


class RunFolder:
    def __init__(self, home: Home, run_id: str) -> None:
        self._home = home
        self.path = home.path / _RUNS / run_id

    @property
    def has_record(self) -> bool:
        return (self.path / _RECORD).exists()

    def create(self) -> None:
        self._home.folder(_RUNS)
        self.path.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def locked(self, how: int = fcntl.LOCK_EX) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)

    def save(self, run: WorkflowRun) -> None:
        write_files(self.path, {_RECORD: run.model_dump_json(indent=2) + "\n"})

    def save_input(self, snapshot: Json, given: Json, fetched: Mapping[str, bytes]) -> None:
        """`given` is what the snapshot was made from, with each file's text in place."""
        text = json.dumps(snapshot, ensure_ascii=False, indent=2)
        write_files(
            self.path, {**fetched, _INPUT: text, _GIVEN: json.dumps(given, ensure_ascii=False)}
        )

    def add_paid_line(self, line: str) -> None:
        with open(self.path / _PAID, "ab", opener=partial(os.open, mode=0o600)) as file:
            file.write(f"{line}\n".encode())

    def paid_lines(self) -> list[bytes]:
        path = self.path / _PAID
        return path.read_bytes().splitlines() if path.exists() else []

    def stored_given(self) -> Json:
        if not (self.path / _GIVEN).exists():
            message = f"Run {self.path.name} has kept no inputs or answers to go on from."
            raise Refused("not-resumable", message, "Run it again without --resume.")
        with self._reading(_GIVEN) as file:
            return json.loads(file.read_bytes())

    def stored_download(self, name: str) -> bytes:
        with self._reading(name) as file:
            return file.read_bytes()

    def save_answers(self, answers: Mapping[str, str]) -> None:
        write_files(self.path, {_ANSWERS: json.dumps(answers, indent=2)})

    def stored_run(self) -> WorkflowRun:
        with self._reading(_RECORD) as file:
            return WorkflowRun.model_validate_json(file.read_bytes())

    def stored_input(self) -> Json:
        if not (self.path / _INPUT).exists() and self.stored_run().pruned:
            message = f"The input and report of run {self.path.name} have been pruned."
            raise Refused("pruned-run", message, "Run it again, and use the new run.")
        with self._reading(_INPUT) as file:
            return json.loads(file.read_bytes())

    def run(self) -> WorkflowRun:
        """The record as it should be read now."""
        run = self.stored_run()
        if run.status is RunStatus.RUNNING:
            with suppress(BlockingIOError), self.locked(fcntl.LOCK_SH | fcntl.LOCK_NB):
                run = self.stored_run()  # It may have finished since the first look.
                if run.status is RunStatus.RUNNING:
                    return run.but(status=RunStatus.INTERRUPTED)
        return run

    def keep(self) -> None:
        """Exempt the run from pruning."""
        (self.path / _KEPT).touch(mode=0o600)

    def prune(self, before: datetime) -> bool:
        """Leave only the outcome of a run that is this old. True if there was more."""
        with self.locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            run = self.stored_run()
            texts = [path for path in self.path.iterdir() if path.name != _RECORD]
            recent = (run.finished_at or run.started_at) >= before
            if recent or self.path / _KEPT in texts or (run.pruned and not texts):
                return False
            written = self.path.stat()
            copies = run.outputs if run.out else ()
            self.save(run.but(pruned=True, value=None, outputs=copies))
            for path in texts:
                path.unlink()
            os.utime(self.path, ns=(written.st_atime_ns, written.st_mtime_ns))  # Lists go by it.
            return True

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError) as error:
            message = f"{self.path / name} is missing or damaged."
            remedy = "Restore it from a backup, or delete that run's folder."
            raise WatchbillError("damaged-run", message, remedy) from error


def find_folder(home: Home, prefix: str, scope: Scope | None = None) -> RunFolder:
    """The run whose id starts with `prefix`. Given a scope, another scope's runs do not exist."""
    known = [run_id for run_id in _run_ids(home) if starts(prefix, run_id)]
    if scope is not None:
        runs = [RunFolder(home, run_id).stored_run() for run_id in known]
        known = [run.run_id for run in runs if Scope(run.workspace, run.preset) == scope]
    remedy = "`watchbill briefs` lists them."
    return RunFolder(home, by_prefix(prefix, known, "workflow run", remedy, code="unknown-run"))


def recent_runs(
    home: Home, limit: int | None, after: str | None = None
) -> tuple[list[WorkflowRun], list[WatchbillError]]:
    """The runs last written to, after the one with that id, and an error for each unreadable."""
    folders = [RunFolder(home, run_id) for run_id in _run_ids(home)]
    folders.sort(key=lambda folder: folder.path.stat().st_mtime_ns, reverse=True)
    ids = [folder.path.name for folder in folders]
    runs, damaged = [], []
    for folder in folders[ids.index(after) + 1 if after in ids else 0 :]:
        try:
            runs.append(folder.run())
        except WatchbillError as error:
            damaged.append(error)
        if len(runs) == limit:
            break
    return runs, damaged


def prune_runs(home: Home, before: datetime) -> int:
    """How many runs lost their text. One that is under way or damaged is left as it is."""
    pruned = 0
    for run_id in _run_ids(home):
        with refusing_failed_writes(), suppress(BlockingIOError, WatchbillError):
            pruned += RunFolder(home, run_id).prune(before)
    return pruned


@contextmanager
def refusing_failed_writes() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Check the free space, and the permissions of that folder."
        raise WatchbillError("write-failed", f"Cannot write: {error}.", remedy) from error


def _run_ids(home: Home) -> list[str]:
    return [record.parent.name for record in (home.path / _RUNS).glob(f"*/{_RECORD}")]
