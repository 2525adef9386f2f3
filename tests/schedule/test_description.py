import pytest

from tests.schedule.timetables import utc
from watchbill.schedule import Schedule, clock_change_warning, describe


def in_berlin(**table):
    return Schedule.model_validate({"timezone": "Europe/Berlin"} | table)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"cron": "30 8 * * *"}, "At 08:30 every day"),
        ({"cron": "0 8 * * 1-5"}, "At 08:00 on Monday through Friday"),
        ({"cron": "0 8 * * fri-sun"}, "At 08:00 on Friday through Sunday"),
        ({"cron": "0 8 1-31 * mon"}, "At 08:00 every day"),
        ({"cron": "0 8 15 * 0-7"}, "At 08:00 every day"),
        ({"cron": "@daily", "dst": "once"}, "At 00:00 every day"),
        ({"cron": "* * * * *", "dst": "once"}, "Every minute"),
        ({"at": "2027-03-01T07:00Z"}, "Once at 2027-03-01 08:00"),
        ({"at": "2027-03-01 08:00:30"}, "Once at 2027-03-01 08:00:30"),
        ({"every": "1h"}, "Every hour"),
        ({"every": "90m"}, "Every 1 hour 30 minutes"),
        ({"every": "2d", "anchor": "2027-03-01"}, "Every 2 days, counted from 2027-03-01 00:00"),
        ({"every": "11s", "active_hours": "22-6"}, "Every 11 seconds, between 22:00 and 06:00"),
        ({"every": "1d", "jitter": "1m"}, "Every day, delayed by up to 1 minute"),
        (
            {"every": "1m", "starts": "2027-03-01", "ends": "2027-04-01 12:00"},
            "Every minute, starting 2027-03-01 00:00, until 2027-04-01 12:00",
        ),
    ],
)
def test_a_schedule_in_words(table, words):
    assert describe(in_berlin(**table)) == f"{words} (Europe/Berlin)"


SKIPPED = "02:30 on 2027-03-28 does not exist, so that run is skipped"
DOUBLED = "02:30 on 2027-10-31 occurs twice, so the job runs twice"


@pytest.mark.parametrize(
    ("table", "now", "upsets"),
    [
        ({"cron": "30 2 * * *"}, "2027-01-01", f"{SKIPPED}, and {DOUBLED}"),
        ({"cron": "30 2 * 3 *"}, "2027-01-01", SKIPPED),
        ({"cron": "30 2 * 10 *"}, "2027-01-01", DOUBLED),
        ({"cron": "30 2 * * *", "ends": "2027-06-01"}, "2027-01-01", SKIPPED),
        ({"cron": "30 2 * * *", "starts": "2027-03-28 12:00"}, "2027-01-01", DOUBLED),
        ({"cron": "30 2 31 10 *"}, "2027-10-31 02:15+02:00", DOUBLED),
    ],
)
def test_a_warning_gives_the_dates_and_the_option(table, now, upsets):
    assert clock_change_warning(in_berlin(dst="literal", **table), utc(now)) == (
        f"The clocks change in Europe/Berlin: {upsets}. "
        'To run exactly once on such days, set dst = "once".'
    )


@pytest.mark.parametrize(
    ("table", "now"),
    [
        ({"cron": "30 2 * * *", "dst": None}, "2027-01-01"),
        ({"cron": "30 2 * * *", "timezone": "Asia/Shanghai"}, "2027-01-01"),
        ({"cron": "30 2 * * 1-5"}, "2027-01-01"),
        ({"cron": "0 3 * * *"}, "2027-01-01"),
        ({"cron": "30 * * * *"}, "2027-01-01"),
        ({"cron": "30 2,9 * * *", "active_hours": "8-18"}, "2027-01-01"),
        ({"cron": "30 2 31 10 *"}, "2026-10-01"),
        ({"cron": "30 2 31 10 *"}, "2027-10-31 02:45+01:00"),
        ({"every": "1d"}, "2027-01-01"),
    ],
)
def test_no_warning_when_no_fixed_time_is_upset_within_a_year(table, now):
    assert clock_change_warning(in_berlin(**{"dst": "literal"} | table), utc(now)) is None
