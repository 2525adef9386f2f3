import pytest

from tests.support.automations import Held, outcomes, reasons, routine, slots
from watchbill import Refused, TransientFailure

EVERY_MINUTE = {"every": "1m", "limits": {"timeout": "1h"}}


def pass_minutes(minutes, clock, daemon):
    for _ in range(minutes * 6):
        clock.advance("10s")
        daemon.tick()


def test_skip_drops_slots_while_one_runs(wb, clock, daemon, held):
    wb.apply(routine(**EVERY_MINUTE))
    daemon.until(lambda: held.calls)

    pass_minutes(2, clock, daemon)
    held.release()

    daemon.until_history("succeeded")
    assert reasons(wb)["overlap"].message.startswith("2 recent slots")


def test_queue_one_keeps_only_the_newest(wb, clock, daemon, held):
    wb.apply(routine(overlap="queue-one", **EVERY_MINUTE))
    daemon.until(lambda: held.calls)

    pass_minutes(3, clock, daemon)
    held.release()

    daemon.until_history("succeeded", "succeeded")
    assert slots(wb) == ["06:00", "06:03"]
    assert reasons(wb)["coalesced"].message.startswith("2 recent slots")


def test_queue_one_never_drops_a_pending_retry(wb, clock, daemon):
    @wb.routine("work")
    def work(run):
        if run.attempt == 1 and run.scheduled_at.minute == 0:
            raise TransientFailure

    wb.apply(routine(overlap="queue-one", max_retries=1, retry_backoff="150s", **EVERY_MINUTE))
    daemon.until(lambda: "retry-wait" in reasons(wb))

    pass_minutes(2, clock, daemon)
    clock.advance("30s")

    daemon.until_history("succeeded", "succeeded")
    assert slots(wb) == ["06:00", "06:02"]


def test_cancel_previous_starts_the_new_one_only_after_the_old_has_let_go(
    wb, clock, daemon, configure
):
    configure("[scheduler]\nmax_concurrency = 2")
    slow_to_stop = Held(wb, obeys=False)
    wb.apply(routine(overlap="cancel-previous", **EVERY_MINUTE))
    daemon.until(lambda: slow_to_stop.calls)

    pass_minutes(1, clock, daemon)
    daemon.until(lambda: slow_to_stop.calls[0].cancelled)
    assert outcomes(wb) == ["running", "queued"]
    slow_to_stop.release()

    daemon.until_history("cancelled superseded", "succeeded")


def test_cancel_previous_is_recorded_though_every_slot_is_busy(wb, clock, daemon, held):
    wb.apply(routine(overlap="cancel-previous", **EVERY_MINUTE))
    daemon.until(lambda: held.calls)

    pass_minutes(1, clock, daemon)

    daemon.until_history("cancelled superseded", "running")


def test_a_manual_run_obeys_the_overlap_rule(wb, daemon, held):
    wb.apply(routine())
    daemon.until(lambda: held.calls)

    with pytest.raises(Refused, match="still going"):
        wb.run("job")

    assert len(held.calls) == 1


def test_no_more_run_at_once_than_max_concurrency(wb, daemon, held, configure):
    configure("[scheduler]\nmax_concurrency = 2")
    wb.apply(*(routine(name) for name in "abc"))

    daemon.until(lambda: len(held.calls) == 2)
    daemon.tick()

    assert outcomes(wb) == ["running", "running", "queued"]


def test_cancel_ends_a_waiting_run_at_once_and_asks_a_running_one(wb, daemon, held, configure):
    configure("[scheduler]\nmax_concurrency = 1")
    wb.apply(routine("a"), routine("b"))
    daemon.until(lambda: held.calls)
    waiting, running = wb.history()

    assert wb.cancel(waiting.run_id[:8]).status == "cancelled"
    assert wb.cancel(running.run_id).status == "running"

    daemon.until_history("cancelled cancelled", "cancelled cancelled")
    assert (len(held.calls), wb.inbox()) == (1, [])
    with pytest.raises(Refused, match="already ended"):
        wb.cancel(running.run_id)


def test_pausing_lets_a_run_finish_and_deleting_cancels_it(wb, daemon, held):
    wb.apply(routine())
    daemon.until(lambda: held.calls)

    wb.pause("job")
    daemon.tick()
    assert not held.calls[0].cancelled
    wb.delete("job")

    daemon.until_history("cancelled cancelled")
