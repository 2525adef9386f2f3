"""The calendar: when a schedule's slots fall, and what to do about those that were missed.

Nothing here reads the clock or the ledger. Times go in aware and come out in UTC.
"""

from watchbill.schedule.description import clock_change_warning, describe, warnings_about
from watchbill.schedule.form import Dst, Schedule, WrittenSchedule
from watchbill.schedule.misfire import CatchUp, Misfire, Missed, Slot, catch_up, missed_between
from watchbill.schedule.timetable import Timetable

__all__ = [
    "CatchUp",
    "Dst",
    "Misfire",
    "Missed",
    "Schedule",
    "Slot",
    "Timetable",
    "WrittenSchedule",
    "catch_up",
    "clock_change_warning",
    "describe",
    "missed_between",
    "warnings_about",
]
