"""Deciding which due slots run and which are missed.

Whatever the policy, the slots fall into three consecutive groups: the oldest are missed, the next
run, and the rest are left for later. So one `Missed` and one `next_slot` account for them all.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from watchbill.base.records import Choice
from watchbill.schedule.instants import MICROSECOND
from watchbill.schedule.timetable import Timetable


class Misfire(Choice):
    """What becomes of slots that are found more than the grace period after they were due."""

    SKIP = "skip"
    LATEST = "latest"
    BOUNDED_REPLAY = "bounded-replay"


class Slot(NamedTuple):
    at: datetime
    late: bool


@dataclass(frozen=True)
class Missed:
    """Consecutive slots that will not run."""

    first: datetime
    last: datetime
    count: int


class CatchUp(NamedTuple):
    slots: tuple[Slot, ...]
    """The slots to run, oldest first."""
    missed: Missed | None
    next_slot: datetime | None
    """The oldest slot still unaccounted for. It is already due if the room ran out."""


def catch_up(
    timetable: Timetable,
    first: datetime,
    now: datetime,
    *,
    policy: Misfire,
    grace: timedelta,
    replay_limit: int,
    room: int,
) -> CatchUp:
    """Account for the slots that are due, from `first` on, running at most `room` of them."""
    due_until = now - timetable.delay
    late_until = due_until - grace - MICROSECOND

    missed = None
    if first <= late_until:
        if policy is Misfire.BOUNDED_REPLAY:
            replayed = replay_limit
        elif policy is Misfire.LATEST and not timetable.between(
            late_until + MICROSECOND, due_until
        ):
            replayed = 1
        else:
            replayed = 0
        missed = _all_but_newest(replayed, timetable, first, late_until)

    slots: list[Slot] = []
    next_slot = timetable.next_after(missed.last) if missed else first
    while next_slot is not None and next_slot <= due_until and len(slots) < room:
        slots.append(Slot(next_slot, late=next_slot <= late_until))
        next_slot = timetable.next_after(next_slot)
    return CatchUp(tuple(slots), missed, next_slot)


def missed_between(timetable: Timetable, first: datetime, until: datetime) -> Missed | None:
    """All the slots from `first` to `until`, both included."""
    slots = timetable.between(first, until)
    return Missed(slots[0], slots[len(slots) - 1], len(slots)) if slots else None


def _all_but_newest(
    spared: int, timetable: Timetable, first: datetime, until: datetime
) -> Missed | None:
    # `first` was promised, so it counts even if the zone's rules have since moved the slots.
    others = timetable.between(first + MICROSECOND, until)
    count = 1 + len(others) - spared
    if count < 1:
        return None
    return Missed(first, first if count == 1 else others[count - 2], count)
