import pytest

from tests.support.automations import agent, message, outcomes, routine, write_toml
from tests.support.model_server import say
from watchbill import BadInput


def days(runs):
    return [run.scheduled_at.day for run in runs]


def test_only_slots_without_a_success_run_and_only_within_todays_budget(wb, clock):
    @wb.routine("work")
    def work(run):
        assert clock.now().day != 2

    wb.apply(routine(cron="0 6 * * *", budget={"runs": 3, "per": "1d"}))
    for wait in ("1d", "3d", "1h"):  # The 1st succeeds, the 2nd fails, and the 5th succeeds.
        wb.drain()
        clock.advance(wait)
    plans = []

    first = wb.backfill("job", "2027-03-01", "2027-12-31", on_plan=plans.append)
    clock.advance("20h")
    second = wb.backfill("job", "2027-03-01", "2027-03-05")

    assert ([slot.day for slot in plans[0].slots], plans[0].already_done) == ([2, 3, 4], 2)
    assert (days(first.runs), first.is_complete, "is spent" in first.stopped) == ([2, 3], 0, 1)
    assert (days(second.runs), second.is_complete) == ([4], True)
    assert (len(wb.history()), wb.health().scheduler.open_circuits) == (6, 0)


def test_each_run_is_told_its_slot_and_the_schedules_last_success_stays(wb, lab, clock):
    context = 'echo "$WATCHBILL_LAST_SUCCESS_AT to $WATCHBILL_SCHEDULED_AT"'
    wb.apply(agent(every="1d", context=context))
    lab.script(*[say("Done.")] * 4)
    wb.drain()
    clock.advance("1h")

    wb.backfill("job", "2027-02-26T07:00", "2027-02-28")
    clock.advance("23h")
    wb.drain()

    _, _, second, scheduled = (request.prompt for request in lab.requests)
    assert "2027-02-27T06:00:00Z to 2027-02-28T06:00:00Z" in second
    assert "scheduled for 2027-02-28 06:00" in second
    assert "2027-03-01T06:00:00Z to 2027-03-02T06:00:00Z" in scheduled


def test_a_daemon_that_was_away_does_not_run_a_backfilled_slot_again(wb, clock):
    wb.apply(message(cron="0 7 * * *"))
    clock.advance("3d")

    wb.backfill("job", "2027-03-01", "2027-03-03")
    wb.drain()

    assert days(wb.history()) == [3, 2, 1]


def test_a_stop_leaves_the_rest(wb):
    wb.apply(message())

    done = wb.backfill("job", "2027-02-01", "2027-02-02", on_run=lambda run: wb.stop())

    assert (len(done.slots), outcomes(wb), done.is_complete) == (48, ["succeeded"], False)


@pytest.mark.parametrize(
    ("first", "last", "problem"),
    [
        ("2027-02-02", "2027-02-01", "begins after it ends"),
        ("1/2/2027", "2027-03-01", "ambiguous"),
        ("2020-01-01", "2027-03-01", "the limit is 10,000"),
    ],
)
def test_a_wrong_stretch_runs_nothing(wb, first, last, problem):
    wb.apply(message())

    with pytest.raises(BadInput, match=problem):
        wb.backfill("job", first, last)


def test_the_command_says_how_many_first_and_what_is_left(cli, workspace):
    job = message(cron="0 6 * * *", budget={"runs": 2, "per": "365d"})
    cli("apply", write_toml(workspace / "job.toml", job))

    lines = cli("run job --from 2026-01-01 --to '3 Jan 2026'", code=1).out.splitlines()

    assert lines[0].startswith("job has 3 slots to run")
    assert ["succeeded" in line for line in lines[1:]] == [True, True, False]
    assert lines[3].startswith("1 slot left. The budget")
    assert cli.json("run job --from 2026-01-01 --to 2026-01-02")["already_done"] == 2
    assert "go together" in cli("run job --from 2026-01-01", code=2).err
