"""Whether schedules come due more often than their budget has runs."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.daily_cost import slots_in_a_day
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.funding import Funding, funding_for
from watchbill.base.durations import parse_duration
from watchbill.base.failures import Failed
from watchbill.config import Config
from watchbill.config.policy import MONTH
from watchbill.ledger import Tx
from watchbill.schedule import Timetable

_WINDOWS_LOOKED_AT = 32
_MOST_SHARING = 200
_INSTANT = timedelta(microseconds=1)
_DAY = timedelta(days=1)


def warnings(tx: Tx, config: Config, batch: Sequence[Definition]) -> dict[str, str]:
    """By id, for each whose budget is too small for it and the active ones that share it."""
    accounts: dict[str, tuple[Funding, dict[str, Definition]]] = {}
    names = {each.budget for each in batch if isinstance(each.budget, str)}
    others = [each for name in names for each in applied.on_budget(tx, name, _MOST_SHARING)]
    ids = {each.id for each in batch}
    for definition in (*batch, *(each for each in others if each.id not in ids)):
        if definition.schedule and (funding := _funding(definition, config)):
            accounts.setdefault(funding.account, (funding, {}))[1][definition.id] = definition
    found: dict[str, str] = {}
    for funding, sharing in accounts.values():
        if due := _most_due(list(sharing.values())[:_MOST_SHARING], funding, tx.now):
            found |= dict.fromkeys(ids & sharing.keys(), _warning(due, len(sharing) - 1, funding))
    return found


def _funding(definition: Definition, config: Config) -> Funding | None:
    try:
        return funding_for(definition, config)
    except Failed:
        return None


def _most_due(sharing: Sequence[Definition], funding: Funding, now: datetime) -> int:
    """In any of the budget's coming periods, if that is more than it allows. Otherwise 0."""
    allowed = funding.budget.runs
    days = 31 if funding.budget.per == MONTH else -(-parse_duration(funding.budget.per) // _DAY)
    if sum(map(slots_in_a_day, sharing)) * days <= allowed:
        return 0
    timetables = [Timetable(each.schedule, each.id, now) for each in sharing if each.schedule]
    most, moment = 0, now
    for _ in range(_WINDOWS_LOOKED_AT):
        slots = [slot for each in timetables if (slot := each.next_after(moment))]
        if not slots:
            break
        window = funding.window(min(slots))
        moment = window.end - _INSTANT
        # A day on which the clocks go back has an hour more, which alone is no cause to warn.
        last = min(window.end, window.start + days * _DAY) - _INSTANT
        most = max(most, sum(len(each.between(window.start, last)) for each in timetables))
    return most if most > allowed else 0


def _warning(due: int, others: int, funding: Funding) -> str:
    budget = funding.budget
    who = f"With {others} more on the same budget, it" if others else "It"
    return (
        f"This schedule will outrun its budget. {who} is due up to {due:,} times per {budget.per},"
        f" and the budget allows {budget.runs:,} of them. Run it less often, or raise runs."
    )
