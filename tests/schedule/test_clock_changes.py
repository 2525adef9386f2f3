"""Both daylight-saving rules, as facts and against oracles that watch a clock minute by minute."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.schedule.timetables import timetable, utc
from watchbill.schedule import Missed, missed_between

MINUTE = timedelta(minutes=1)
DAY = timedelta(days=1)

BERLIN_SPRING = ("Europe/Berlin", "2027-03-28 00:00+01:00")
BERLIN_AUTUMN = ("Europe/Berlin", "2027-10-31 00:00+02:00")
LORD_HOWE_SPRING = ("Australia/Lord_Howe", "2024-10-06 00:00+10:30")
LORD_HOWE_AUTUMN = ("Australia/Lord_Howe", "2024-04-07 00:00+11:00")
HAVANA_SPRING = ("America/Havana", "2024-03-09 12:00-05:00")
HAVANA_AUTUMN = ("America/Havana", "2024-11-02 12:00-04:00")
APIA_LOSES_A_DAY = ("Pacific/Apia", "2011-12-29 12:00-10:00")
SECOND_0345_IN_HELSINKI = ("Europe/Helsinki", "2017-10-29 03:45+02:00")
SECOND_0215_IN_BERLIN = ("Europe/Berlin", "2027-10-31 02:15+01:00")


@pytest.mark.parametrize(
    ("place", "cron", "dst", "expected"),
    [
        (BERLIN_SPRING, "30 2 * * *", "literal", "29 02:30+0200"),
        (BERLIN_AUTUMN, "30 2 * * *", "literal", "31 02:30+0200, 31 02:30+0100, 01 02:30+0100"),
        (BERLIN_SPRING, "30 2 * * *", "once", "28 03:00+0200, 29 02:30+0200"),
        (BERLIN_AUTUMN, "30 2 * * *", "once", "31 02:30+0200, 01 02:30+0100"),
        (BERLIN_SPRING, "0,30 2,3 * * *", "once", "28 03:00+0200, 28 03:30+0200"),
        (BERLIN_AUTUMN, "0,30 2,3 * * *", "once", "31 02:00+0200, 31 02:30+0200, 31 03:00+0100"),
        (BERLIN_SPRING, "30 */2 * * *", "once", "28 00:30+0100, 28 04:30+0200"),
        (BERLIN_AUTUMN, "30 */2 * * *", "once", "31 00:30+0200, 31 02:30+0200, 31 02:30+0100"),
        (LORD_HOWE_SPRING, "15 2 * * *", "literal", "07 02:15+1100"),
        (LORD_HOWE_AUTUMN, "45 1 * * *", "literal", "07 01:45+1100, 07 01:45+1030"),
        (LORD_HOWE_SPRING, "15 2 * * *", "once", "06 02:30+1100"),
        (LORD_HOWE_AUTUMN, "45 1 * * *", "once", "07 01:45+1100, 08 01:45+1030"),
        (HAVANA_SPRING, "@daily", "literal", "11 00:00-0400"),
        (HAVANA_AUTUMN, "@daily", "literal", "03 00:00-0400, 03 00:00-0500"),
        (HAVANA_SPRING, "@daily", "once", "10 01:00-0400"),
        (HAVANA_AUTUMN, "@daily", "once", "03 00:00-0400, 04 00:00-0500"),
        (APIA_LOSES_A_DAY, "0 8 * * *", "literal", "31 08:00+1400"),
        (APIA_LOSES_A_DAY, "0 8 * * *", "once", "31 00:00+1400, 31 08:00+1400"),
        (SECOND_0345_IN_HELSINKI, "30 * * * *", "literal", "29 04:30+0200"),
        (SECOND_0345_IN_HELSINKI, "30 * * * *", "once", "29 04:30+0200"),
        (SECOND_0215_IN_BERLIN, "30 2 * * *", "literal", "31 02:30+0100"),
        (SECOND_0215_IN_BERLIN, "30 2 * * *", "once", "01 02:30+0100"),
    ],
)
def test_around_a_clock_change(place, cron, dst, expected):
    zone, start = place
    table = timetable(cron=cron, timezone=zone, dst=dst)
    slots = table.upcoming(utc(start), expected.count(",") + 1)
    assert ", ".join(f"{slot.astimezone(ZoneInfo(zone)):%d %H:%M%z}" for slot in slots) == expected


ZONE_YEARS = [
    ("Africa/Cairo", 2010),
    ("Africa/Casablanca", 2024),
    ("America/Havana", 2024),
    ("America/New_York", 2050),
    ("America/Nuuk", 2024),
    ("America/Santiago", 2024),
    ("America/Sao_Paulo", 2017),
    ("America/St_Johns", 2006),
    ("Antarctica/Casey", 2020),
    ("Antarctica/Troll", 2024),
    ("Asia/Kathmandu", 1985),
    ("Asia/Pyongyang", 2015),
    ("Asia/Tehran", 2021),
    ("Australia/Lord_Howe", 2024),
    ("Europe/Berlin", 2027),
    ("Europe/Dublin", 2024),
    ("Pacific/Apia", 2011),
    ("Pacific/Chatham", 2024),
]


@cache
def days_of_change(zone, year):
    days = [utc(f"{year}-01-01") + n * DAY for n in range(367)]
    offset = {day: day.astimezone(ZoneInfo(zone)).utcoffset() for day in days}
    return [day for day, following in pairwise(days) if offset[day] != offset[following]]


@cache
def watch_clock(zone, day):
    """Each minute from eight hours before a UTC day to eight after, with what the clock read."""
    moments = [day + n * MINUTE for n in range(-8 * 60, 32 * 60)]
    return [(moment, moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for moment in moments]


@dataclass
class Job:
    """The text of three cron fields beside the values that each allows, and the active hours."""

    minute: tuple
    hour: tuple
    weekday: tuple
    active: tuple | None = None

    def timetable(self, zone, dst):
        cron = f"{self.minute[0]} {self.hour[0]} * * {self.weekday[0]}"
        active_hours = self.active and f"{self.active[0]}-{self.active[1]:02}"
        return timetable(cron=cron, timezone=zone, dst=dst, active_hours=active_hours)

    def matches(self, wall):
        in_day = wall.minute in self.minute[1] and wall.hour in self.hour[1]
        return in_day and wall.isoweekday() % 7 in self.weekday[1]


def is_active(active, wall):
    if active is None:
        return True
    opens, closes = active
    return opens <= wall.hour < closes if opens < closes else not closes <= wall.hour < opens


def literal_oracle(job, clock):
    return [moment for moment, wall in clock if job.matches(wall) and is_active(job.active, wall)]


def debian_oracle(job, clock):
    """Debian's loop: jobs with a star follow the clock, and the others a time that only rises."""
    if job.minute[0].startswith("*") or job.hour[0].startswith("*"):
        return literal_oracle(job, clock)
    slots = []
    virtual = clock[0][1] - MINUTE
    for moment, wall in clock:
        is_due = False
        while virtual < wall:
            virtual += MINUTE
            is_due = is_due or job.matches(virtual)
        if is_due and is_active(job.active, wall):
            slots.append(moment)
    return slots


