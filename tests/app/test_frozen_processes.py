"""A process that is frozen or killed, with or without SQLite's lock."""

import shutil
import signal
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from tests.support.automations import ByHand, Held, agent, outcomes, provider, routine, write_toml
from tests.support.commands import PATIENCE, wait_until
from tests.support.mishaps import (
    frozen_with_the_lock,
    sleeper_of,
    sleeping_job,
    wait_for_the_end_of,
)
from tests.support.model_server import call, hold, say
from watchbill import Watchbill
from watchbill.ledger import LedgerUnavailable

pytestmark = pytest.mark.sqlite

FREEZING_DAEMON = """
import os, signal, threading, watchbill
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
daemon = watchbill.Watchbill()
threading.Thread(target=daemon.serve).start()
signal.sigwait([signal.SIGUSR1])
with daemon._ledger.write():
    os.kill(os.getpid(), signal.SIGSTOP)
threading.Event().wait()
"""


@pytest.fixture
def impatient(home, configure, model, clock, workspace):
    """It waits a third of a second for the lock."""
    configure(f"{provider(model)}[scheduler]\nduty_lease = '1s'")
    with Watchbill(home.path, clock=clock) as watchbill:
        yield watchbill


def test_a_halt_stops_work_and_names_the_process_that_has_the_lock(impatient, cli, home):
    held, daemon = Held(impatient), ByHand(impatient)
    impatient.apply(routine())
    daemon.until(lambda: held.calls)

    with frozen_with_the_lock(home.ledger_file) as holder:
        printed = cli("halt --reason Enough")
        with pytest.raises(LedgerUnavailable, match=f"process {holder.pid}"):
            daemon.tick()
        assert held.calls[0].cancelled
        assert "halt-unrecorded" in cli("doctor", code=1).out

    assert f"kill -CONT {holder.pid}" in printed.err
    daemon.until(lambda: impatient.history()[0].ended_at)
    assert [each.detail for each in impatient.audit() if each.action == "halt"] == ["Enough"]
    assert impatient.unhalt()
    daemon.tick()
    assert "halted" not in [each.code for each in impatient.health().findings]


@pytest.mark.parametrize("ending", ["succeeded", "timed_out deadline"])
def test_a_tool_call_waits_for_the_lock_within_the_time_of_its_run(
    impatient, home, model, clock, workspace, monkeypatch, ending
):
    write = ("write_file", {"path": "note.txt", "content": "x"})
    model.script(hold(call(write)), say("Done."))
    impatient.apply(agent(tools=["write_file"], limits={"timeout": "10m"}))
    refusals, lock_holder = [], impatient._ledger.lock_holder

    def noting_the_gate():
        refusals.append(threading.current_thread().name.startswith("asyncio"))
        return lock_holder()

    monkeypatch.setattr(impatient._ledger, "lock_holder", noting_the_gate)
    running = threading.Thread(target=impatient.run, args=["job"], daemon=True)
    running.start()
    model.wait_for_requests(1)

    with frozen_with_the_lock(home.ledger_file):
        model.release()
        wait_until(lambda: sum(refusals) >= 3)
        clock.advance("2m" if ending == "succeeded" else "10m")
        seen = len(refusals)
        wait_until(lambda: refusals[seen:].count(False) >= 2)
        assert not (workspace / "note.txt").exists()

    running.join(PATIENCE)
    assert outcomes(impatient) == [ending]
    assert (workspace / "note.txt").exists() == (ending == "succeeded")
    if ending == "succeeded":
        kinds = [
            line.entry.kind for line in impatient.progress(impatient.history()[0].run_id).journal
        ]
        assert [kinds.count(kind) for kind in ("request", "call", "result")] == [2, 1, 1]


@pytest.mark.slow
def test_a_halt_ends_the_commands_of_a_daemon_that_froze_with_the_lock(
    cli, processes, configure, model, home, workspace
):
    configure(f"{provider(model)}[scheduler]\nduty_lease = '1s'\ntask_lease = '1h'")
    cli("apply", write_toml(workspace / "job.toml", sleeping_job()))
    daemon = processes.start("-c", FREEZING_DAEMON, program=sys.executable)
    sleeper = sleeper_of(daemon)
    daemon.send_signal(signal.SIGUSR1)
    wait_until(daemon.is_frozen)

    assert f"kill -CONT {daemon.pid}" in cli("halt").err
    wait_for_the_end_of(sleeper)
    daemon.send_signal(signal.SIGCONT)
    wait_until(lambda: cli.json("history")[0]["ended_at"])
    assert cli.json("history")[0]["status"] == "cancelled"
    assert "halted" in cli("health", code=1).out
    assert model.requests == []


def test_a_halt_ends_the_commands_of_a_suspended_run_and_not_another_homes(
    cli, processes, configure, model, home, workspace, tmp_path
):
    configure(f"{provider(model)}[scheduler]\ntask_lease = '1h'\nduty_lease = '1h'")
    (other := tmp_path / "other").mkdir()
    shutil.copy(home.config_file, other)
    job = write_toml(workspace / "job.toml", sleeping_job())
    runs = [processes.start("run", job, env={"WATCHBILL_HOME": str(h)}) for h in (home.path, other)]
    ours, theirs = map(sleeper_of, runs)
    for run, each in zip(runs, (home.path, other), strict=True):
        with closing(sqlite3.connect(each / "ledger.db", timeout=PATIENCE)) as ledger:
            ledger.execute("BEGIN IMMEDIATE")  # So that it does not freeze with the lock.
            run.send_signal(signal.SIGSTOP)
            wait_until(run.is_frozen)

    cli("halt")

    wait_for_the_end_of(ours)
    assert theirs.status() == "sleeping"


@pytest.mark.slow
def test_doctor_does_not_call_a_frozen_or_killed_daemon_alive(cli, processes, configure):
    configure("[scheduler]\nduty_lease = '1h'")
    daemon = processes.serve()
    assert "The daemon is alive" in cli("doctor").out

    daemon.send_signal(signal.SIGSTOP)
    wait_until(daemon.is_frozen)
    assert not cli.json("doctor")["scheduler"]["daemon_alive"]

    daemon.finish(signal.SIGKILL)
    printed = cli("doctor").out
    assert ("tick-stale" in printed, "is alive" in printed) == (True, False)
