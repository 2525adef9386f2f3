from datetime import UTC, datetime, timedelta
from itertools import product

import pytest

from tests.schedule.timetables import timetable, utc
from watchbill.schedule import Schedule, Timetable


# 1 January 2027 is a Friday.
@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("* * * * *", ["2027-01-01 00:01", "2027-01-01 00:02"]),
        ("*/25 * * * *", ["2027-01-01 00:25", "2027-01-01 00:50", "2027-01-01 01:00"]),
        ("10-20/10,45 3 * * *", ["2027-01-01 03:10", "2027-01-01 03:20", "2027-01-01 03:45"]),
        ("0 8 * * mon-fri", ["2027-01-01 08:00", "2027-01-04 08:00"]),
        ("0 0 1 mar,Dec *", ["2027-03-01", "2027-12-01"]),
        ("0 0 * * 0", ["2027-01-03", "2027-01-10"]),
        ("0 0 * * 7", ["2027-01-03", "2027-01-10"]),
        ("0 0 * * sun", ["2027-01-03", "2027-01-10"]),
        ("0 0 * * 6-7", ["2027-01-02", "2027-01-03", "2027-01-09"]),
        ("0 0 * * sat-sun", ["2027-01-02", "2027-01-03", "2027-01-09"]),
        ("0 0 31 * *", ["2027-01-31", "2027-03-31"]),
        ("0 0 29 2 *", ["2028-02-29", "2032-02-29"]),
        ("0 0 L * *", ["2027-01-31", "2027-02-28"]),
        ("0 0 LW * *", ["2027-01-29", "2027-02-26"]),
        ("0 0 * * 5L", ["2027-01-29", "2027-02-26"]),
        ("0 0 * * mon#2", ["2027-01-11", "2027-02-08"]),
        ("@hourly", ["2027-01-01 01:00", "2027-01-01 02:00"]),
        ("@daily", ["2027-01-02", "2027-01-03"]),
        ("@midnight", ["2027-01-02", "2027-01-03"]),
        ("@weekly", ["2027-01-03", "2027-01-10"]),
        ("@monthly", ["2027-02-01", "2027-03-01"]),
        ("@yearly", ["2028-01-01", "2029-01-01"]),
        ("@annually", ["2028-01-01", "2029-01-01"]),
        # Vixie's rule: either day field may match, unless one of them begins with a star.
        ("0 0 13 * fri", ["2027-01-08", "2027-01-13", "2027-01-15"]),
        ("0 0 1-31/2 * fri", ["2027-01-03", "2027-01-05", "2027-01-07", "2027-01-08"]),
        ("0 0 */2 * fri", ["2027-01-15", "2027-01-29"]),
        ("0 0 30 2 mon", ["2027-02-01", "2027-02-08"]),
        ("0 0 29 2 */7", ["2032-02-29", "2060-02-29", "2088-02-29", "2128-02-29"]),
    ],
)
def test_cron_fires_at(cron, expected):
    slots = timetable(cron=cron).upcoming(utc("2027-01-01"), len(expected))
    assert slots == [utc(each) for each in expected]


def test_a_local_time_is_given_in_utc():
    slot = timetable(cron="30 8 * * *", timezone="Asia/Shanghai").next_after(utc("2027-01-01"))
    assert slot.isoformat() == "2027-01-01T00:30:00+00:00"


def test_the_next_slot_is_strictly_later():
    daily = timetable(cron="0 8 * * *")
    assert daily.next_after(utc("2027-01-01 07:59:59.999999")) == utc("2027-01-01 08:00")
    assert daily.next_after(utc("2027-01-01 08:00")) == utc("2027-01-02 08:00")


def test_at_fires_once():
    once = timetable(at="2999-01-31 08:00")
    assert once.upcoming(utc("2027-01-01"), 3) == [utc("2999-01-31 08:00")]