ORACLES = {"literal": literal_oracle, "once": debian_oracle}


def listed(values):
    return ",".join(map(str, sorted(values))), set(values)


def stepped(size, step):
    return f"*/{step}", set(range(0, size, step))


def field(size, likely):
    values = st.sampled_from(likely) | st.integers(0, size - 1)
    lists = st.sets(values, min_size=1, max_size=5).map(listed)
    steps = st.integers(1, 7).map(lambda step: stepped(size, step))
    return st.one_of(lists, st.just(listed(likely)), steps)


HOUR_PAIRS = st.lists(st.integers(0, 23), min_size=2, max_size=2, unique=True).map(tuple)


@st.composite
def jobs(draw):
    job = Job(
        minute=draw(field(60, [0, 1, 15, 30, 45, 59])),
        hour=draw(field(24, [23, 0, 1, 2, 3, 4])),
        weekday=draw(field(7, range(7))),
        active=draw(st.none() | HOUR_PAIRS),
    )
    if not any(is_active(job.active, utc(f"2027-01-01 {hour:02}:00")) for hour in job.hour[1]):
        job.active = None
    return job


@st.composite
def clocks(draw):
    zone, year = draw(st.sampled_from(ZONE_YEARS))
    return zone, draw(st.sampled_from(days_of_change(zone, year)))


def assert_agrees(table, clock, expected):
    """The same slots and count, and the right next slot from all round the clock change."""
    first, last = clock[0][0], clock[-1][0]
    assert table.upcoming(first - timedelta(microseconds=1), len(expected)) == expected
    summary = Missed(expected[0], expected[-1], len(expected)) if expected else None
    assert missed_between(table, first, last) == summary

    change = next(now for (_, was), (now, wall) in pairwise(clock) if wall - was != MINUTE)
    for minutes in (-61, -30, -1, -0.5, 0, 0.5, 14, 29, 59, 60, 119):
        moment = change + minutes * MINUTE
        slot = table.next_after(moment)
        later = next((each for each in expected if each > moment), None)
        assert slot == later if later else slot is None or slot > last


@pytest.mark.parametrize("dst", ORACLES)
@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(job=jobs(), place=clocks())
def test_any_cron_agrees_with_the_oracle(dst, job, place):
    clock = watch_clock(*place)
    assert_agrees(job.timetable(place[0], dst), clock, ORACLES[dst](job, clock))


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(minutes=st.integers(5, 200), active=HOUR_PAIRS, place=clocks())
def test_active_hours_of_an_interval_follow_the_clock(minutes, active, place):
    clock = watch_clock(*place)
    table = timetable(
        every=f"{minutes}m",
        anchor=clock[0][0],
        timezone=place[0],
        active_hours=f"{active[0]}-{active[1]:02}",
    )
    expected = [moment for moment, wall in clock[::minutes] if is_active(active, wall)]
    assert_agrees(table, clock, expected)


def assert_every_change_agrees(zone, year):
    # The second job has no slot on the hour, where the one after a gap would hide behind it.
    for minutes in ([0, 30], [10, 50]):
        job = Job(listed(minutes), listed(range(24)), stepped(7, 1))
        for day in days_of_change(zone, year):
            clock = watch_clock(zone, day)
            for dst, oracle in ORACLES.items():
                assert_agrees(job.timetable(zone, dst), clock, oracle(job, clock))


@pytest.mark.parametrize(("zone", "year"), ZONE_YEARS)
def test_each_odd_clock_change_agrees_with_the_oracles(zone, year):
    assert days_of_change(zone, year)
    assert_every_change_agrees(zone, year)


@pytest.mark.slow
def test_every_zone_agrees_with_the_oracles():
    for zone in sorted(available_timezones() - {"localtime"}):
        assert_every_change_agrees(zone, 2026)
        watch_clock.cache_clear()
