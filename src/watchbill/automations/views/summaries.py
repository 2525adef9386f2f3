"""An automation as the owner is shown it."""

from datetime import datetime

from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.description import occasions
from watchbill.automations.states import AutomationState
from watchbill.base.records import Record


class Summary(Record):
    id: str
    name: str | None
    state: AutomationState
    version: int
    digest: str
    kind: str | None
    schedule: str | None
    """In words, with the events that start it."""
    timezone: str | None
    next_times: tuple[datetime, ...]
    system_owner: str | None
    file: str | None
    """The file that it was applied from."""
    definition: Definition | None
    """None when the stored definition is damaged."""


def summarise(automation: Automation, times: int = 3) -> Summary:
    definition, timetable = automation.definition, automation.timetable()
    schedule = definition.schedule if definition else None
    upcoming: list[datetime] = []
    if timetable and automation.next_slot:
        slots = [automation.next_slot, *timetable.upcoming(automation.next_slot, times - 1)]
        upcoming = [slot + timetable.delay for slot in slots]
    return Summary(
        id=automation.id,
        name=definition.name if definition else None,
        state=automation.state,
        version=automation.version,
        digest=automation.digest,
        kind=definition.work.kind if definition else None,
        schedule=("; ".join(occasions(definition)) if definition else "") or None,
        timezone=schedule.timezone if schedule else None,
        next_times=tuple(upcoming),
        system_owner=automation.system_owner,
        file=automation.file,
        definition=definition,
    )
