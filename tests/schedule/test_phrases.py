import re
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from tests.schedule.timetables import utc
from watchbill.schedule import WrittenSchedule, describe, warnings_about
from watchbill.schedule.phrases import understand

read = TypeAdapter(WrittenSchedule).validate_python


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("0 9 * * *", ["daily", "Every day.", "once a day", "every morning", "daily at 09"]),
        ("30 8 * * 1-5", ["weekdays at 8:30", " Every  weekday, 8：30 AM", "at 8:30 on Mon-Fri"]),
        ("30 8 * * 1-5", ["Monday through Friday at 08:30", "weekday mornings at 8:30"]),
        ("30 20 * * *", ["daily at 8:30pm", "every evening at 8:30", "8:30 p.m. every day"]),
        ("0 3 * * *", ["nightly", "every night at 3", "daily at 3:00"]),
        ("0 23 * * *", ["nightly at 11:00", "daily at 23", "daily at 11 at night"]),
        ("0 0 * * *", ["daily at midnight", "daily at 12am", "@daily", "every night at 12"]),
        ("0 12 * * 6,7", ["weekends at noon", "Sat & Sun at 12pm", "saturday-sunday at 12:00"]),
        ("0 9,17 * * 1,4", ["Mondays and Thursdays at 9am and 5pm", "mon,thurs at 9:00, 17:00"]),
        ("0 9 * * 1,5,6,7", ["fri-mon"]),
        ("0 9 * * 1", ["weekly", "every week", "every Monday", "weekly on monday"]),
        ("0 10 * * 1#1", ["first Monday of the month at 10:00", "monthly on the 1st Mon at 10am"]),
        ("0 9 * * 2#2", ["every second Tuesday of the month", "the 2nd tuesday of each month"]),
        ("0 9 * * 5L", ["last Friday of the month"]),
        ("0 9 L * *", ["last day of the month"]),
        ("0 9 LW * *", ["last weekday of every month"]),
        ("0 9 1 * *", ["monthly", "first of the month", "monthly on day 1"]),
        ("0 9 1,15 * *", ["on the 1st and 15th", "1st and 15th of every month"]),
        ("0 * * * *", ["hourly", "every hour", "0 * * * *"]),
        ("15 * * * 1-5", ["hourly at :15 on weekdays"]),
        ("*/15 * * * 1-5", ["every 15 minutes on weekdays", "weekdays every 15m"]),
        ("0 */6 * * 6,7", ["every 6h on weekends"]),
        ("*/1 * * * 1-5", ["every minute on weekdays"]),
        ("0 9 * * 1,3,5", ["at 9am on Mon/Wed/Fri"]),
        ("0 9 * * 1#1", ["every first Monday"]),
        ("0 23 * * 5", ["Friday night", "Friday nights at 11"]),
        ("0 2 * * 1-5", ["nightly at 2 on weekdays"]),
        ("0 9,13 * * 1-5", ["every 4h between 9:00 and 17:00 on weekdays"]),
        ("30 1,4,22 * * *", ["every 3 hours from 22:30 to 6:00"]),
        ("0 3 * JAN SUN", ["0 3 * january Sunday"]),
    ],
)
def test_words_give_a_cron_expression(meant, spellings):
    assert {each: read(each).cron for each in spellings} == dict.fromkeys(spellings, meant)


