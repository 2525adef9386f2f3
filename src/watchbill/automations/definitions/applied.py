"""Reading the list of automations. Reading never moves a schedule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import Definition, Sealed, seal
from watchbill.automations.states import AutomationState
from watchbill.automations.tables import automations
from watchbill.automations.tables import definitions as stored
from watchbill.base.errors import BadInput, suggest
from watchbill.base.prefixes import by_prefix
from watchbill.ledger import Query, Tx
from watchbill.ledger.schema import storable
from watchbill.schedule import Timetable


@dataclass(frozen=True)
class Scope:
    workspace: str
    preset: str


class SchedulePosition(NamedTuple):
    """As much of an `Automation` as a tick needs."""

    id: str
    digest: str
    anchor: datetime
    next_slot: datetime | None
    definition: Definition | None

    def timetable(self) -> Timetable | None:
        schedule = self.definition.schedule if self.definition else None
        return Timetable.shared(schedule, self.id, self.anchor) if schedule else None


class Automation(NamedTuple):
    id: str
    version: int
    state: AutomationState
    digest: str
    workspace: str
    preset: str
    setup: str
    system_owner: str | None
    anchor: datetime
    """Where `every` counts from when the schedule names no anchor of its own."""
    last_slot: datetime | None
    next_slot: datetime | None
    """The oldest slot that is not yet accounted for."""
    due_at: datetime | None
    """That slot plus jitter. None when nothing more is scheduled."""
    changed_at: datetime
    file: str | None
    """What it was last applied from, unless it has been changed in another way since."""
    definition: Definition | None
    """None when the stored definition is damaged."""

    @property
    def scope(self) -> Scope:
        return Scope(self.workspace, self.preset)

    @property
    def has_more(self) -> bool:
        """Whether a slot or an event may still come."""
        return bool(self.next_slot or (self.definition and self.definition.on))

    @property
    def position(self) -> SchedulePosition:
        return SchedulePosition(self.id, self.digest, self.anchor, self.next_slot, self.definition)

    def timetable(self) -> Timetable | None:
        return self.position.timetable()

    def is_defined_as(self, sealed: Sealed) -> bool:
        """Equal objects are not enough, since to Python 1 equals true.

        Nor do other stored bytes prove a change: an earlier release wrote fewer fields.
        """
        if self.definition is None or self.digest == sealed.digest:
            return self.definition is not None
        stored, new = self.definition, sealed.definition
        if stored.work.kind == "workflow":  # Its spec limits each reply, so this has no effect.
            stored = stored.but(
                limits=stored.limits.but(max_output_tokens=new.limits.max_output_tokens)
            )
        return stored == new and seal(stored) == sealed

    def readable_definition(self) -> Definition:
        if self.definition is None:
            message = f"The stored definition of {self.id!r} is damaged."
            raise BadInput("definition-unreadable", message, "Apply its file again.")
        return self.definition


_ALL = sa.select(automations, stored.c.body).outerjoin(
    stored, stored.c.digest == automations.c.digest
)
_BY_ID = Query(_ALL, among=automations.c.id)
_POSITION = _ALL.with_only_columns(*automations.c[SchedulePosition._fields[:-1]], stored.c.body)
_POSITIONS = Query(_POSITION, among=automations.c.id)
_DIGEST = Automation._fields.index("digest")
_IS_PRESENT = automations.c.state != AutomationState.DELETED
_IS_ACTIVE = sa.text("state = 'active'")  # As the partial index spells it.
_NEXT_SETUP = (
    sa.select(automations.c.setup, automations.c.id)
    .where(_IS_ACTIVE, automations.c.setup > sa.bindparam("after"))
    .order_by(automations.c.setup, automations.c.id)
    .limit(1)
)
_PAUSED = sa.select(automations.c.id).where(automations.c.state == AutomationState.PAUSED)
_BY_DUE = _POSITION.where(automations.c.due_at <= sa.bindparam("until")).order_by(
    automations.c.due_at
)
_DUE = Query(_BY_DUE)
_SOME_DUE = Query(_BY_DUE.limit(sa.bindparam("limit")))
_NEXT_DUE = Query(
    sa.select(sa.func.min(automations.c.due_at)).where(automations.c.due_at.is_not(None))
)


def by_id(tx: Tx, ids: Iterable[str]) -> dict[str, Automation]:
    """Those of the named automations that have ever been applied, deleted ones included."""
    return {automation.id: automation for automation in _read(tx.fetch(_BY_ID, keys=ids))}


def find(tx: Tx, typed: str, *, deleted: bool = False) -> Automation:
    """The automation with this id, or the only one whose id starts with it, in any letter case."""
    wanted = storable(typed.strip())
    exact = by_id(tx, [wanted]).get(wanted)
    if exact and (deleted or exact.state is not AutomationState.DELETED):
        return exact
    if exact:
        raise BadInput("not-found", f"{wanted!r} was deleted.", "Apply its file to bring it back.")
    ids: Sequence[str] = tx.execute(sa.select(automations.c.id).where(_IS_PRESENT)).scalars().all()
    remedy = suggest(wanted, ids) if ids else "Add one with `watchbill apply FILE`."
    found = by_prefix(wanted, ids, "automation", remedy)
    return by_id(tx, [found])[found]


def present(
    tx: Tx, *, scope: Scope | None = None, system_owner: str | None = None, limit: int | None = None
) -> list[Automation]:
    """The active and paused automations, by id."""
    query = _ALL.where(_IS_PRESENT).order_by(automations.c.id).limit(limit)
    if scope:
        query = query.filter_by(workspace=scope.workspace, preset=scope.preset)
    if system_owner:
        query = query.filter_by(system_owner=system_owner)
    return _read(tx.rows(query))


def scopes(tx: Tx, *, except_of: str) -> list[Scope]:
    """In order, those with an active or paused automation that is not this system owner's."""
    columns = (automations.c.workspace, automations.c.preset)
    of_others = automations.c.system_owner.is_distinct_from(except_of)
    rows = tx.rows(sa.select(*columns).where(_IS_PRESENT, of_others).distinct().order_by(*columns))
    return [Scope(row.workspace, row.preset) for row in rows]


