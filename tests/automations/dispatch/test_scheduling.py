"""When slots become runs. The clock starts on Monday 2027-03-01 at 06:00 UTC."""

import pytest

from tests.support.automations import ByHand, message, outcomes, reasons, routine, slots
from tests.support.clock import at
from watchbill import BadInput, Watchbill
from watchbill.automations import tables
from watchbill.automations.dispatch.materialise import materialise
from watchbill.automations.runs import history


def drain_at(wb, clock, *times):
    for time in times:
        clock.jump_to(time if "T" in time else f"2027-03-01T{time}Z")
        wb.drain()


def skipped(ledger):
    with ledger.read() as tx:
        return [(each.reason, each.slots) for each in reversed(history.skipped(tx, "job", 99))]


def test_listing_just_after_a_slot_does_not_lose_it(wb, clock):
    wb.apply(message(cron="0 8 * * *"))
    clock.jump_to("2027-03-01T08:00:01Z")

    assert wb.list()[0].next_times == (at("2027-03-01T08:00Z"),)
    wb.show("job"), wb.why("job"), wb.doctor()
    wb.drain()

    assert slots(wb) == ["08:00"]


def test_a_crash_between_advancing_and_claiming_runs_the_slot_once(wb, clock):
    wb.apply(message(cron="0 8 * * *"))
    clock.jump_to("2027-03-01T08:00Z")
    with wb._engine.write() as ctx:
        materialise(ctx, ctx.tx.now)
    assert outcomes(wb) == ["queued"]

    drain_at(wb, clock, "08:10", "08:20")

    assert outcomes(wb) == ["succeeded"]


def test_a_restart_does_not_repeat_a_slot(wb, clock, home):
    wb.apply(message(cron="0 22 * * *"))
    drain_at(wb, clock, "22:00")

    with Watchbill(home.path, clock=clock) as restarted:
        restarted.apply(message(cron="0 22 * * *"))
        drain_at(restarted, clock, "22:30")

    assert slots(wb) == ["22:00"]


def test_a_clock_that_is_set_back_repeats_nothing(wb, clock):
    wb.apply(message(cron="0 * * * *"))

    drain_at(wb, clock, "06:00", "07:00", "05:30", "06:00", "07:00", "08:00")

    assert slots(wb) == ["06:00", "07:00", "08:00"]


def test_three_edits_in_a_minute_give_one_run_a_slot_by_the_newest_definition(wb, clock):
    wb.apply(message(cron="0 8 * * *"))
    for second, cron in enumerate(["0 8 * * 1", "0 8,9 * * *", "0 */2 * * *"], 1):
        clock.jump_to(f"2027-03-01T08:00:0{second}Z")
        wb.apply(message(cron=cron, message=f"Edit {second}"))
    wb.drain()
    wb.apply(message(cron="0 8 * * *", message="Edit 4"))
    wb.drain()

    assert [run.preview for run in wb.history()] == ["Edit 3"]


def test_a_corrupt_definition_is_set_aside_and_the_others_run(wb, clock, ledger):
    bad, _ = wb.apply(message("bad"), message("good"))
    with ledger.write() as tx:
        tx.execute(tables.definitions.update().filter_by(digest=bad.digest).values(body="{"))

    drain_at(wb, clock, "06:00", "07:00")

    assert (outcomes(wb, "good"), outcomes(wb, "bad")) == (["succeeded"] * 2, [])
    assert [each.kind for each in wb.list()] == [None, "message"]
    (notice,) = [each for each in wb.inbox() if each.kind == "incident"]
    assert "definition unreadable" in notice.title

    wb.apply(message("bad"))
    wb.drain()
    assert outcomes(wb, "bad") == ["succeeded"]
    assert wb.health().scheduler.open_incidents == 0


def test_a_zone_is_shown_as_its_own_and_fired_in_utc(wb, clock):
    (applied,) = wb.apply(message(cron="30 8 * * *", timezone="Asia/Shanghai"))

    drain_at(wb, clock, "08:30", "2027-03-02T00:30Z")

    assert "08:30" in applied.schedule
    assert slots(wb) == ["00:30"]


@pytest.mark.parametrize("when", ["2027-03-31 06:00", "2900-01-01 00:00"])
def test_a_distant_time_leaves_the_daemon_idle(wb, daemon, when):
    wb.apply(message(at=when))

    commit = daemon.tick()

    assert not commit.busy
    assert daemon.coordinator._sleep_seconds(commit) == 1


def test_at_fires_once_and_is_refused_once_past_the_grace(wb, clock):
    wb.apply(message(at="2027-03-01 05:59:30"))
    drain_at(wb, clock, "06:00", "07:00")
    assert slots(wb) == ["05:59"]
    assert "finished" in reasons(wb)

    with pytest.raises(BadInput, match="no time left"):
        wb.apply(message("old", at="2027-03-01 06:58"))


