"""The ledger's size, and pruning by the daemon."""

import random

import pytest
import sqlalchemy as sa

from tests.support.automations import message
from tests.support.commands import wait_until
from tests.support.receiver import Receiver
from watchbill.app.pruning import DailyPruning
from watchbill.delivery import inbox, outbox


def prunings(wb):
    return [entry.actor for entry in wb.audit() if entry.action == "prune"]


def test_doctor_gives_the_size_and_after_a_day_the_growth(wb, clock):
    wb.apply(message())
    assert wb.doctor().ledger.bytes_a_day is None
    clock.advance("4d")

    ledger = wb.doctor().ledger

    assert ledger.size_bytes > 100_000
    assert ledger.bytes_a_day == pytest.approx(ledger.size_bytes / 4, rel=0.01)


def test_a_long_result_that_is_repeated_is_stored_once(wb, clock, configure):
    def stored():
        columns = (inbox.inbox.c.text, inbox.long_texts.c.compressed, outbox.deliveries.c.text)
        with wb._ledger.read() as tx:
            return sum(
                len(value or "") for each in columns for (value,) in tx.rows(sa.select(each))
            )

    text = f"结果 {random.Random(1).randbytes(30_000).hex()}"
    with Receiver() as receiver:
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        wb.apply(message(message=text, deliver_to="ops"))
        for _ in range(3):
            wb.run("job")

    assert 0 < stored() < len(text)
    assert [each.text for each in wb.inbox()] == [text] * 3
    kept = wb.run(message("unread", message=text[::-1]))
    clock.advance("2d")
    assert wb.prune("1d").messages == 3
    (left,) = wb.inbox()
    assert (left.about, wb.read_message(left.id).text) == (kept.run_id, text[::-1])
    with wb._ledger.read() as tx:
        assert len(tx.rows(inbox.long_texts.select())) == 1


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

    assert "prune_after: Use a day or more" in cli("pending", code=2).err


@pytest.mark.slow
def test_a_daemon_prunes_by_itself(processes, cli, configure):
    configure('prune_after = "30d"')
    processes.serve()

    assert wait_until(lambda: "prune" in cli("audit").out)
    assert "The ledger takes 0." in cli("doctor").out
