"""Runbooks for an owner who is in none of their workspaces."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy.proposals import ProposalState
from watchbill.runbooks import store
from watchbill.runbooks.model import messages, status, summaries
from watchbill.runbooks.model.evidence import Evidence
from watchbill.runbooks.model.revisions import Revision, RevisionKind
from watchbill.runbooks.model.runbook import Report, RunbookDetails
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.tables import runbooks

_ASKING = runbooks.c.decision.is_not(None)


class Listed(Record):
    key: str
    """Unlike its id, this is unique across workspaces."""
    run_id: str
    title: str
    workspace: str
    state: State
    verified_milestones: int
    changed_at: datetime


class Question(Record):
    """The open decision. Its options are in the status."""

    reason: str
    is_the_agents: bool
    """Whether the reason is in the agent's words, which may be Markdown."""
    diff: str | None = None
    question: str | None
    idea: str | None
    plan_changes: dict[str, tuple[str, ...]]
    """For each answer that may be given, how it would change the plan, as lines of a diff."""


class Amendment(Record):
    name: str
    kind: RevisionKind
    authority: str
    made_at: datetime
    diff: tuple[str, ...]


class Overview(Status):
    key: str
    background: str
    """The approved draft's prose, in Markdown."""
    held_conversations: int
    """Those that can change nothing until the owner releases them."""
    desired_effect: str | None
    challenge_state: ProposalState | None
    question: Question | None
    outcomes: dict[str, str]
    """What each milestone is expected to bring about."""
    descriptions: dict[str, str]
    """Of each verification."""
    evidence: dict[str, Evidence]
    """The newest that counts under the active revision, by verification."""
    revisions: tuple[Amendment, ...]
    reports: tuple[Report, ...]


def listed(tx: Tx) -> list[Listed]:
    """The last changed first."""
    query = sa.select(runbooks.c.id, runbooks.c.body, runbooks.c.changed_at)
    return [
        Listed(
            key=key,
            run_id=runbook.run_id,
            title=runbook.title,
            workspace=runbook.workspace,
            state=runbook.state,
            verified_milestones=len(runbook.verified),
            changed_at=changed_at,
        )
        for key, runbook, changed_at in tx.rows(query.order_by(runbooks.c.changed_at.desc()))
    ]


def count_asking(tx: Tx) -> int:
    return int(tx.value(sa.select(sa.func.count()).where(_ASKING)))


def asking(tx: Tx) -> list[Overview]:
    """Those that are paused for a decision, the longest waiting first.

    Their files are not read, so only `show` says which evidence is stale.
    """
    paused = tx.rows(sa.select(runbooks.c.id, runbooks.c.changed_at).where(_ASKING))
    oldest_first = sorted(paused, key=lambda row: row.changed_at)
    return [_overview(_details(tx, row.id), stale=()) for row in oldest_first]


def show(instance: Instance, key: str) -> Overview:
    with instance.ledger.read() as tx:
        details = _details(tx, key)
    return _overview(details, RunbookHandle.of(instance, details.runbook).stale(details))


def _details(tx: Tx, key: str) -> RunbookDetails:
    details = store.details(tx, storable(key))
    if details is None:
        raise _not_found(key)
    return details


def _overview(details: RunbookDetails, stale: Collection[str]) -> Overview:
    contract = details.contract if details.revisions else None
    parents = [None, *details.revisions]
    return Overview(
        **dict(status.describe(details, stale=stale)),
        key=details.runbook.key,
        background=details.background,
        held_conversations=details.conversations if details.runbook.state in ENDED else 0,
        desired_effect=contract.desired_effect if contract else None,
        challenge_state=details.proposal.state if details.proposal else None,
        question=_question(details),
        outcomes={m.id: m.expected_outcome for m in contract.milestones} if contract else {},
        descriptions={id_: p.description for id_, p in contract.proofs.items()} if contract else {},
        evidence=details.latest,
        revisions=tuple(map(_amendment, parents, details.revisions)),
        reports=tuple(details.reports),
    )


def handle(instance: Instance, key: str) -> RunbookHandle:
    with instance.ledger.read() as tx:
        runbook = store.find(tx, storable(key))
    if runbook is None:
        raise _not_found(key)
    return RunbookHandle.of(instance, runbook)


def _question(details: RunbookDetails) -> Question | None:
    decision = details.runbook.decision
    if decision is None:
        return None
    now, asked_by_drive = details.revision.terms, details.drive and details.drive.asking_for_more
    changes = [summaries.plan_difference(now, option.terms) for option in decision.options] or [[]]
    return Question(
        reason=decision.reason,
        is_the_agents=decision.diff is None and decision.id != asked_by_drive,
        diff=decision.diff,
        question=decision.question,
        idea=decision.idea,
        plan_changes=dict(zip(messages.answers(decision), map(tuple, changes), strict=True)),
    )


def _amendment(parent: Revision | None, revision: Revision) -> Amendment:
    return Amendment(
        name=revision.name,
        kind=revision.kind,
        authority=revision.authority,
        made_at=revision.made_at,
        diff=tuple(summaries.plan_difference(parent.terms if parent else None, revision.terms)),
    )


def _not_found(key: str) -> BadInput:
    message = f"There is no runbook with the key {key[:80]!r}."
    return BadInput("not-found", message, "Take the key from the list of runbooks.")
