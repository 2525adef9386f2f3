"""A run whose provider is away for longer than it can wait."""

import pytest

from tests.support.automations import agent, outcomes, reasons
from tests.support.clock import at
from tests.support.model_server import busy, call, drop, hold, say

THREE_HOURS = busy(429, {"Retry-After": "10800"})
OVERTAKEN = "cancelled put-off-to-next-slot"
ONE_RUN = {"runs": 1, "per": "1d"}


def daily(**keys):
    return agent(every="1d", budget=ONE_RUN, **keys)


def pass_time(wb, clock, duration):
    clock.advance(duration)
    wb.drain()


def incidents(wb):
    return [each for each in wb.inbox() if "incident" in each.kind]


def test_a_run_is_put_off_until_the_window_reopens_with_no_charge_and_no_incident(wb, lab, clock):
    lab.script(THREE_HOURS, say("Report."))
    wb.apply(daily())

    wb.drain()
    assert reasons(wb)["put-off"].at == at("2027-03-01T09:00:00Z")
    pass_time(wb, clock, "179m")
    assert (len(lab.requests), outcomes(wb), wb.inbox()) == (1, ["queued"], [])
    pass_time(wb, clock, "1m")

    (run,) = wb.history()
    assert (run.status, run.attempts, run.usage.tokens) == ("succeeded", 1, 15)
    assert [each.text for each in wb.inbox()] == ["Report."]


def test_a_network_that_comes_up_after_40_seconds_is_waited_for(wb, lab, clock):
    lab.script(lambda request: drop() if sum(clock.sleeps) < 40 else say("Report."))
    wb.apply(daily())
    wb.drain()
    assert outcomes(wb) == ["succeeded"]


def test_a_longer_outage_is_tried_again_later(wb, lab, clock):
    lab.script(drop())
    wb.apply(daily())
    wb.drain()
    lab.script(say("Report."))
    pass_time(wb, clock, "1m")
    assert (outcomes(wb), incidents(wb)) == (["succeeded"], [])


@pytest.mark.parametrize("overlap", ["skip", "queue-one", "cancel-previous"])
def test_its_next_slot_takes_its_place_with_no_incident(wb, lab, clock, overlap):
    lab.script(THREE_HOURS, say("Report."))
    wb.apply(agent(overlap=overlap))
    wb.drain()
    pass_time(wb, clock, "1h")
    assert outcomes(wb) == [OVERTAKEN, "succeeded"]
    assert incidents(wb) == []


def test_after_six_hours_without_its_provider_the_owner_hears(wb, lab, clock):
    lab.script(THREE_HOURS)
    wb.apply(agent())
    wb.drain()
    for _ in range(6):
        assert incidents(wb) == []
        pass_time(wb, clock, "1h")
    assert outcomes(wb) == [*[OVERTAKEN] * 5, "failed rate-limited", "queued"]
    assert len(incidents(wb)) == 1


def test_it_gives_way_to_a_slot_that_came_while_it_ran(wb, lab, clock, daemon):
    lab.script(hold(THREE_HOURS), say("Report."))
    wb.apply(agent(every="1m", overlap="queue-one"))
    daemon.until(lambda: lab.requests)
    clock.advance("1m")
    daemon.until(lambda: len(wb.history()) == 2)
    lab.release()
    daemon.until_history(OVERTAKEN, "succeeded")
    assert incidents(wb) == []


def test_a_wait_does_not_renew_what_its_budget_allowed(wb, lab, clock):
    dear = call(("list_files", {}), usage=(900, 100))
    lab.script(dear, dear, THREE_HOURS, dear)
    wb.apply(agent(every="1d", tools=["list_files"], budget={**ONE_RUN, "tokens": 5000}))
    wb.drain()
    pass_time(wb, clock, "3h")
    (run,) = wb.history()
    assert (run.diagnostic.code, run.usage.tokens) == ("token-cap", 5000)


def test_a_run_with_no_next_slot_is_lost_after_about_a_day(wb, lab, clock):
    lab.script(busy(429, {"Retry-After": "1800"}))
    wb.apply(agent(every="7d"))
    wb.drain()
    for _ in range(48):
        assert incidents(wb) == []
        pass_time(wb, clock, "30m")
    assert (outcomes(wb), len(incidents(wb))) == (["failed rate-limited"], 1)


def test_what_it_had_read_is_paid_for_once_it_ends(wb, lab, clock):
    lab.script(call(("list_files", {})), THREE_HOURS, say("Report."))
    wb.apply(daily(tools=["list_files"]))
    wb.drain()
    pass_time(wb, clock, "3h")
    (run,) = wb.history()
    assert (run.status, run.attempts, run.usage.tokens) == ("succeeded", 1, 30)


def test_a_run_that_has_changed_something_is_not_begun_again(wb, lab):
    lab.script(call(("write_file", {"path": "a", "content": "x"})), THREE_HOURS)
    wb.apply(daily(tools=["write_file"]))
    wb.drain()
    assert outcomes(wb) == ["failed rate-limited"]


def test_a_run_by_hand_says_until_when_and_is_not_held_up_by_one_that_waits(wb, lab):
    lab.script(THREE_HOURS)
    wb.apply(agent(every="1d", overlap="skip"))
    wb.drain()
    assert "until 2027-03-01 09:00:00 UTC" in wb.run("job").diagnostic.message


def test_a_changed_definition_is_tried_at_once(wb, lab):
    lab.script(THREE_HOURS, say("Report."))
    wb.apply(daily())
    wb.drain()
    wb.apply(daily(model="lab:other"))
    wb.drain()
    assert (outcomes(wb), lab.requests[-1]["model"]) == (["succeeded"], "other")


def test_a_pause_drops_it_with_no_incident(wb, lab):
    lab.script(THREE_HOURS)
    wb.apply(daily())
    wb.drain()
    wb.pause("job")
    assert (outcomes(wb), wb.inbox()) == (["cancelled paused"], [])
