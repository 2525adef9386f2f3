"""Crashes, freezes and takeovers. A daemon that gets no tick is as good as dead or frozen."""

import pytest

from tests.support.automations import ByHand, Held, agent, message, outcomes, routine
from watchbill import Refused
from watchbill.ledger import LedgerUnavailable


def test_a_running_attempt_whose_holder_died_ends_unknown_and_is_not_repeated(
    wb, clock, daemon, held
):
    wb.apply(routine(max_retries=3))
    daemon.until(lambda: held.calls)
    clock.advance("31s")

    wb.drain()
    clock.advance("10m")
    wb.drain()

    (run,) = wb.history()
    assert (run.status, run.diagnostic.code, len(held.calls)) == ("unknown", "lease-expired", 1)
    assert (run.diagnostic.side_effects, run.diagnostic.budget) == ("unknown", "finalised")
    assert run.usage.tokens is None


def test_a_superseded_holder_can_commit_nothing(wb, clock, daemon, held):
    wb.apply(routine())
    daemon.until(lambda: held.calls)
    clock.advance("31s")
    ByHand(wb).until_history("unknown lease-expired")

    with daemon.frozen_until_work_ends():
        held.release()
    wb.apply(message("other"))
    commit = daemon.tick()

    assert (commit.duty, commit.ended) == (None, [])
    assert outcomes(wb) == ["unknown lease-expired"]


def test_a_holder_that_slept_past_its_leases_still_commits_its_work(wb, clock, daemon, held):
    wb.apply(routine(every="1d"))
    daemon.until(lambda: held.calls)

    clock.jump_to("2027-03-01T09:00Z")
    daemon.tick()
    held.release()

    daemon.until_history("succeeded")


def test_work_outlives_its_holders_duty_while_its_own_lease_is_renewed(wb, clock, daemon, held):
    wb.apply(routine())
    daemon.until(lambda: held.calls)
    clock.advance("16s")
    successor = ByHand(wb)
    assert successor.tick().duty

    for _ in range(4):
        clock.advance("10s")
        assert daemon.tick().duty is None
        successor.tick()
    held.release()

    daemon.until_history("succeeded")


def test_a_claim_that_had_not_started_is_queued_again(wb, clock, daemon, lab):
    wb.apply(agent())
    daemon.tick()
    assert outcomes(wb) == ["claimed"]
    clock.advance("31s")

    wb.drain()

    assert outcomes(wb) == ["succeeded"]
    assert (len(lab.requests), wb.history()[0].attempts) == (1, 1)


def test_idempotent_work_is_tried_again_after_a_crash_on_its_first_reservation(
    wb, clock, daemon, held
):
    budget = {"runs": 1, "per": "1d"}
    wb.apply(routine(retry_safety="idempotent", max_retries=1, budget=budget))
    daemon.until(lambda: held.calls)
    clock.advance("31s")
    wb.drain()
    held.release()
    clock.advance("5s")

    wb.drain()

    run = wb.result(wb.history()[0].run_id)
    log = [(each.status, each.diagnostic.budget) for each in run.attempt_log]
    assert log == [("unknown", "carried"), ("succeeded", "finalised")]
    assert [(call.run_id, call.attempt) for call in held.calls] == [(run.run_id, n) for n in (1, 2)]


def test_drain_is_refused_while_another_holds_duty(wb, clock, daemon):
    daemon.tick()

    with pytest.raises(Refused) as refusal:
        wb.drain()
    assert refusal.value.code == "duty-held"

    clock.advance("15s")
    wb.drain()


def test_work_that_obeys_its_deadline_is_timed_out(wb, clock, daemon, held):
    wb.apply(routine(limits={"timeout": "5s"}))
    daemon.until(lambda: held.calls)

    clock.advance("5s")

    daemon.until_history("timed_out deadline")


def test_work_that_ignores_its_deadline_is_unknown_and_its_late_result_changes_nothing(
    wb, clock, daemon
):
    deaf = Held(wb, obeys=False)
    wb.apply(routine(limits={"timeout": "5s"}, retry_safety="idempotent", max_retries=1))
    daemon.until(lambda: deaf.calls)
    clock.advance("5s")
    daemon.tick()
    assert outcomes(wb) == ["running"]
    clock.advance("5s")
    daemon.until_history("unknown ignored-cancel")

    with daemon.frozen_until_work_ends():
        deaf.release()
    daemon.tick()

    assert outcomes(wb) == ["unknown ignored-cancel"]


def test_stopping_claims_no_more_and_cancels_after_the_grace(wb, clock, daemon, held, configure):
    configure("[scheduler]\nmax_concurrency = 1")
    wb.apply(routine("first"), routine("second"))
    daemon.until(lambda: held.calls)

    daemon.coordinator.stop()
    daemon.tick()
    clock.advance("9s")
    daemon.tick()
    assert not held.calls[0].cancelled
    clock.advance("1s")

    daemon.until_history("cancelled shutdown", "queued")


def test_a_tick_that_cannot_commit_loses_no_finished_work(wb, daemon, held):
    wb.apply(routine())
    daemon.until(lambda: held.calls)
    with daemon.frozen_until_work_ends():
        held.release()

    wb._ledger._lock_timeout = 0.01
    with wb._ledger.write(), pytest.raises(LedgerUnavailable):
        daemon.tick()

    daemon.until_history("succeeded")
