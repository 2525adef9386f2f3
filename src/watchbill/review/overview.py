"""All that the owner should know of a run's work before deciding on it, apart from its diff."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from urllib.parse import urlsplit

from watchbill.agents.journal import CallEntry, Outcome
from watchbill.agents.turn import Usage
from watchbill.automations.definitions import store as definitions
from watchbill.automations.runs import history, journal, origins
from watchbill.automations.runs.history import Run
from watchbill.automations.runs.journal import JournalLine
from watchbill.base.records import Record
from watchbill.changes import store
from watchbill.changes.decisions import Decision, WorkState
from watchbill.changes.store import Held
from watchbill.changes.work import Work
from watchbill.ledger import Tx
from watchbill.policy import proposals
from watchbill.review import lookup, undoing


class Reached(Record):
    """From the journals of every run that had a part in the work."""

    hosts: tuple[str, ...]
    refused_hosts: tuple[str, ...]
    tools: dict[str, int]
    """How often each was called. Held and refused calls were not made, and do not count."""
    sandbox: tuple[str, ...]
    """That it was off, or what it refused."""


class FollowUp(Record):
    """A later run that was asked to go on with the work."""

    run: Run
    said: str | None


class Review(Record):
    work: Work
    decision: Decision
    changed_at: datetime
    digest: str | None
    """That of its proposal, while one is pending."""
    runs: tuple[Run, ...]
    """Those that did the work, oldest first: for a runbook, its turns."""
    cost: float | None
    """Of all those runs."""
    follow_ups: tuple[FollowUp, ...]
    reached: Reached | None
    """None once the journals have been pruned."""
    can_decide: bool
    can_undo: bool
    lasting: tuple[str, ...]
    """What an undo leaves as it is."""


def of(tx: Tx, typed: str) -> Review:
    """By the id of a run, of a proposal, or of a runbook that left a branch."""
    held = lookup.required(tx, typed)
    work, is_landed = held.work, held.state is WorkState.LANDED
    runs = _runs(tx, work)
    kinds = ["call", "result", "connection", "note"]
    lines = [line for run in runs for line in journal.read(tx, run.run_id, kinds=kinds)]
    is_on_record = lines or any(journal.read(tx, run.run_id, limit=1) for run in runs)
    followers = origins.continuations_of(tx, work.run_id)
    return Review(
        work=work,
        decision=held.decision,
        changed_at=held.changed_at,
        digest=_digest(tx, held),
        runs=tuple(runs),
        cost=sum((r.usage for r in runs if r.usage), Usage()).cost if work.continues else work.cost,
        follow_ups=tuple(
            FollowUp(run=history.brief(tx, run_id), said=said) for run_id, said in followers
        ),
        reached=_reached(lines) if is_on_record else None,
        can_decide=held.state is WorkState.WAITING or (is_landed and bool(held.waiting_calls)),
        can_undo=bool(
            held.state is not WorkState.UNDONE if work.edits else work.branch and is_landed
        ),
        lasting=tuple(undoing.lasting(held, lines)),
    )


def _digest(tx: Tx, held: Held) -> str | None:
    is_pending = store.is_offered(tx, held)
    return proposals.get(tx, held.proposal_id).digest if held.proposal_id and is_pending else None


def _runs(tx: Tx, work: Work) -> list[Run]:
    return [run for each in (*work.continues, work.run_id) for run in _runs_of(tx, each)]


def _runs_of(tx: Tx, run_id: str) -> list[Run]:
    if not (runbook := origins.left_by_runbook(tx, run_id)):
        return history.ended(tx, 1, run_id=run_id)
    driver = definitions.load(tx, [runbook.work.definition]).get(runbook.work.definition)
    return history.ended(tx, None, automation_id=driver.id)[::-1] if driver else []


def _reached(lines: Sequence[JournalLine]) -> Reached:
    unmade = (Outcome.HELD, Outcome.REFUSED)
    calls = [(call, result and result.outcome) for call, result in journal.calls(lines)]
    connections = [line.entry for line in lines if line.entry.kind == "connection"]
    fetched = (_host_fetched(call) for call, outcome in calls if outcome is Outcome.RETURNED)
    return Reached(
        hosts=tuple(sorted({*(c.host for c in connections if c.allowed), *filter(None, fetched)})),
        refused_hosts=tuple(sorted({c.host for c in connections if not c.allowed})),
        tools=dict(Counter(call.tool for call, outcome in calls if outcome not in unmade)),
        sandbox=journal.notes(lines, "sandbox-"),
    )


def _host_fetched(call: CallEntry) -> str | None:
    if call.tool == "fetch_url" and isinstance(call.arguments, dict):
        with suppress(ValueError):
            return urlsplit(str(call.arguments.get("url"))).hostname
    return None