@pytest.mark.parametrize(
    ("typed", "table"),
    [
        ("every 60m", {"every": "1h"}),
        ("Every 1 hour 30 Minutes", {"every": "90m"}),
        ("@every 2h", {"every": "2h"}),
        ("every minute", {"every": "1m"}),
        ("every 2 weeks", {"every": "14d"}),
        ("every 10m from 9am to 5:30pm", {"every": "10m", "active_hours": "09:00-17:30"}),
        ("every 10m between 9 and 17", {"every": "10m", "active_hours": "09:00-17:00"}),
        ("CRON_TZ=Asia/Tokyo 0 8 * * 1-5", {"cron": "0 8 * * 1-5", "timezone": "Asia/Tokyo"}),
        ({"cron": "TZ=UTC @hourly"}, {"cron": "0 * * * *", "timezone": "UTC"}),
        ("daily at 8:00 (europe/berlin)", {"cron": "0 8 * * *", "timezone": "Europe/Berlin"}),
        ("0 8 * * mon/2 UTC", {"cron": "0 8 * * mon/2", "timezone": "UTC"}),
        ("once on 1 Mar 2027 at 2pm", {"at": "2027-03-01 14:00"}),
        ("Monday 1 March 2027 at 2pm", {"at": "2027-03-01 14:00"}),
        ("March 1st, 2027", {"at": "2027-03-01 09:00"}),
        ("at 2027-03-01 08:00", {"at": "2027-03-01 08:00"}),
        ("2027-03-01T08:00:00+01:00", {"at": "2027-03-01T07:00Z"}),
    ],
)
def test_a_line_equals_its_table(typed, table):
    assert read(typed) == read(table)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("daily at 8", "08:00 or 20:00"),
        ("daily at 9 and 5pm", "its am or pm"),
        ("daily at 9:00 and 17:30", "share their minutes"),
        ("daily at 25:00", "not a time of day"),
        ("daily at 8.30", "not understood"),
        ("at 8:30", 'add "daily"'),
        ("biweekly", "ambiguous"),
        ("twice a day", "does not say when"),
        ("every other Friday", "which comes first"),
        ("every second Friday", "which comes first"),
        ("every 2nd Monday", "not understood"),
        ("every third month", "Name the months"),
        ("every 3 month", "Name the months"),
        ("2 days a month", "not understood"),
        ("Friday night at 1", "fall on the next day"),
        ("weeknights at midnight", "fall on the next day"),
        ("every 15m from 9:00 to 5:30", "09:00-17:30 or 09:00-05:30"),
        ("every 15m from 9am to 5:30", "its am or pm"),
        ({"every": "15m", "active_hours": "9-5"}, "09:00-17:00 or 09:00-05:00"),
        ("every 2 days at 9:00", "which day comes first"),
        ("every 7m on weekdays", "must divide"),
        ("every 1M", "minutes or months"),
        ("30m", '"every 30m"'),
        ("tomorrow at 9:00", "Give the date"),
        ("daily at 9:00 EST", "America/New_York"),
        ("daily at 9:00 UTC+8", "Name a zone"),
        ("daily except Sunday", "not understood"),
        ("weekdays in June", "not understood"),
        ("01/02/2027", "day or month may come first"),
        ("the 32nd of the month", "not a valid day"),
        ("0 8 * *", "five fields"),
        ("每天", "not understood"),
        ("", "names no days"),
        ("daily " * 200, "1,000 characters"),
    ],
)
def test_what_is_ambiguous_or_unknown_is_refused(typed, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        read(typed)


def test_what_was_filled_in_is_reported():
    assert understand("weekdays at 8:30").assumptions == ()
    assert "start of the day" in understand("Friday at midnight").assumptions[0]
    time, day = understand("weekly").assumptions
    assert ("09:00" in time, "Monday" in day) == (True, True)
    assert "skipped" in understand("monthly on the 31st at 8:00").assumptions[0]


@pytest.mark.parametrize(
    "typed",
    ["1 Mar 2027", "March 1st, 2027", "Mon, 01 mar 2027 12:00 am", "1-Mar-2027", "2027年3月1日"],
)
def test_a_date_may_name_its_month(typed):
    assert read({"at": typed, "timezone": "UTC"}).at == utc("2027-03-01")


def test_a_date_that_contradicts_its_weekday_is_refused():
    with pytest.raises(ValueError, match="is a Monday"):
        read({"at": "Tuesday 1 March 2027"})


def test_both_day_fields_get_a_note():
    now = utc("2027-01-01")

    (note,) = warnings_about(read("0 10 1-7 * 1"), now)

    assert "days 1 to 7 of the month and also on every Monday" in note
    assert 'not mean "first Monday". For that, write "0 10 * * 1#1"' in note
    assert warnings_about(read("0 10 */2 * 1"), now) == []


def test_the_manuals_examples_mean_what_it_says():
    page = (Path(__file__).parents[2] / "docs/reference/schedules.md").read_text()
    examples = re.findall(r'^\| `"(.*)"` \| (.*) \|$', page, re.MULTILINE)

    assert len(examples) == 8
    assert [(typed, describe(read(typed))[: len(said)]) for typed, said in examples] == examples
