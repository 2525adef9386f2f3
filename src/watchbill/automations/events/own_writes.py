"""Telling a job's own writes from those of others.

The system does not say who wrote a file, and the time alone is not enough: files go on arriving
while a run works, and none may be lost. So a change is the job's own only if it was made during a
step of one of its runs that points to that file. A file tool points to its path. A command or a
routine points to the file that the run was started for, and to those that its text or scripts name.
"""

import inspect
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

import sqlalchemy as sa

from watchbill.agents.journal import CallEntry, Outcome, ResultEntry
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.events.listing import File
from watchbill.automations.runs import journal, payloads, tasks
from watchbill.automations.runs.journal import JournalLine
from watchbill.automations.tables import runs
from watchbill.base import git
from watchbill.changes import store
from watchbill.ledger import Tx
from watchbill.sandbox.survey import scripts_named

_COARSENESS = timedelta(milliseconds=50)
"""A file's time comes from a clock that lags by a few milliseconds."""
_LONGEST_LANDING = timedelta(minutes=1)
_SCRIPT_BYTES = 256 * 1024
_VARIABLE = re.compile(r"\$\([^()]*\)|\$?\{[^{}\s]*\}|\$(\w+|\$)|%[a-zA-Z]")
_FILE_NAME = re.compile(r"[\w.\0-]+")


@dataclass(frozen=True)
class Step:
    """A part of a run in which it could write."""

    start: datetime
    end: datetime
    path: Path | None = None
    commands: str = ""
    event_name: str | None = None

    def wrote(self, file: File, real_path: Path, event_name: str) -> bool:
        if not self.start - _COARSENESS <= datetime.fromtimestamp(file.touched_at, UTC) <= self.end:
            return False
        if self.path:
            return self.path == real_path
        return self.event_name == event_name or _names(self.commands, file.path.name)


def steps_since(engine: Engine, definition: Definition, since: float) -> list[Step]:
    work, owners = definition.work, ""
    if work.kind == "routine":
        with suppress(OSError, TypeError):  # It need not have a source.
            routine = engine.routines.matching(work)
            owners = inspect.getsource(routine.function) if routine else ""
    elif work.kind == "agent" and work.isolate:
        return list(_landings(engine, definition, since))
    elif work.kind == "command" or work.kind == "agent":
        owners = _with_scripts(work.commands_outside, Path(definition.workspace))
    else:
        return []  # It writes nothing here.
    with engine.instance.ledger.read() as tx:
        return _steps(tx, definition, since, owners)


def _landings(engine: Engine, definition: Definition, since: float) -> Iterator[Step]:
    """Work that was done in a worktree is written here when the owner approves or undoes it."""
    with engine.instance.ledger.read() as tx:
        moved = store.moved_since(tx, definition.id, datetime.fromtimestamp(since, UTC))
    top = git.top_of(Path(definition.workspace))
    for held in moved:
        if move := held.progress.undoing or held.progress.landing:
            with suppress(git.GitFailed):
                listed = git.run(
                    top, "diff-tree", "-r", "-z", "--name-only", move.before, move.after
                )
                start, end = held.changed_at - _LONGEST_LANDING, held.changed_at
                yield from (Step(start, end, top / os.fsdecode(name)) for name in git.names(listed))


def _steps(tx: Tx, definition: Definition, since: float, owners: str) -> list[Step]:
    """`owners` is the text of what the owner has it run."""
    ended = sa.select(runs.c.id, runs.c.started_at, runs.c.ended_at).where(
        runs.c.automation_id == definition.id, runs.c.ended_at >= datetime.fromtimestamp(since, UTC)
    )
    live = [(t.id, t.started_at, tx.now) for t in tasks.of_automations(tx, [definition.id])]
    begun = [(run_id, start, end) for run_id, start, end in [*tx.rows(ended), *live] if start]
    names = payloads.names_of(tx, (run_id for run_id, _, _ in begun))
    steps = []
    for run_id, start, end in begun:
        if definition.work.kind != "agent":
            steps.append(Step(start, end, commands=owners, event_name=names.get(run_id)))
            continue
        lines = journal.read(tx, run_id, kinds=("request", "call", "result"))
        steps.append(Step(start, lines[0].at if lines else end, commands=owners))
        steps += _calls(lines, end, Path(definition.workspace), names.get(run_id))
    return steps


def _calls(
    lines: Sequence[JournalLine], end: datetime, workspace: Path, event_name: str | None
) -> Iterator[Step]:
    results: dict[int, tuple[datetime, Outcome]] = {}
    for line in reversed(lines):  # Each attempt numbers its calls from one.
        entry = line.entry
        if isinstance(entry, ResultEntry):
            results[entry.call] = (line.at, entry.outcome)
        elif isinstance(entry, CallEntry):
            returned, outcome = results.pop(entry.number, (end, None))
            if not entry.changing or outcome is Outcome.REFUSED:
                continue
            given = entry.arguments if isinstance(entry.arguments, dict) else {}
            if isinstance(path := given.get("path") or given.get("file_path"), str):
                with suppress(ValueError):
                    yield Step(line.at, returned, path=Path(os.path.realpath(workspace / path)))
            else:
                commands = _with_scripts([str(value) for value in given.values()], workspace)
                yield Step(line.at, returned, commands=commands, event_name=event_name)


def _with_scripts(commands: Sequence[str], workspace: Path) -> str:
    texts = list(commands)
    for script in {path for command in commands for path in scripts_named(command, workspace)}:
        with suppress(OSError), script.open(errors="replace") as file:
            texts.append(file.read(_SCRIPT_BYTES))
    return "\n".join(texts)


def _names(commands: str, name: str) -> bool:
    """Outright, or with a variable for a part, as `out-$(date +%s).csv` does. `$1.csv` does not."""
    if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", commands):
        return True
    words = _FILE_NAME.findall(_VARIABLE.sub("\0", commands))
    return any(
        fnmatchcase(name, escape(word).replace("\0", "*"))
        for word in words
        if "\0" in word and re.search(r"[^\W_].*\.", word)
    )
