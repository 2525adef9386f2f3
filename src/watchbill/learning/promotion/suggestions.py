"""Noticing work that the owner keeps starting by hand, and keeps finding good."""

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.write_context import WriteContext
from watchbill.base.records import Record
from watchbill.learning import episodes, notices
from watchbill.learning.episodes import Episode
from watchbill.learning.states import Objective
from watchbill.learning.tables import episodes as table
from watchbill.ledger import Tx

GOOD_RUNS = 3


class Suggestion(Record):
    automation_id: str
    run_id: str
    """The newest good run, which is the one to promote."""
    good_runs: int

    @property
    def command(self) -> str:
        return f'watchbill promote {self.run_id[:8]} --cron "0 8 * * *"'


def listed(tx: Tx) -> list[Suggestion]:
    repeated = (
        sa.select(table.c.manual_work)
        .where(table.c.manual_work.is_not(None))
        .group_by(table.c.manual_work)
        .having(sa.func.count() >= GOOD_RUNS)
    )
    found = filter(None, (_lookup(tx, row.manual_work) for row in tx.rows(repeated)))
    return sorted(found, key=lambda each: (each.automation_id, each.run_id))


def announce(ctx: WriteContext, episode: Episode) -> None:
    if episode.manual_work and (suggestion := _lookup(ctx.tx, episode.manual_work)):
        notices.post(
            ctx,
            episode.scope,
            topic=f"promotable:{episode.manual_work}",
            title=f"{suggestion.automation_id} went well {suggestion.good_runs} times by hand",
            text=f"To have it run by itself: {suggestion.command}",
        )


def _lookup(tx: Tx, work: str) -> Suggestion | None:
    judged = episodes.proven(tx, table.c.manual_work == work)
    good = [proof for proof in judged if proof.objective is Objective.ACHIEVED]
    if len(good) < GOOD_RUNS:
        return None
    present = (each.definition for each in applied.present(tx, scope=good[0].scope))
    if any(definition and episodes.work_id(definition) == work for definition in present):
        return None
    return Suggestion(
        automation_id=good[0].automation_id, run_id=good[0].run_id, good_runs=len(good)
    )