def of_kind(tx: Tx, kind: str) -> list[Automation]:
    """The active and paused automations with this kind of work. No other definition is parsed."""
    found = _read(tx.rows(_ALL.where(_IS_PRESENT, stored.c.body.contains(f'"kind":"{kind}"'))))
    return [each for each in found if each.definition and each.definition.work.kind == kind]


def workspaces(tx: Tx) -> dict[str, str]:
    """By id, those of the active and paused automations."""
    query = sa.select(automations.c.id, automations.c.workspace).where(_IS_PRESENT)
    return {row.id: row.workspace for row in tx.rows(query)}


def files_in(tx: Tx, folder: Path) -> dict[str, Path]:
    """By id, the file of each active or paused automation that came from directly in a folder."""
    query = sa.select(automations.c.id, automations.c.file).where(
        _IS_PRESENT, automations.c.file.startswith(storable(str(folder)), autoescape=True)
    )
    found = {row.id: Path(row.file) for row in tx.rows(query)}
    return {name: file for name, file in found.items() if file.parent == folder}


def on_budget(tx: Tx, name: str, limit: int) -> list[Definition]:
    """Of the active automations that name this budget. No other definition is parsed."""
    names_it = stored.c.body.contains(f'"budget":"{name}"', autoescape=True)
    found = _read(tx.rows(_ALL.where(_IS_ACTIVE, names_it).limit(limit)))
    return [each.definition for each in found if each.definition]


def paused_among(tx: Tx, ids: Iterable[str]) -> set[str]:
    return {row.id for row in tx.rows_for(_PAUSED, automations.c.id, ids)}


def one_of_each_setup(tx: Tx) -> list[Automation]:
    """For each set-up in use, the first active automation that has it. The rest are not read."""
    ids, setup = [], ""
    while row := tx.row(_NEXT_SETUP, {"after": setup}):
        setup = row.setup
        ids.append(row.id)
    return [found for _, found in sorted(by_id(tx, ids).items())]


def count_alike(tx: Tx, automation: Automation) -> int:
    """How many active automations have its set-up, itself included."""
    alike = sa.select(sa.func.count()).where(_IS_ACTIVE, automations.c.setup == automation.setup)
    return int(tx.value(alike))


def alike(tx: Tx, automation: Automation) -> list[Automation]:
    """The active automations that have its set-up, itself included."""
    return _read(tx.rows(_ALL.where(_IS_ACTIVE, automations.c.setup == automation.setup)))


def due(tx: Tx, moment: datetime, limit: int | None) -> list[SchedulePosition]:
    return _positions(tx.fetch(_DUE if limit is None else _SOME_DUE, until=moment, limit=limit))


def positions(tx: Tx, ids: Iterable[str]) -> list[SchedulePosition]:
    return _positions(tx.fetch(_POSITIONS, keys=ids))


def next_due(tx: Tx) -> datetime | None:
    moment: datetime | None = tx.fetch(_NEXT_DUE)[0][0]
    return moment


def _read(rows: Sequence[Sequence[Any]]) -> list[Automation]:
    return [Automation._make((*row[:-1], definitions.parse(row[_DIGEST], row[-1]))) for row in rows]


def _positions(rows: Sequence[Sequence[Any]]) -> list[SchedulePosition]:
    return [
        SchedulePosition(id_, digest, anchor, next_slot, definitions.parse(digest, body))
        for id_, digest, anchor, next_slot, body in rows
    ]
