"""Incidents: telling the owner once that an automation is broken, and once that it is well again.

An automation has one incident at a time, and each generation of it is one message in the inbox. It
reads `recovering` only when there is a reason to hope (a probe, or an edited definition), so the
same failure at every slot causes no notices. A notice names the automation, a cause and a remedy,
and never a prompt, an output or a path.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import starmap

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import (
    INCIDENT,
    AutomationState,
    IncidentState,
    RunStatus,
    Skip,
    Trigger,
    explain_skip,
)
from watchbill.automations.tables import incidents, occurrences
from watchbill.automations.write_context import WriteContext
from watchbill.base.failures import Phase
from watchbill.base.phrases import words
from watchbill.config.policy import SubjectKind
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.routes import Route, notice_route
from watchbill.ledger import Query, Tx
from watchbill.policy.rules import Subject

REMIND_EVERY = timedelta(days=1)
_QUEUE = "queue:"
_REMINDERS_PER_TICK = 100

_UNRESOLVED = incidents.select().where(
    sa.or_(incidents.c.state == IncidentState.OPEN, incidents.c.state == IncidentState.RECOVERING)
)
_UNRESOLVED_OF = Query(_UNRESOLVED, among=incidents.c.automation_id)
_OVERDUE = (
    incidents.select()
    .where(incidents.c.state == IncidentState.OPEN, incidents.c.remind_at <= sa.bindparam("now"))
    .limit(_REMINDERS_PER_TICK)
)


@dataclass(frozen=True)
class Incident:
    automation_id: str
    state: IncidentState
    generation: int
    revision: int
    digest: str
    route: Route
    code: str
    remedy: str
    codes_told: str
    """The codes of this generation that the owner has heard of, with spaces between."""
    failures: int
    missed_slots: int
    since: datetime
    remind_at: datetime


@dataclass(frozen=True)
class _Trouble:
    automation_id: str
    digest: str
    route: Route
    code: str
    remedy: str
    at: datetime
    failed_runs: int = 0


def unresolved(tx: Tx, automation_ids: Iterable[str] | None = None) -> dict[str, Incident]:
    everyone = automation_ids is None
    rows = tx.rows(_UNRESOLVED) if everyone else tx.fetch(_UNRESOLVED_OF, keys=automation_ids)
    return {incident.automation_id: incident for incident in starmap(Incident, rows)}


def of_queue(queue: str) -> str:
    """What a queue's incident has in place of an automation's id, which never holds a colon."""
    return _QUEUE + queue


def queue_of(automation_id: str) -> str | None:
    return automation_id.removeprefix(_QUEUE) if automation_id.startswith(_QUEUE) else None


def latest_topic(tx: Tx, automation_id: str) -> str:
    """What the notices of this automation's latest incident are `about`."""
    query = sa.select(incidents.c.generation).filter_by(automation_id=automation_id)
    return _topic(automation_id, tx.value(query) or 0)


