from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.schedule.timetables import timetable, utc
from watchbill.schedule import CatchUp, Misfire, Missed, Slot, catch_up, missed_between

GRACE = timedelta(seconds=60)


def tick(table, first, now, policy="latest", **options):
    options = {"grace": GRACE, "replay_limit": 2, "room": 100} | options
    return catch_up(table, first, now, policy=Misfire(policy), **options)


def test_a_laptop_that_sleeps_through_seven_runs_once_late():
    seven = utc("2027-01-01 07:00")
    found = tick(timetable(cron="0 7 * * *"), seven, utc("2027-01-01 07:40"))
    assert found == CatchUp((Slot(seven, late=True),), None, utc("2027-01-02 07:00"))


@pytest.mark.parametrize(
    ("now", "run", "missed", "next_slot"),
    [
        ("06:59:59", 0, 0, "2027-01-01 07:00"),
        ("07:00:00", 1, 0, "2027-01-02 07:00"),
        ("07:01:00", 1, 0, "2027-01-02 07:00"),
        ("07:01:00.000001", 0, 1, "2027-01-02 07:00"),
    ],
)
def test_a_slot_is_on_time_until_the_grace_has_passed(now, run, missed, next_slot):
    daily = timetable(cron="0 7 * * *", jitter="1h")
    found = tick(daily, utc("2027-01-01 07:00"), utc(f"2027-01-01 {now}") + daily.delay, "skip")
    assert len(found.slots) == run
    assert (found.missed.count if found.missed else 0) == missed
    assert found.next_slot == utc(next_slot)


@pytest.mark.parametrize(
    ("policy", "now", "hours_run", "missed"),
    [
        ("skip", "05:30", [], 5),
        ("skip", "05:00", [5], 4),
        ("latest", "05:30", [5], 4),
        ("latest", "05:00", [5], 4),
        ("bounded-replay", "05:30", [4, 5], 3),
        ("bounded-replay", "05:00", [3, 4, 5], 2),
    ],
)
def test_an_hourly_job_that_was_down_since_one(policy, now, hours_run, missed):
    one = utc("2027-01-01 01:00")
    found = tick(timetable(cron="@hourly"), one, utc(f"2027-01-01 {now}"), policy)
    assert [slot.at.hour for slot in found.slots] == hours_run
    assert found.missed == Missed(one, one.replace(hour=missed), missed)
    assert found.next_slot == utc("2027-01-01 06:00")


def test_a_slot_that_new_zone_rules_have_moved_is_still_accounted_for():
    first = utc("2027-01-01 06:00")
    found = tick(timetable(cron="0 7 * * *"), first, utc("2027-01-01 06:30"), "skip")
    assert found == CatchUp((), Missed(first, first, 1), utc("2027-01-01 07:00"))


# The ten years from 2027 have 3,653 days, and ten each of Berlin's short and long ones.
@pytest.mark.parametrize(
    ("schedule", "slots"),
    [
        ({"cron": "* * * * *"}, 3653 * 1440),
        ({"cron": "* * * * *", "active_hours": "08:00-18:00"}, 3653 * 600),
        ({"cron": "0-59 0-23 * * *", "dst": "once"}, 3653 * 1440 - 10 * 60),
        ({"every": "1s"}, 3653 * 86400),
        ({"every": "1s", "active_hours": "22:00-06:00"}, 3653 * 8 * 3600),
    ],
)
def test_ten_years_of_outage_are_counted_exactly(schedule, slots):
    table = timetable(**schedule, timezone="Europe/Berlin", ends="2036-12-31")
    first = table.next_after(utc("2026-12-31 23:59:59.5+01:00"))
    found = tick(table, first, utc("2037-02-01"))
    assert (found.missed.count, len(found.slots), found.next_slot) == (slots - 1, 1, None)
    assert table.next_after(found.missed.last) == found.slots[0].at
    assert missed_between(table, first, utc("2037-02-01")) == Missed(
        first, found.slots[0].at, slots
    )


def test_nothing_is_missed_between_two_slots():
    daily = timetable(cron="0 7 * * *")
    assert missed_between(daily, utc("2027-01-01 07:00:01"), utc("2027-01-02 06:59")) is None
    assert missed_between(daily, utc("2027-01-09"), utc("2027-01-01")) is None


SCHEDULES = [
    {"cron": "*/20 * * * *"},
    {"cron": "15,45 1-3 * * *", "dst": "once", "jitter": "2h"},
    {"cron": "0 * * * *", "active_hours": "22:00-03:00", "ends": "2027-10-31 23:00"},
    {"every": "17m", "jitter": "5m"},
    {"every": "45m", "active_hours": "02:30-09:00"},
    {"at": "2027-10-30 23:00"},
]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    schedule=st.sampled_from(SCHEDULES),
    policy=st.sampled_from(Misfire),
    outage=st.integers(0, 3000).map(lambda minutes: timedelta(minutes=minutes)),
    grace=st.sampled_from([1, 20, 200]).map(lambda minutes: timedelta(minutes=minutes)),
    replay_limit=st.integers(1, 8),
    room=st.integers(1, 5),
)
def test_ticks_account_for_each_slot_once(schedule, policy, outage, grace, replay_limit, room):
    table = timetable(**schedule, timezone="Europe/Berlin")
    every_slot = table.upcoming(utc("2027-10-30 20:00"), 190)
    now = every_slot[0] + table.delay + outage
    due = [Slot(at, now - (at + table.delay) > grace) for at in every_slot]
    due = [slot for slot in due if slot.at + table.delay <= now]
    late = [slot for slot in due if slot.late]
    on_time = [slot for slot in due if not slot.late]
    replayed = {
        "skip": [],
        "latest": [] if on_time else late[-1:],
        "bounded-replay": late[-replay_limit:],
    }[policy]
    dropped = [slot.at for slot in late if slot not in replayed]

    run, missed, next_slot = [], [], every_slot[0]
    while next_slot is not None and next_slot + table.delay <= now:
        found = tick(
            table, next_slot, now, policy, grace=grace, replay_limit=replay_limit, room=room
        )
        assert len(found.slots) <= room
        assert found.next_slot != next_slot
        run += found.slots
        missed += [found.missed] if found.missed else []
        next_slot = found.next_slot

    assert run == replayed + on_time
    assert missed == ([Missed(dropped[0], dropped[-1], len(dropped))] if dropped else [])
    assert next_slot == next(iter(every_slot[len(due) :]), None)
