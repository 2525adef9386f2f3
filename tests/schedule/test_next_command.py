import json
import re
import shlex
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from watchbill.base.errors import BadInput
from watchbill.cli.jobs.calendar import commands
from watchbill.schedule import Schedule, Timetable, describe

MANUAL = (Path(__file__).parents[2] / "docs/reference/schedules.md").read_text(encoding="utf-8")

app = typer.Typer()
app.add_typer(commands)


def watchbill(arguments):
    return CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False)


def test_programs_get_only_utc_times():
    result = watchbill("next '30 8 * * *' --tz Asia/Shanghai --from 2027-01-01 --count 2 --json")
    assert json.loads(result.output) == ["2027-01-01T00:30:00Z", "2027-01-02T00:30:00Z"]


def test_a_time_without_an_offset_is_read_in_the_zone():
    result = watchbill("next @hourly --tz asia/shanghai --from '2027-01-01 08:30' --count 1 --json")
    assert json.loads(result.output) == ["2027-01-01T01:00:00Z"]


def test_the_rule_for_clock_changes_can_be_chosen():
    result = watchbill("next '30 2 * * *' --tz Europe/Berlin --from 2027-03-28 --dst ONCE --json")
    assert json.loads(result.output)[0] == "2027-03-28T01:00:00Z"


@pytest.mark.usefixtures("machine_in_tokyo")
def test_the_default_is_five_times_from_now_in_the_machines_zone():
    before = datetime.now(UTC)
    slots = [datetime.fromisoformat(t) for t in json.loads(watchbill("next @daily --json").output)]
    assert [slot.hour for slot in slots] == [15] * 5
    assert 0 < (slots[0] - before).total_seconds() < 25 * 3600


def test_people_are_told_when_the_times_run_out():
    result = watchbill("next @daily --tz UTC --from 2999-12-30")
    assert result.stdout.endswith("2999-12-31 00:00 UTC\n  No later time was found.\n")


@pytest.mark.parametrize(
    ("arguments", "message", "remedy"),
    [
        ("'0 0 30 2 *'", "CRON: '0 0 30 2 *' can never fire", "Change the day"),
        ("'0 0 0 * * *'", "CRON: A cron expression has five fields", "Remove any seconds"),
        ("@daily --tz Shanghai", "--tz: 'Shanghai' is not a known", "Did you mean 'Asia/Shanghai'"),
        ("@daily --from 01/02/2027", "--from: '01/02/2027' is ambiguous", "Write the year first"),
        ("@daily --from 9999-12-31", "--from: 9999-12-31 is outside", "Use a time in the years"),
        ("@daily --tz Europe/Berlin --from '2027-10-31 02:30'", "--from: 2027-10-31", "Write"),
        ("@daily --count 0", "--count: 0", "Use a number from 1 to 10,000"),
        ("@daily --count 10001", "--count: 10001", "Use a number from 1 to 10,000"),
        ("@daily --dst twice", "--dst: 'twice'", "Use literal or once"),
    ],
)
def test_bad_input_names_the_argument_and_the_remedy(arguments, message, remedy):
    with pytest.raises(BadInput) as refusal:
        watchbill(f"next {arguments}")
    assert refusal.value.message.startswith(message)
    assert refusal.value.remedy.startswith(remedy)


def test_the_manuals_commands_print_what_it_shows():
    examples = re.findall(r"```console\n\$ watchbill (.*?)\n(.*?)```", MANUAL, re.S)
    assert examples
    for arguments, shown in examples:
        assert watchbill(arguments).output == shown


def test_the_manuals_schedules_mean_what_their_comments_say():
    examples = re.findall(r"```toml\n# (.*?)\n(.*?)```", MANUAL, re.S)
    assert len(examples) == MANUAL.count("```toml")
    for words, text in examples:
        assert describe(Schedule.model_validate(tomllib.loads(text)["schedule"])) == words


@pytest.mark.parametrize(
    ("cron", "day", "times"),
    [
        ("30 1 * * *", "2026-11-01", ["2026-11-01T05:30:00Z", "2026-11-02T06:30:00Z"]),
        ("30 2 * * *", "2026-03-08", ["2026-03-08T07:00:00Z", "2026-03-09T06:30:00Z"]),
    ],
)
def test_a_daily_job_runs_once_when_the_clocks_change(cron, day, times):
    schedule = Schedule(cron=cron, timezone="America/New_York")
    start = datetime.fromisoformat(f"{day}T04:00Z")

    slots = Timetable(schedule, "job", start).upcoming(start, 2)

    assert slots == list(map(datetime.fromisoformat, times))
