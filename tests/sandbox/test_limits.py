"""A command that runs away, and a daemon that does not run at all."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from tests.sandbox.scene import put
from tests.support.automations import agent, outcomes, provider
from tests.support.commands import wait_until
from tests.support.mishaps import frozen_with_the_lock
from tests.support.model_server import call, say
from tests.support.trees import TREE, started, survivors
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failed
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.processes import in_shell, run_program
from watchbill.base.secrets import Secrets
from watchbill.base.supervisor import HALT
from watchbill.changes.project import Project
from watchbill.config.sandbox import Allowed
from watchbill.sandbox import session
from watchbill.sandbox.planning import plan
from watchbill.sandbox.scratch import scratch_folder
from watchbill.sandbox.supervising import Standby


def test_a_command_with_too_many_processes_is_stopped(backend, confined, monkeypatch):
    monkeypatch.setattr(session, "MAX_PROCESSES", 20)

    done = confined("for i in $(seq 150); do sleep 60 & done; wait")

    assert (done.exit_code, "more than 20 processes" in done.stderr) == (137, True)


def test_a_command_that_fills_its_temporary_folder_is_stopped_and_the_space_freed(
    backend, confined, workspace, monkeypatch
):
    monkeypatch.setattr(session, "MAX_SCRATCH_BYTES", 2**20)
    filling = "for i in $(seq 300); do head -c 2000000 /dev/zero >> $TMPDIR/f; sleep 0.05; done"

    assert confined(f"{filling}; touch ended", "test -e $TMPDIR/f").exit_code == 1
    assert not (workspace / "ended").exists()


def waiting():
    ours = psutil.process_iter(["ppid", "cmdline"])
    ours = (each for each in ours if each.info["ppid"] == os.getpid())
    return [each for each in ours if "-" in (each.info["cmdline"] or ())]


def check(command, workspace, home, **terms):
    project = Project(workspace, home, Allowed(), "run-1", Secrets({}, {}), **terms)
    return project.run(command, plan(Allowed(), workspace, home), None)


def test_a_supervisor_that_stood_by_is_like_any_other(backend, workspace, home):
    async def in_turn():
        reach = plan(Allowed(), workspace, home)
        standby = Standby(reach, run_id="run-1", env={"GIVEN": "值"}, max_bytes=20_000)

        async def expected():
            standby.expect()
            (spare,) = await asyncio.to_thread(wait_until, waiting)
            return spare

        async with standby, session.Sandbox(reach) as sandbox:
            run = partial(sandbox.shell_under, standby)
            show = "cat; env | grep -v ^WATCHBILL_TREE= | sort"
            spare = await expected()  # Before the sandbox has its `HOME`.
            early = await run(show)
            assert not spare.is_running()
            assert "GIVEN=值\n" in early.stdout
            assert early == await sandbox.shell(show, **standby.options)

            (await expected()).kill()  # Nobody has noticed yet.
            assert (await run("echo again")).stdout == "again\n"

            await expected()
            LIFETIME.set(Lifetime(-0.9))  # Its terms are those of its command, not of its start.
            assert (await run("sleep 60")).exit_code == 137
            await expected()

    asyncio.run(in_turn())

    assert not waiting()


def test_a_check_with_no_sandbox_to_run_in_leaves_no_supervisor(workspace, home, monkeypatch):
    monkeypatch.setenv("WATCHBILL_SANDBOX", "none")

    async def attempt():
        with pytest.raises(Failed, match="no working sandbox"):
            await check("touch ran", workspace, home)
        return asyncio.all_tasks() - {asyncio.current_task()}, waiting()

    assert asyncio.run(attempt()) == (set(), [])
    assert not (workspace / "ran").exists()


def test_a_halt_that_reaches_a_waiting_supervisor_keeps_its_command_from_starting(workspace, home):
    async def halted():
        reach = plan(Allowed(), workspace, home)
        standby = Standby(reach, run_id="run-1", env={}, max_bytes=100)
        async with standby, session.Sandbox(reach) as sandbox:
            standby.expect()
            (spare,) = await asyncio.to_thread(wait_until, waiting)
            spare.send_signal(HALT)
            await sandbox.shell_under(standby, "touch ran")

    with pytest.raises(Failed) as stopped:
        asyncio.run(halted())
    assert stopped.value.failure.code == CancelReason.HALT
    assert not (workspace / "ran").exists()


@pytest.mark.slow
def test_a_check_times_out_while_watchbill_stands_still(workspace, home):
    async def stand_still():
        running = asyncio.create_task(check("touch begun; sleep 60", workspace, home, seconds=2))
        await asyncio.to_thread(wait_until, (workspace / "begun").exists)
        assert waiting()
        wait_until(lambda: not waiting())  # The loop does not run meanwhile.
        return await running

    done = asyncio.run(stand_still())

    assert (done.timed_out, done.exit_code) == (True, 137)


def test_a_secret_that_is_saved_anew_during_a_command_stays_hidden(backend, confined, workspace):
    put(workspace / ".env", "NAME=old")

    async def save_while_it_runs():
        waiting = "touch begun; until test -e saved; do sleep 0.02; done; sleep 1; cat .env"
        running = asyncio.create_task(asyncio.to_thread(confined, waiting))
        await asyncio.to_thread(wait_until, (workspace / "begun").exists)
        put(workspace / "draft", "NAME=new").replace(workspace / ".env")
        put(workspace / "saved")
        return await running

    done = asyncio.run(save_while_it_runs())

    assert (done.stdout, ".env" in done.stderr) == ("", True)


@pytest.mark.parametrize(
    ("terms", "code"), [({"seconds": 0}, "deadline"), ({"lease_seconds": 1}, "lease-lost")]
)
def test_a_supervisor_keeps_the_deadline_and_the_lease_by_itself(tmp_path, terms, code):
    async def stand_still():
        LIFETIME.set(Lifetime(**terms))
        command = run_program(
            in_shell(f"{TREE}; sleep 60"), cwd=tmp_path, run_id="r", env={}, max_bytes=99
        )
        running = asyncio.create_task(command)
        tree = await asyncio.to_thread(started, tmp_path)
        assert survivors(tree, patience=20) == []  # The loop does not run meanwhile.
        await running

    with pytest.raises(Failed) as stopped:
        asyncio.run(stand_still())
    assert stopped.value.failure.code == code


@pytest.mark.slow
def test_a_shell_lives_on_renewals_and_dies_under_a_frozen_daemon(
    cli, model, configure, processes, workspace, home
):
    from watchbill import Watchbill

    configure(f'[scheduler]\ntask_lease = "4s"\nduty_lease = "4s"\n{provider(model)}')
    model.script(call(("shell", {"command": f"sleep 5; {TREE}; sleep 600"})))
    with Watchbill(home.path) as owner:
        owner.apply(agent(tools=["shell"]))
        daemon = processes.serve()
        tree = started(workspace)
        assert len(tree) == 3

        daemon.send_signal(signal.SIGSTOP)
        left = survivors(tree, patience=20)
        daemon.send_signal(signal.SIGCONT)

        assert left == []
        wait_until(lambda: outcomes(owner) == ["cancelled lease-lost"], lambda: outcomes(owner))


@pytest.mark.slow
def test_a_command_outlasts_a_lock_on_the_ledger(wb, model, configure, workspace, home):
    configure(f'[scheduler]\ntask_lease = "3s"\nduty_lease = "3s"\n{provider(model)}')
    waiting = "touch begun; until test -e freed; do sleep 0.1; done; echo went on"
    model.script(call(("shell", {"command": waiting})), say("Done."))

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(wb.run, agent(tools=["shell"]))
        wait_until((workspace / "begun").exists)
        with frozen_with_the_lock(home.path / "ledger.db"):
            time.sleep(5)  # The supervisor is a process of its own, on the real clock.
        put(workspace / "freed")
        run = running.result()

    assert (run.status, "went on" in run.tool_calls[0].result) == ("succeeded", True)


def test_a_folder_left_by_a_killed_run_is_removed_and_one_in_use_is_not():
    with scratch_folder() as in_use:
        left = in_use.with_name(f"left-{time.time_ns()}")
        left.mkdir()
        for folder in (in_use, left):
            os.utime(folder, (0, 0))
        with scratch_folder():
            assert (in_use.exists(), left.exists()) == (True, False)
    assert not in_use.exists()
