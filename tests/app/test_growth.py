"""The ledger's size, and pruning by the daemon."""

import pytest

from tests.support.automations import message
from tests.support.commands import wait_until
from watchbill.app.pruning import DailyPruning


def prunings(wb):
    return [entry.actor for entry in wb.audit() if entry.action == "prune"]


def test_doctor_gives_the_size_and_after_a_day_the_growth(wb, clock):
    wb.apply(message())
    assert wb.doctor().ledger.bytes_a_day is None
    clock.advance("4d")

    ledger = wb.doctor().ledger

    assert ledger.size_bytes > 100_000
    assert ledger.bytes_a_day == pytest.approx(ledger.size_bytes / 4, rel=0.01)


def test_old_results_go_only_when_asked_and_then_daily(wb, instance, clock, configure):
    old, pruning = wb.run(message("old")), DailyPruning(instance)
    clock.advance("400d")
    new = wb.run(message("new"))
    pruning.tend()
    assert wb.result(old.run_id).output

    configure('prune_after = "30d"')
    pruning.tend(), pruning.tend()
    assert [bool(wb.result(run.run_id).output) for run in (old, new)] == [False, True]
    assert prunings(wb) == ["daemon"]

    clock.advance("31d")
    pruning.tend()
    assert not wb.result(new.run_id).output


def test_minutes_that_may_mean_months_are_refused(cli, configure):
    configure('prune_after = "6m"')

    assert "prune_after: Use a day or more" in cli("list", code=2).err


@pytest.mark.slow
def test_a_daemon_prunes_by_itself(processes, cli, configure):
    configure('prune_after = "30d"')
    processes.serve()

    assert wait_until(lambda: "prune" in cli("audit").out)
    assert "The ledger takes 0." in cli("doctor").out
