"""Which automation listens for what, how its last look went, and what it has already seen.

The rows follow the applied definitions, so that no service has to read all of those. What was seen
changes only in the transaction that queues the events for it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.incidents import incidents
from watchbill.automations.states import AutomationState, SourceKind
from watchbill.automations.tables import automations, event_sources, seen_items
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import derive_id
from watchbill.ledger import Query, Tx
from watchbill.policy import halt

FAILURES_BEFORE_INCIDENT = 3
"""A laptop that has just woken has no network for a moment."""

_OF_AUTOMATIONS = Query(event_sources.select(), among=event_sources.c.automation_id)
_OF_KIND = (
    sa.select(event_sources.c.automation_id)
    .join(automations, automations.c.id == event_sources.c.automation_id)
    .where(event_sources.c.kind == sa.bindparam("kind"))
)
_ACTIVE_OF_KIND = Query(_OF_KIND.where(automations.c.state == AutomationState.ACTIVE))
_FOLLOWERS = Query(
    _OF_KIND.add_columns(event_sources.c.subject).where(
        automations.c.state != AutomationState.DELETED
    ),
    among=event_sources.c.subject,
)
_THIS_ITEM = sa.and_(
    *(seen_items.c[name] == sa.bindparam(f"this_{name}") for name in ("automation_id", "kind")),
    seen_items.c.key == sa.bindparam("this"),
)


@dataclass(frozen=True)
class Source:
    automation_id: str
    kind: SourceKind
    subject: str
    """For `after`, the other automation. For `poll`, what tells one command from another."""
    noted_at: datetime | None
    """When it took note of what already existed. Only what comes later is an event."""
    checked_at: datetime | None
    failures: int
    problem: str | None


def follow(ctx: WriteContext, definitions: Sequence[Definition]) -> None:
    """Keep the sources that these still have, with their state, and add their new ones."""
    tx = ctx.tx
    stored = of_automations(tx, (each.id for each in definitions))
    had = {(each.automation_id, each.kind, each.subject) for each in stored}
    wanted = {(each.id, *source) for each in definitions for source in _sources_of(each)}
    for name, kind, subject in had - wanted:
        tx.execute(event_sources.delete().filter_by(automation_id=name, kind=kind, subject=subject))
        tx.execute(seen_items.delete().filter_by(automation_id=name, kind=kind))
        _resolve_incident(ctx, name, kind)
    columns = ("automation_id", "kind", "subject")
    rows = [dict(zip(columns, source, strict=True)) for source in wanted - had]
    tx.insert(event_sources, rows, failures=0)


def forget(tx: Tx, automation_id: str) -> None:
    for table in (event_sources, seen_items):
        tx.execute(table.delete().filter_by(automation_id=automation_id))


def start_afresh(tx: Tx) -> None:
    """For a restored backup: what is new to it may have had its run already."""
    tx.execute(event_sources.update().values(noted_at=None))


def any_active(tx: Tx) -> bool:
    return any(tx.fetch(_ACTIVE_OF_KIND, kind=kind) for kind in SourceKind)


def of_automations(tx: Tx, ids: Iterable[str]) -> list[Source]:
    return [Source(*row) for row in tx.fetch(_OF_AUTOMATIONS, keys=ids)]


def listening(tx: Tx, kind: SourceKind) -> list[Definition]:
    """The active automations with such a source. During a halt, none."""
    ids = [name for (name,) in tx.fetch(_ACTIVE_OF_KIND, kind=kind)]
    if not ids or halt.current(tx):
        return []
    return [each.definition for each in applied.positions(tx, ids) if each.definition]


def followers(tx: Tx, ids: Iterable[str]) -> Sequence[tuple[str, str]]:
    """Each automation, paused or not, that runs after one of these, with that one's id."""
    return tx.fetch(_FOLLOWERS, kind=SourceKind.AFTER, keys=ids)