def record(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    """Open or resolve incidents by how these production runs ended."""
    standing = unresolved(ctx.tx, (claim.definition.id for claim, _ in ended))
    for claim, receipt in ended:
        incident = standing.get(claim.definition.id)
        if (incident is None and receipt.failure is None) or not _counts(ctx, claim, receipt):
            continue
        if receipt.failure is None:
            resolve(ctx, claim.definition.id)
        elif receipt.status is RunStatus.CANCELLED:
            note_probe_lapsed(ctx, claim.definition.id)
        else:
            definition, failure = claim.definition, receipt.failure
            where = (definition.id, claim.digest, definition.notice_route)
            _report(ctx, _Trouble(*where, failure.code, failure.remedy, claim.task.scheduled_at, 1))


def report_unavailable(ctx: WriteContext, definition: Definition, digest: str, stage: str) -> None:
    _, remedy = explain_skip(Skip.UNAVAILABLE, definition.id)
    report(ctx, definition, digest, f"{Skip.UNAVAILABLE}-at-{stage}", remedy)


def report(ctx: WriteContext, definition: Definition, digest: str, code: str, remedy: str) -> None:
    """Open an incident for something that keeps an applied automation from running at all."""
    _report(ctx, _Trouble(definition.id, digest, definition.notice_route, code, remedy, ctx.tx.now))


def report_old_circuit(ctx: WriteContext, claim: Claim, code: str, remedy: str) -> None:
    """Going back to an old definition can meet a circuit whose incident was resolved since."""
    definition = claim.definition
    if not unresolved(ctx.tx, [definition.id]):
        where = (definition.id, claim.digest, definition.notice_route)
        _report(ctx, _Trouble(*where, code, remedy, claim.task.scheduled_at))


def report_queue(ctx: WriteContext, first: Claim, code: str, remedy: str) -> None:
    """The notice goes where those of the first automation to be held up go."""
    where = (of_queue(str(first.definition.queue)), first.digest, first.definition.notice_route)
    _report(ctx, _Trouble(*where, code, remedy, ctx.tx.now))


def report_unreadable(ctx: WriteContext, automation: Automation) -> None:
    route = notice_route(ctx.tx, ctx.config, automation.workspace, automation.preset)
    _, remedy = explain_skip(Skip.UNREADABLE, automation.id)
    trouble = _Trouble(automation.id, automation.digest, route, Skip.UNREADABLE, remedy, ctx.tx.now)
    _report(ctx, trouble)


def report_undefined(ctx: WriteContext, automation_id: str, code: str, remedy: str) -> None:
    """For one of Watchbill's own automations, when no definition can be made for it."""
    route = notice_route(ctx.tx, ctx.config, "/", "default")
    _report(ctx, _Trouble(automation_id, "", route, code, remedy, ctx.tx.now))


def note_fresh_attempts(ctx: WriteContext, started: Sequence[Claim]) -> None:
    """An edited definition is on its first try."""
    scheduled = {
        claim.definition.id: claim for claim in started if claim.task.trigger is Trigger.SCHEDULE
    }
    for automation_id, incident in unresolved(ctx.tx, scheduled).items():
        if incident.digest != scheduled[automation_id].digest:
            note_probe(ctx, scheduled[automation_id])


def note_probe(ctx: WriteContext, claim: Claim, only_after: str | None = None) -> None:
    """`only_after` names the failure that seems fixed. After any other, this is no news."""
    incident = unresolved(ctx.tx, [claim.definition.id]).get(claim.definition.id)
    if incident and incident.state is IncidentState.OPEN and only_after in (None, incident.code):
        hopeful = replace(incident, digest=claim.digest, route=claim.definition.notice_route)
        _tell(ctx, replace(hopeful, state=IncidentState.RECOVERING))


def note_probe_lapsed(ctx: WriteContext, automation_id: str) -> None:
    incident = unresolved(ctx.tx, [automation_id]).get(automation_id)
    if incident and incident.state is IncidentState.RECOVERING:
        _tell(ctx, replace(incident, state=IncidentState.OPEN))


def resolve(ctx: WriteContext, automation_id: str) -> None:
    if incident := unresolved(ctx.tx, [automation_id]).get(automation_id):
        skipped = sa.select(sa.func.sum(occurrences.c.slots)).where(
            occurrences.c.automation_id == automation_id,
            occurrences.c.skip_reason.is_not(None),
            occurrences.c.trigger == Trigger.SCHEDULE,
            occurrences.c.noticed_at >= incident.since,
        )
        missed = int(ctx.tx.value(skipped) or 0)
        _tell(ctx, replace(incident, state=IncidentState.RESOLVED, missed_slots=missed))


def remind(ctx: WriteContext) -> None:
    """Repeat, once a day, the notice of each open incident whose automation is meant to run."""
    tx = ctx.tx
    due = [Incident(*row) for row in tx.rows(_OVERDUE, {"now": tx.now})]
    automations = applied.by_id(tx, (incident.automation_id for incident in due))
    for incident in due:
        automation = automations.get(incident.automation_id)  # A queue's incident has none.
        if not automation or (automation.state is AutomationState.ACTIVE and automation.has_more):
            _tell(ctx, incident, reminder=True)
        else:
            _save(tx, replace(incident, remind_at=tx.now + REMIND_EVERY))


def _counts(ctx: WriteContext, claim: Claim, receipt: Receipt) -> bool:
    """Nothing counts once it is deleted. A manual run must be admitted, and be what is applied."""
    is_manual = claim.task.trigger is Trigger.MANUAL
    if is_manual and receipt.failure and receipt.failure.phase is Phase.ADMISSION:
        note_probe_lapsed(ctx, claim.definition.id)
        return False
    present = applied.by_id(ctx.tx, [claim.definition.id]).get(claim.definition.id)
    if present is None or present.state is AutomationState.DELETED:
        return False
    return present.digest == claim.digest or not is_manual


def _report(ctx: WriteContext, trouble: _Trouble) -> None:
    tx = ctx.tx
    row = tx.row(incidents.select().filter_by(automation_id=trouble.automation_id))
    before = Incident(*row) if row else None
    ongoing = before if before and before.state is not IncidentState.RESOLVED else None
    told = ongoing.codes_told.split() if ongoing else []
    incident = Incident(
        automation_id=trouble.automation_id,
        state=IncidentState.OPEN,
        generation=ongoing.generation if ongoing else (before.generation + 1 if before else 1),
        revision=before.revision if before else 0,
        digest=trouble.digest,
        route=trouble.route,
        code=trouble.code,
        remedy=trouble.remedy,
        codes_told=" ".join(sorted({*told, trouble.code})),
        failures=trouble.failed_runs + (ongoing.failures if ongoing else 0),
        missed_slots=0,
        since=ongoing.since if ongoing else min(trouble.at, tx.now),
        remind_at=ongoing.remind_at if ongoing else tx.now,
    )
    if before is None:
        tx.insert(incidents, [vars(incident)])
    if ongoing and ongoing.state is IncidentState.OPEN and trouble.code in told:
        _save(tx, incident)
    else:
        _tell(ctx, incident)


def _tell(ctx: WriteContext, incident: Incident, *, reminder: bool = False) -> None:
    """Store the next revision, and post its notice."""
    revised = replace(incident, revision=incident.revision + 1, remind_at=ctx.tx.now + REMIND_EVERY)
    _save(ctx.tx, revised)
    name, still = incident.automation_id, "still " if reminder else ""
    notice = Message(
        kind=MessageKind.INCIDENT,
        about=_topic(name, incident.generation),
        revision=revised.revision,
        sender=Subject(SubjectKind.AUTOMATION, name, incident.route.workspace),
        route=incident.route,
        title=f"{name}: incident {still}{incident.state} ({words(incident.code)})",
        text=_notice(incident),
    )
    outbox.post(ctx.tx, ctx.config, [notice])


def _topic(automation_id: str, generation: int) -> str:
    return f"{automation_id}#{generation}"


def _notice(incident: Incident) -> str:
    name, cause = incident.automation_id, words(incident.code)
    if queue := queue_of(name):
        if incident.state is IncidentState.RESOLVED:
            return f"The queue {queue} no longer holds up any work."
        return f"Work is waiting for the queue {queue}: {cause}.\n{incident.remedy}"
    if incident.state is IncidentState.OPEN:
        return f"{name} is failing: {cause}.\n{incident.remedy}\nMore: watchbill why {name}"
    if incident.state is IncidentState.RECOVERING:
        return f"{name} is recovering: it is being tried again after {cause}."
    return (
        f"The incident of {name} ({cause}) is resolved."
        f" Failed runs: {incident.failures}. Slots missed: {incident.missed_slots}."
    )


def _save(tx: Tx, incident: Incident) -> None:
    values = {name: value for name, value in vars(incident).items() if name != "state"}
    move = INCIDENT.move(incidents, incident.state).filter_by(automation_id=incident.automation_id)
    tx.exactly(move, [values])