def test_at_just_before_it_was_applied_is_still_a_slot():
    once = timetable(at="2027-01-01 08:00", applied="2027-01-01 08:00:30")
    assert once.next_after(utc("2027-01-01")) == utc("2027-01-01 08:00")


def test_every_begins_at_its_anchor():
    table = timetable(every="90m", anchor="2027-01-01 08:00")
    expected = [utc("2027-01-01 08:00"), utc("2027-01-01 09:30")]
    assert table.upcoming(utc("2026-01-01"), 2) == expected


def test_every_counts_from_when_it_was_applied_and_never_drifts():
    table = timetable(every="1500ms", applied="2027-01-01 00:00:00.123456")
    assert table.next_after(utc("2127-01-01 00:00:01")) == utc("2127-01-01 00:00:01.623456")


def test_every_day_is_24_hours_when_the_clocks_change():
    table = timetable(every="1d", anchor="2027-03-27 08:00", timezone="Europe/Berlin")
    assert table.next_after(utc("2027-03-28")) == utc("2027-03-28 09:00+02:00")


@pytest.mark.parametrize("kind", [{"cron": "0 * * * *"}, {"every": "1h"}])
class TestBounds:
    def test_starts_and_ends_are_both_included(self, kind):
        table = timetable(**kind, starts="2127-01-01 08:00", ends="2127-01-01 09:00")
        expected = [utc("2127-01-01 08:00"), utc("2127-01-01 09:00")]
        assert table.upcoming(utc("2027-01-01"), 5) == expected

    def test_active_hours_are_local_cross_midnight_and_exclude_their_end(self, kind):
        table = timetable(**kind, active_hours="23:00-01:00", timezone="Asia/Shanghai")
        expected = ["2027-01-01 23:00+08:00", "2027-01-02 00:00+08:00", "2027-01-02 23:00+08:00"]
        assert table.upcoming(utc("2027-01-01"), 3) == [utc(each) for each in expected]

    def test_the_calendar_ends_without_an_overflow(self, kind):
        table = timetable(**kind, timezone="Pacific/Kiritimati", active_hours="01:00-23:00")
        assert table.upcoming(utc("2999-12-31 22:30"), 5) == [utc("2999-12-31 23:00")]
        assert table.next_after(datetime.max.replace(tzinfo=UTC)) is None


@pytest.mark.parametrize(
    "table",
    [
        {"every": "1d", "active_hours": "08:00-18:00", "applied": "2027-01-01 03:00"},
        {"cron": "30 2 25-31 3 */7", "timezone": "Europe/Berlin", "dst": "literal"},
    ],
)
def test_the_search_ends_when_every_slot_is_excluded(table):
    assert timetable(**table).next_after(utc("2027-01-01")) is None


def test_jitter_spreads_automations_and_leaves_slots_alone():
    tables = [timetable(cron="@daily", jitter="10m", automation_id=f"任务-{n}") for n in range(200)]
    assert {table.delay // timedelta(minutes=1) for table in tables} == set(range(10))
    assert {table.next_after(utc("2027-01-01")) for table in tables} == {utc("2027-01-02")}
    assert timetable(cron="@daily").delay == timedelta(0)


@pytest.mark.parametrize(
    "keys", [{"cron": "@daily"}, {"every": "1h"}, {"every": "1h", "jitter": "5m"}]
)
def test_sharing_a_timetable_changes_no_automations_slots(keys):
    schedule = Schedule(timezone="UTC", **keys)
    moments = [utc("2027-01-02"), utc("2027-01-02"), utc("2027-01-05")]
    for name, applied in product("ab", [utc("2027-01-01 00:10"), utc("2027-01-01 00:20")]):
        shared = Timetable.shared(schedule, name, applied)
        for moment in moments:
            own = Timetable(schedule, name, applied)
            assert (shared.delay, shared.next_after(moment)) == (own.delay, own.next_after(moment))


def test_an_automations_delay_is_the_same_in_every_process_and_release():
    assert timetable(cron="@daily", jitter="5m", automation_id="a").delay.total_seconds() == 252.7