def orphans(tx: Tx, limit: int) -> list[tuple[str, str]]:
    """Each active automation that runs after a deleted one, with that one's id."""
    leaders = automations.alias("leaders")
    query = (
        _OF_KIND.add_columns(event_sources.c.subject)
        .join(leaders, leaders.c.id == event_sources.c.subject)
        .where(automations.c.state == AutomationState.ACTIVE)
        .where(leaders.c.state == AutomationState.DELETED)
    )
    rows = tx.rows(query.limit(limit), {"kind": SourceKind.AFTER})
    return [(row.automation_id, row.subject) for row in rows]


def still_listening(
    tx: Tx, definition: Definition, kind: SourceKind
) -> tuple[Automation, Source] | None:
    """None if it was edited, stopped or halted while its source was being looked at."""
    automation = applied.by_id(tx, [definition.id])[definition.id]
    is_active = automation.state is AutomationState.ACTIVE and not halt.current(tx)
    if not is_active or automation.definition != definition:
        return None
    return automation, next(s for s in of_automations(tx, [definition.id]) if s.kind is kind)


def seen(
    tx: Tx, automation_id: str, kind: SourceKind, keys: Iterable[str] | None
) -> dict[str, str]:
    """By key, the mark that each had when it was last seen. With no keys, all of them."""
    query = sa.select(seen_items.c.key, seen_items.c.mark)
    query = query.filter_by(automation_id=automation_id, kind=kind)
    rows = tx.rows(query) if keys is None else tx.rows_for(query, seen_items.c.key, keys)
    return {row.key: row.mark for row in rows}


def see(tx: Tx, automation_id: str, kind: SourceKind, marks: Mapping[str, str]) -> None:
    unsee(tx, automation_id, kind, marks)
    rows = [{"key": key, "mark": mark} for key, mark in marks.items()]
    tx.insert(seen_items, rows, automation_id=automation_id, kind=kind)


def unsee(tx: Tx, automation_id: str, kind: SourceKind, keys: Iterable[str]) -> None:
    whose = {"this_automation_id": automation_id, "this_kind": kind}
    tx.each(seen_items.delete().where(_THIS_ITEM), [whose | {"this": key} for key in keys])


def record_success(ctx: WriteContext, source: Source) -> None:
    _update(ctx.tx, source, noted_at=source.noted_at or ctx.tx.now, failures=0, problem=None)
    _resolve_incident(ctx, source.automation_id, source.kind)


def _resolve_incident(ctx: WriteContext, name: str, kind: SourceKind) -> None:
    if _incident_code(ctx.tx, name) == failure_code(kind):
        incidents.resolve(ctx, name)


def _incident_code(tx: Tx, name: str) -> str | None:
    incident = incidents.unresolved(tx, [name]).get(name)
    return incident.code if incident else None


def record_failure(engine: Engine, definition: Definition, kind: SourceKind, problem: str) -> None:
    with engine.write() as ctx:
        if not (found := still_listening(ctx.tx, definition, kind)):
            return
        automation, source = found
        _update(ctx.tx, source, failures=source.failures + 1, problem=problem)
        is_lasting = source.noted_at is None or source.failures + 1 >= FAILURES_BEFORE_INCIDENT
        # Another failure keeps the incident, or this source's next success would resolve it.
        if is_lasting and _incident_code(ctx.tx, definition.id) in (None, failure_code(kind)):
            remedy = f"Fix {kind} under [on]. Until then, it starts nothing."
            incidents.report(ctx, definition, automation.digest, failure_code(kind), remedy)


def failure_code(kind: SourceKind) -> str:
    return f"{kind}-failed"


def _update(tx: Tx, source: Source, **values: object) -> None:
    this = event_sources.update().filter_by(automation_id=source.automation_id, kind=source.kind)
    tx.execute(this.values(checked_at=tx.now, **values))


def _sources_of(definition: Definition) -> Iterator[tuple[SourceKind, str]]:
    if on := definition.on:
        if on.webhook:
            yield SourceKind.WEBHOOK, ""
        if on.poll:
            yield SourceKind.POLL, derive_id(definition.workspace, on.poll)
        if on.files:
            yield SourceKind.FILES, ""
        yield from ((SourceKind.AFTER, other) for other in on.after)
