"""A clock that is set back, a full disk and a locked ledger."""

import random
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.support.automations import ByHand, message, outcomes, routine
from watchbill.app.daemon import Daemon
from watchbill.app.maintenance import Chore
from watchbill.automations.tables import definitions, occurrences
from watchbill.ledger import LedgerUnavailable


def test_a_clock_that_is_set_back_does_not_keep_a_dead_process_running(wb, clock, daemon, held):
    wb.apply(routine())
    daemon.tick()

    clock.jump_to("2027-03-01T03:00Z")
    ByHand(wb).tick()

    assert outcomes(wb) == ["unknown lease-expired"]


def test_a_clock_that_is_set_back_costs_a_living_process_nothing(wb, clock, daemon, held):
    wb.apply(routine())
    daemon.tick()

    clock.jump_to("2027-03-01T03:00Z")
    for _ in range(3):
        daemon.tick()
        clock.advance("6s")
    held.release()

    daemon.until_history("succeeded")


def test_an_outage_is_recorded_though_it_begins_at_a_slot_that_came_twice(wb, clock):
    wb.apply(message())
    clock.advance("1h")
    wb.drain()
    clock.jump_to("2027-03-01T06:30Z")
    wb.pause("job")
    wb.resume("job")

    clock.jump_to("2027-03-01T10:00Z")
    wb.drain()

    with wb._ledger.read() as tx:
        gaps = tx.rows(occurrences.select().where(occurrences.c.skip_reason == "misfire"))
    assert f"{max(gap.last_slot for gap in gaps):%H:%M}" == "09:00"


@pytest.mark.sqlite
def test_a_disk_that_fills_under_a_result_loses_nothing(wb, daemon, held):
    most_pages = None

    @sa.event.listens_for(wb._ledger._engine, "begin")
    def limit_the_size(connection):
        connection.exec_driver_sql(f"PRAGMA max_page_count = {most_pages or 10**9}")

    noise = random.Random(1).randbytes(200_000).hex()  # Which compression leaves large.
    wb.routine("long")(lambda run: held(run) + noise)
    wb.apply(routine(routine="long"))
    daemon.tick()
    with daemon.frozen_until_work_ends():
        held.release()

    most_pages = 1  # Which SQLite takes to mean as many as it has.
    with pytest.raises(LedgerUnavailable, match="full"):
        daemon.tick()
    assert outcomes(wb) == ["running"]

    most_pages = None
    daemon.until_history("succeeded")
    assert wb.result(wb.history()[0].run_id).output == "done" + noise


@pytest.mark.sqlite
def test_nothing_commits_after_a_full_disk_even_if_the_caller_goes_on(ledger):
    def step():
        with ledger.write() as tx:
            tx.execute(sa.text("PRAGMA max_page_count = 1"))
            with suppress(Exception), tx.savepoint():
                tx.insert(definitions, [{"digest": "large", "body": "x" * 1_000_000}])
            tx.insert(definitions, [{"digest": "small", "body": "x"}])

    with pytest.raises(LedgerUnavailable):
        step()

    with ledger.read() as tx:
        assert tx.rows(definitions.select()) == []


def test_chores_wait_quietly_for_a_ledger_that_cannot_be_used(wb, caplog):
    tried = []

    def chore():
        tried.append(True)
        raise LedgerUnavailable("ledger-unavailable", "It is locked.", "Try again.")

    chores = [Chore("tidying", timedelta(seconds=seconds), chore) for seconds in (5, 10)]
    Daemon(replace(wb._assembly, chores=chores)).drain()

    assert len(tried) == 1
    assert "It is locked." in caplog.text
    assert "Traceback" not in caplog.text
