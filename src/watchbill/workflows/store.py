"""A folder for each run.

Every file is replaced atomically. The process that owns a run holds a lock on its folder from
before the first record until after the last. The system drops that lock when the process dies, so
a running record in an unlocked folder is an interrupted run, with no process id or clock to trust.
"""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from watchbill.errors import BadInput, WatchbillError
from watchbill.home import Home
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.records import RunStatus, WorkflowRun

_RUNS = "workflow-runs"
_RECORD = "run.json"
_INPUT = "input.json"
_ANSWERS = "answers.json"


class RunFolder:
    def __init__(self, home: Home, run_id: str) -> None:
        self._home = home
        self.path = home.path / _RUNS / run_id

    def create(self) -> None:
        self._home.folder(_RUNS)
        self.path.mkdir(mode=0o700)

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

    def save_input(self, snapshot: Json) -> None:
        write_files(self.path, {_INPUT: json.dumps(snapshot, ensure_ascii=False, indent=2)})

    def save_answers(self, answers: Mapping[str, str]) -> None:
        write_files(self.path, {_ANSWERS: json.dumps(answers, indent=2)})

    def stored_run(self) -> WorkflowRun:
        with self._reading(_RECORD) as file:
            return WorkflowRun.model_validate_json(file.read_bytes())

    def stored_input(self) -> Json:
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

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError) as error:
            message = f"{self.path / name} is missing or damaged."
            remedy = "Restore it from a backup, or delete that run's folder."
            raise WatchbillError("damaged-run", message, remedy) from error


def find_folder(home: Home, prefix: str) -> RunFolder:
    """The run whose id starts with `prefix`."""
    typed = prefix.strip().lower()
    matches = [run_id for run_id in _run_ids(home) if typed and run_id.startswith(typed)]
    if len(matches) == 1:
        return RunFolder(home, matches[0])
    if matches:
        message = f"{len(matches)} runs have an id that starts with {typed!r}."
        raise BadInput("ambiguous-run", message, "Give more of the id.")
    message = f"No workflow run has the id {typed[:40]!r}."
    raise BadInput("unknown-run", message, "`watchbill briefs` lists them.")


def recent_runs(home: Home, limit: int) -> tuple[list[WorkflowRun], list[WatchbillError]]:
    """The runs last written to, newest start first, and an error for each that is unreadable."""
    folders = [RunFolder(home, run_id) for run_id in _run_ids(home)]
    folders.sort(key=lambda folder: folder.path.stat().st_mtime_ns, reverse=True)
    runs = []
    damaged = []
    for folder in folders[:limit]:
        try:
            runs.append(folder.run())
        except WatchbillError as error:
            damaged.append(error)
    return sorted(runs, key=lambda run: run.started_at, reverse=True), damaged


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Write private files, each whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f".{name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(folder / name)
        finally:
            Path(draft).unlink(missing_ok=True)


def _run_ids(home: Home) -> list[str]:
    return [record.parent.name for record in (home.path / _RUNS).glob(f"*/{_RECORD}")]