def test_a_sleep_over_a_slot_gives_one_run_marked_late(wb, clock, daemon):
    wb.apply(message(cron="0 7 * * *"))
    clock.jump_to("2027-03-01T06:55Z")
    daemon.tick()

    clock.jump_to("2027-03-01T07:40Z")
    daemon.until_history("succeeded")

    assert wb.history()[0].late


def test_every_counts_from_its_anchor_however_late_each_run_is(wb, clock):
    wb.apply(message(every="10m"))

    drain_at(wb, clock, "06:00:40", "06:10:50", "06:25", "06:30")

    assert slots(wb) == ["06:00", "06:10", "06:20", "06:30"]


@pytest.mark.parametrize(
    ("policy", "ran", "missed"),
    [
        ({"misfire": "skip"}, [], 6),
        ({"misfire": "latest"}, ["11:00"], 5),
        ({"misfire": "bounded-replay", "replay_limit": 3}, ["09:00", "10:00", "11:00"], 3),
    ],
)
def test_slots_found_late_follow_the_misfire_policy(wb, clock, ledger, policy, ran, missed):
    wb.apply(message(**policy))

    drain_at(wb, clock, "11:30")

    assert slots(wb) == ran
    assert skipped(ledger) == [("misfire", missed)]
    assert f"{missed} recent slots were skipped" in reasons(wb)["misfire"].message


def test_an_outage_of_years_is_one_row(wb, clock, ledger):
    wb.apply(message(every="1s", misfire="skip"))

    drain_at(wb, clock, "2030-03-01T06:00Z")

    counts = [count for reason, count in skipped(ledger) if reason == "misfire"]
    assert counts == [1096 * 86400 - 60]


def test_a_tick_makes_no_more_than_max_catch_up_occurrences(wb, clock, configure):
    configure("[scheduler]\nmax_catch_up = 4")
    wb.apply(message(misfire="bounded-replay", replay_limit=10))
    clock.jump_to("2027-03-01T15:30Z")

    ByHand(wb).tick()

    assert len(wb.history()) == 4


def test_jitter_delays_the_start_and_not_the_slot(wb, clock):
    schedule = {"cron": "0 8 * * *", "timezone": "UTC", "jitter": "30m"}
    (applied,) = wb.apply(message(schedule=schedule))
    drain_at(wb, clock, "08:00")
    assert wb.history() == []

    drain_at(wb, clock, applied.next_times[0].isoformat())

    assert [(f"{run.scheduled_at:%H:%M}", run.late) for run in wb.history()] == [("08:00", False)]


def test_slots_during_a_pause_or_a_halt_are_not_made_up_for(wb, clock, ledger):
    wb.apply(message(cron="0 7-23 * * *"))
    wb.pause("job")
    drain_at(wb, clock, "08:30")
    wb.resume("job")
    drain_at(wb, clock, "08:31", "09:00")
    wb.halt()
    clock.jump_to("2027-03-01T11:30Z")
    wb.unhalt()
    drain_at(wb, clock, "11:31", "12:00")

    assert slots(wb) == ["09:00", "12:00"]
    assert skipped(ledger) == [("halted", 2)]


@pytest.mark.parametrize(
    ("misfire", "days_run"), [("skip", []), ("latest", [4]), ("bounded-replay", [1, 2, 3, 4])]
)
def test_a_slot_left_in_the_queue_over_an_outage_follows_the_misfire_policy(
    wb, clock, daemon, held, configure, misfire, days_run
):
    configure("[scheduler]\nmax_concurrency = 1")
    wb.apply(routine("first", every="30d"), message(every="1d", misfire=misfire))
    daemon.until(lambda: held.calls)

    drain_at(wb, clock, "2027-03-04T09:00Z")

    assert [run.scheduled_at.day for run in reversed(wb.history("job"))] == days_run


def test_with_no_daemon_a_queued_slot_does_not_stop_a_manual_run(wb):
    wb.apply(message())
    with wb._engine.write() as ctx:
        materialise(ctx, ctx.tx.now)

    assert wb.run("job").status == "succeeded"


def test_a_clock_that_was_a_year_ahead_strands_no_schedule(wb, clock):
    wb.apply(message())

    drain_at(wb, clock, "06:00", "2028-03-01T06:00Z", "06:30", "08:00")

    assert [run.scheduled_at.year for run in wb.history()] == [2027, 2028, 2027]


def test_no_late_slot_runs_outside_the_active_hours(wb, clock):
    hours = {"cron": "0 * * * *", "timezone": "UTC", "active_hours": "08:00-22:00"}
    wb.apply(message(schedule=hours))

    drain_at(wb, clock, "2027-03-02T03:00Z", "2027-03-02T08:30Z")

    assert slots(wb) == ["08:00"]
