"""Telling a job's own writes from those of others, by what its runs have noted.

A change is the job's own only if its runs alone brought the file from the state last seen to this
one. All else starts a run, so nothing is lost. But a run may also write unseen, as on macOS or
through Docker. So changes made while it could are counted in rounds, and the rounds are limited.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

import sqlalchemy as sa

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.events.listing import File
from watchbill.automations.runs import payloads, tasks
from watchbill.automations.tables import runs
from watchbill.base import git
from watchbill.changes import store
from watchbill.ledger import Tx
from watchbill.sandbox.supervisor.noting import ABSENT
from watchbill.sandbox.writes import COARSENESS_NS, WriteLog, Writes

ROUND = "round"
"""In an event's payload: how many runs in a row may each have caused the next."""
MAX_BLIND_ROUNDS, MAX_ROUNDS = 3, 10

_COARSENESS = timedelta(microseconds=COARSENESS_NS // 1000)
_LONGEST_LANDING = timedelta(minutes=1)
_LOOKING_BACK = timedelta(minutes=15)
"""Several runs may write a file in turn before it has settled."""


class Doubt(NamedTuple):
    """About a change that was made while the job could have made it unseen."""

    round: int
    is_blind: bool

    @property
    def may_be_a_loop(self) -> bool:
        return self.round > (MAX_BLIND_ROUNDS if self.is_blind else MAX_ROUNDS)


class _Run(NamedTuple):
    id: str
    start: datetime
    end: datetime
    round: int


@dataclass(frozen=True)
class OwnWrites:
    definition: Definition
    runs: list[_Run]
    noted: Writes
    under_way: set[str]
    landings: list[tuple[Path, datetime]]

    @classmethod
    def since(cls, engine: Engine, definition: Definition, time: float) -> Self:
        home, since = engine.instance.home, datetime.fromtimestamp(time, UTC) - _LOOKING_BACK
        with engine.instance.ledger.read() as tx:
            ended, live = _runs(tx, definition, since)
        return cls(
            definition,
            [*ended, *live],
            Writes.in_logs(WriteLog.of(home, run.id) for run in (*ended, *live)),
            {path for run in live for path in WriteLog.of(home, run.id).read().unfinished},
            list(_landings(engine, definition, since)),
        )

    def is_writing(self, file: File) -> bool:
        return os.path.realpath(file.path) in self.under_way

    def wrote(self, file: File, last_seen: str | None) -> bool:
        real, at = file.path.resolve(), datetime.fromtimestamp(file.touched_at, UTC)
        earlier = self.noted.lineage(str(real), file.mark)[1:]
        if (last_seen or ABSENT) in earlier or earlier[-1:] == [ABSENT]:
            return True
        return any(p == real and end - _LONGEST_LANDING <= at <= end for p, end in self.landings)

    def doubt(self, file: File) -> Doubt | None:
        at, work = datetime.fromtimestamp(file.touched_at, UTC), self.definition.work
        rounds = [run.round for run in self.runs if run.start - _COARSENESS <= at <= run.end]
        is_blind = bool(self.definition.queue) or self.noted.was_blind_at(
            int(file.touched_at * 1e9)
        )
        is_unconfined = work.kind == "routine" or getattr(work, "commands_outside", None)
        return Doubt(max(rounds) + 1, is_blind) if rounds and (is_blind or is_unconfined) else None


def _runs(tx: Tx, definition: Definition, since: datetime) -> tuple[list[_Run], list[_Run]]:
    def run(run_id: str, start: datetime, end: datetime) -> _Run:
        with suppress(ValueError, TypeError, KeyError):  # No file started it.
            event = json.loads(payloads.payload_of(tx, run_id) or "")
            return _Run(run_id, start, end, int(event[ROUND]))
        return _Run(run_id, start, end, 0)

    ended = sa.select(runs.c.id, runs.c.started_at, runs.c.ended_at).where(
        runs.c.automation_id == definition.id,
        runs.c.ended_at >= since,
        runs.c.started_at.is_not(None),
    )
    live = tasks.of_automations(tx, [definition.id])
    return (
        [run(*row) for row in tx.rows(ended.order_by(runs.c.started_at))],
        [run(task.id, task.started_at, tx.now) for task in live if task.started_at],
    )


def _landings(
    engine: Engine, definition: Definition, since: datetime
) -> Iterator[tuple[Path, datetime]]:
    """Work that was done in a worktree is written here when the owner approves or undoes it."""
    with engine.instance.ledger.read() as tx:
        moved = store.moved_since(tx, definition.id, since)
    for held in moved:
        if move := held.progress.undoing or held.progress.landing:
            top = git.top_of(Path(definition.workspace))
            with suppress(git.GitFailed):
                listed = git.run(
                    top, "diff-tree", "-r", "-z", "--name-only", move.before, move.after
                )
                yield from (
                    (top / os.fsdecode(name), held.changed_at) for name in git.names(listed)
                )
