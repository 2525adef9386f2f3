import re
import tomllib
from datetime import date

import pytest

from tests.schedule.timetables import utc
from watchbill.base.errors import BadInput
from watchbill.base.userfiles import Source
from watchbill.schedule import Schedule


def read(text):
    return Source("job.toml", text).validate(Schedule, tomllib.loads(text))


DAILY = 'cron = "0 8 * * *"\n'
BERLIN = 'timezone = "Europe/Berlin"\n'


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ('cron = "0 0 8 * * *"', "1: cron", "has 6. Remove any seconds"),
        ('cron = "0 8 * *"', "1: cron", "has 4. Write all five"),
        ('cron = ""', "1: cron", "has 0"),
        ("cron = 5", "1: cron", "text in quotes"),
        ('cron = "0 0 30 2 *"', "1: cron", "can never fire"),
        ('cron = "0 0 31 4,6 *"', "1: cron", "can never fire"),
        ('cron = "0 0 */31 * 1#2"', "1: cron", "can never fire"),
        ('cron = "60 * * * *"', "1: cron", "not a valid minute. Use 0-59"),
        ('cron = "0 24 * * *"', "1: cron", "not a valid hour"),
        ('cron = "0 22-6 * * *"', "1: cron", "rising ranges"),
        ('cron = "0 0 32 * *"', "1: cron", "not a valid day of month"),
        ('cron = "0 0 * 13 *"', "1: cron", "not a valid month"),
        ('cron = "0 0 * * 8"', "1: cron", "not a valid day of week"),
        ('cron = "*/0 * * * *"', "1: cron", "not a valid minute"),
        ('cron = "*/90 * * * *"', "1: cron", 'every = "90m"'),
        ('cron = "@dayly"', "1: cron", "Did you mean '@daily'?"),
        ('cron = "@reboot"', "1: cron", "For a single run, use at"),
        (f'cron = "{"1," * 600}1 * * * *"', "1: cron", "longer than 1,000"),
        (DAILY + 'timezone = "Europe/Berln"', "2: timezone", "Did you mean 'Europe/Berlin'?"),
        (DAILY + 'timezone = "new york"', "2: timezone", "Did you mean 'America/New_York'?"),
        (DAILY + 'timezone = "GMT+8"', "2: timezone", "Use an IANA name"),
        (DAILY + 'timezone = "localtime"', "2: timezone", "not a known time zone"),
        (DAILY + 'time_zone = "UTC"', "2: time_zone", "Did you mean 'timezone'?"),
        (DAILY + 'dst = "twice"', "2: dst", "'literal' or 'once'"),
        (DAILY + 'every = "1h"', "2: every", "cannot be combined with cron"),
        (DAILY + "anchor = 2027-01-01", "2: anchor", "belongs with every"),
        ('every = "1h"\ndst = "once"', "2: dst", "belongs with cron"),
        ('every = "999ms"', "1: every", "shortest interval"),
        ("every = 60", "1: every", "a number and a unit"),
        (DAILY + "starts = 2027-02-01\nends = 2027-01-31", "3: ends", "before starts"),
        ("at = 2027-02-01\nends = 2027-01-31", "2: ends", "before at"),
        ("at = 2027-02-01\nstarts = 2027-02-02", "2: starts", "after at"),
        ("at = 9999-12-31T23:59:59-12:00", "1: at", "years 1970 to 2999"),
        (BERLIN + "at = 0001-01-01", "2: at", "years 1970 to 2999"),
        (BERLIN + DAILY + "ends = 9999-12-31", "3: ends", "or leave it out"),
        ('at = "01/02/2027"', "1: at", "ambiguous: day or month may come first"),
        ('at = "1.2.27 08:00"', "1: at", "ambiguous"),
        ('at = "2027-02-30"', "1: at", "not a valid date"),
        ('at = "2027-03-01+02:00"', "1: at", "not a valid date"),
        ('at = "2027-03-01 08:00 CST"', "1: at", "not a valid date"),
        ('at = "2027-03-01 8.30"', "1: at", "needs colons"),
        ('at = "2027-03-01T08:30,5"', "1: at", "needs colons"),
        ('at = "tomorrow"', "1: at", "Write the year first"),
        ("at = 08:00:00", "1: at", "a date with a time"),
        ("at = 1800000000", "1: at", "a date with a time"),
        (BERLIN + "at = 2027-03-28T02:30:00", "2: at", "does not exist in Europe/Berlin"),
        (
            BERLIN + "at = 2027-10-31T02:30:00",
            "2: at",
            '"2027-10-31T02:30:00+01:00" for the second',
        ),
        (DAILY + 'active_hours = "9am-5pm"', "2: active_hours", "24-hour clock"),
        (DAILY + 'active_hours = "08:00-25:00"', "2: active_hours", "past the end of the day"),
        (DAILY + 'active_hours = "08:00-08:00"', "2: active_hours", "leave it out"),
        (DAILY + 'active_hours = "09:00-18:00"', "2: active_hours", "nothing would run"),
        (BERLIN + 'at = 2027-01-01T17:30:00Z\nactive_hours = "9-18"', "3: active_hours", "Widen"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(text, place, words):
    with pytest.raises(BadInput, match=re.escape(words)) as refusal:
        read(text)
    assert refusal.value.message.startswith(f"job.toml:{place}: ")


def test_a_schedule_of_no_kind_is_told_the_three():
    with pytest.raises(BadInput, match=r"cron = .* every = .* at = "):
        read(BERLIN)


@pytest.mark.parametrize(
    "written",
    [
        "2027-03-01T08:00:00",
        "2027-03-01 07:00:00Z",
        "2027-03-01T15:00:00+08:00",
        '"2027-03-01 08:00"',
        '" 2027-3-1  8:00 "',
        '"2027/03/01 08:00:00.000"',
        '"2027-03-01t07:00z"',
        '"2027-03-01 07:00 UTC"',
        '"2027-03-01 08:00:00 +0100"',
        '"20270301T070000Z"',
        '"2027-W09-1T08:00"',
        '"2027-03-01 08：00"',
    ],
)
def test_every_spelling_of_a_time_is_stored_alike(written):
    assert read(f"{BERLIN}at = {written}").model_dump(mode="json")["at"] == "2027-03-01T07:00:00Z"


@pytest.mark.parametrize(
    ("key", "typed", "stored"),
    [
        ("cron", " 0\t8  * jan mon-Fri\r\n", "0 8 * JAN MON-FRI"),
        ("cron", "@Daily", "0 0 * * *"),
        ("cron", "0 0 29 2 *", "0 0 29 2 *"),
        ("cron", "0 0 * * sat-sun", "0 0 * * SAT-7"),
        ("timezone", " america/new york ", "America/New_York"),
        ("timezone", "utc", "UTC"),
        ("dst", "Once", "once"),
        ("active_hours", "8 - 18", "08:00-18:00"),
        ("active_hours", "8:00–00:00", "08:00-24:00"),
        ("active_hours", "22:30 to 9:15", "22:30-09:15"),
        ("jitter", "90 seconds", "1m30s"),
        ("starts", date(2027, 1, 31), "2027-01-30T23:00:00Z"),
        ("ends", date(2027, 1, 31), "2027-01-31T22:59:59Z"),
        ("ends", "2027-01-31", "2027-01-31T22:59:59Z"),
        ("ends", "1999-01-31T00:00Z", "1999-01-31T00:00:00Z"),
    ],
)
def test_a_value_has_one_stored_spelling_that_reads_back_equal(key, typed, stored):
    schedule = Schedule.model_validate(
        {"cron": "0 8 * * *", "timezone": "Europe/Berlin", key: typed}
    )
    dumped = schedule.model_dump(mode="json")
    assert dumped[key] == stored
    assert Schedule.model_validate(dumped) == schedule
    assert Schedule.model_validate(dumped).model_dump(mode="json") == dumped


@pytest.mark.usefixtures("machine_in_tokyo")
class TestResolving:
    def test_the_machines_zone_is_stored_and_naive_times_are_read_in_it(self):
        resolved = read('every = "1h"\nstarts = 2027-01-01T09:00:00\nends = 2027-01-01').resolved()
        assert resolved.zone.key == "Asia/Tokyo"
        assert (resolved.starts, resolved.ends) == (utc("2027-01-01"), utc("2027-01-01 14:59:59"))
        assert resolved.anchor is None

    def test_it_is_the_same_as_naming_the_zone(self):
        text = "at = 2027-01-01T09:00:00\n"
        assert read(text).resolved() == read(text + 'timezone = "Asia/Tokyo"')

    def test_a_named_zone_is_kept(self):
        assert read(DAILY + BERLIN).resolved().timezone == "Europe/Berlin"

    def test_a_mistake_that_needs_the_zone_is_found(self):
        schedule = read(DAILY + "starts = 2027-01-01T01:00:00Z\nends = 2027-01-01T09:00:00")
        with pytest.raises(BadInput, match="ends: This is before starts"):
            schedule.resolved()


def test_a_machine_whose_zone_has_no_iana_name_asks_for_one(monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Mars/Olympus")
    with pytest.raises(BadInput, match="Name the zone"):
        read(DAILY).resolved()
