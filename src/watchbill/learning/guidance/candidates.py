"""Candidates: automations whose recent verdicts call for advice, and which have none."""

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.runs import history
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.learning import episodes, notices
from watchbill.learning.episodes import Episode
from watchbill.learning.guidance import reach, rules
from watchbill.learning.proofs import Proof, Tally
from watchbill.learning.states import RuleState
from watchbill.learning.tables import episodes as table
from watchbill.learning.tables import in_scope
from watchbill.ledger import Tx

RECENT_EPISODES = 20


class Candidate(Record):
    automation_id: str
    scope: Scope
    recent: Tally
    evidence: tuple[Proof, ...]
    """Newest first."""
    earlier_rules: int


def listed(tx: Tx) -> list[Candidate]:
    whose = sa.select(table.c.automation_id, table.c.workspace, table.c.preset).distinct()
    rows = sorted(map(tuple, tx.rows(whose.where(table.c.prompted))))
    found = (lookup(tx, Scope(workspace, preset), name) for name, workspace, preset in rows)
    return [candidate for candidate in found if candidate]


def lookup(tx: Tx, scope: Scope, automation_id: str) -> Candidate | None:
    made = rules.ever_made(tx, scope, automation_id)
    evidence = _evidence(tx, scope, automation_id)
    recent = Tally.of(evidence)
    if RuleState.ACTIVE in made or not rules.misses_too_often(recent):
        return None
    if reach.lost(tx, scope, automation_id):
        return None
    return Candidate(
        automation_id=automation_id,
        scope=scope,
        recent=recent,
        evidence=tuple(evidence),
        earlier_rules=len(made),
    )


def require(tx: Tx, typed: str) -> Candidate:
    """The candidate that is meant, in the scope of its newest judged run."""
    name = history.whose(tx, typed)
    own = table.select().filter_by(automation_id=name, prompted=True)
    newest = tx.row(own.order_by(table.c.run_seq.desc()).limit(1))
    recent = Tally(0, 0)
    if newest:
        scope = Scope(newest.workspace, newest.preset)
        reach.require(tx, scope, name)
        if candidate := lookup(tx, scope, name):
            return candidate
        if RuleState.ACTIVE in rules.ever_made(tx, scope, name):
            remedy = f"Retire that first: watchbill guidance retire {name}"
            raise Refused("rule-active", f"{name} has advice already.", remedy)
        recent = Tally.of(_evidence(tx, scope, name))
    raise Refused(
        "not-a-candidate",
        f"{name} is not a candidate for advice: {recent}.",
        f"That takes a prompt, and {rules.MIN_JUDGED} recent verdicts of which 40% missed. To"
        " change what it is asked at once, edit its prompt.",
    )


def announce(ctx: WriteContext, episode: Episode) -> None:
    name, scope = episode.automation_id, episode.scope
    if episode.prompted and (candidate := lookup(ctx.tx, scope, name)):
        key = derive_id(name, scope.workspace, scope.preset, str(candidate.earlier_rules))
        notices.post(
            ctx,
            scope,
            topic=f"candidate:{key}",
            title=f"{name} could use advice: {candidate.recent}",
            text=f'Write it: watchbill guidance advise {name} "..."\n'
            f"Or have it drafted: watchbill guidance draft {name}",
        )


def _evidence(tx: Tx, scope: Scope, automation_id: str) -> list[Proof]:
    own = (table.c.automation_id == automation_id, in_scope(table, scope), table.c.prompted)
    return episodes.proven(tx, *own, limit=RECENT_EPISODES)
