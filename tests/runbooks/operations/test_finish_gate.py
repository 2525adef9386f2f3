import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runbooks.operations.test_evidence import SEEN, STATEMENT
from tests.runbooks.project import CHECK, CONTRACT, M1, M2, refusal
from tests.support.commands import wait_until
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.runbooks import tables
from watchbill.runbooks.model import drafts
from watchbill.runbooks.model.requests import Ending, Finish
from watchbill.runbooks.operations import endings, finishing, start


def runs(project):
    return len(project.handle.get().proofs.evidence)


def add_job(project, *, subagent):
    job = {"conversation": "c", "id": "j1", "label": "shell", "subagent": subagent}
    with project.instance.ledger.write() as tx:
        tx.insert(tables.jobs, [{"runbook": project.handle.key, **job}])


@pytest.fixture
def slow_check(project, tmp_path):
    """A runbook that is ready to finish, whose check now waits for `release`."""
    hold, started = tmp_path / "hold", tmp_path / "started"
    command = f"while test -e {hold}; do touch {started}; sleep 0.05; done"
    project.begin(verifications=[{**CHECK, "command": command}])
    project.checkpoint()
    project.write("app.txt", "changed")
    hold.touch()
    yield lambda: wait_until(started.exists)
    hold.unlink()


def test_finishing_gives_every_reason_at_once(project):
    project.prepare()
    assert project.finish().reasons == ("The runbook is defining, not executing.",)
    project.begin(milestones=[M1, M2])
    add_job(project, subagent=False)
    decision = project.pause(blocked=True, reason="No network.").decision

    verdict = project.finish()

    assert not verdict.finished
    assert [reason.partition(" Stop")[0] for reason in verdict.reasons] == [
        "The runbook is blocked, not executing.",
        f"The blocker {decision} is open: No network.",
        "Milestone M1 is not verified.",
        "Milestone M2 is not verified.",
        "Required verification V1, needed for AC1, has no evidence.",
        "Still running: job j1 (shell).",
    ]


@pytest.mark.slow
def test_a_check_runs_again_only_if_its_subject_has_changed(project):
    project.begin()
    project.checkpoint()
    project.write("app.txt", "bad\n")

    verdict = project.finish()
    assert (verdict.finished, verdict.state, runs(project)) == (False, "executing", 2)
    assert "V1 failed: exit 1" in verdict.reasons[0]

    project.write("app.txt", "good again\n")
    project.checkpoint(None)
    assert (project.finish().state, runs(project)) == ("completed", 3)


@pytest.mark.parametrize("change", ["input", "environment"])
@pytest.mark.slow
def test_a_check_also_runs_again_for_its_inputs_and_environment(project, monkeypatch, change):
    project.write(".gitignore", "data/\n")
    project.write("data/rows.csv", "1")
    project.begin(verifications=[{**CHECK, "inputs": ["data/*.csv"]}])
    project.checkpoint()
    if change == "input":
        project.write("data/rows.csv", "2")
    else:
        monkeypatch.setenv("TZ", "Asia/Kathmandu")

    assert (project.finish().finished, runs(project)) == (True, 2)


def test_a_statement_from_before_a_change_must_be_made_again(project):
    project.begin(verifications=[CHECK, STATEMENT], required_verification_ids=["V2"])
    project.checkpoint(verifications=["V1", SEEN])
    project.write("notes.txt", "new")

    assert "statement on V2 is from before" in project.finish().reasons[0]
    project.checkpoint(None, verifications=[SEEN])
    assert project.finish().finished


@pytest.mark.slow
def test_a_check_may_leave_a_file_but_not_keep_changing_one(project):
    project.begin(verifications=[{**CHECK, "command": "cat app.txt >> log; touch cache"}])
    project.checkpoint()
    assert "keep changing while the checks run: log." in project.finish().reasons[0]

    project.write(".gitignore", "log\n")
    (project.path / "cache").unlink()
    assert project.finish().finished


def test_the_gate_waits_for_a_subagent_but_not_for_ever(project, clock):
    project.begin()
    project.checkpoint()
    add_job(project, subagent=True)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.finish)
        wait_until(lambda: clock.advance("1s") or first.done())
        assert not first.result().finished

        second = pool.submit(project.finish)
        wait_until(lambda: project.state == "finishing")
        endings.forget_jobs(project.handle)
        assert second.result().finished


def test_a_second_call_loses_and_a_cancel_stops_the_checks(project, slow_check):
    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.finish)
        slow_check()
        assert project.finish().reasons == ("The runbook is finishing, not executing.",)
        refusal("wrong-state", project.checkpoint, None)

        endings.cancel(project.handle, Ending(reason="Enough."))

        assert "interrupted" in first.result().reasons[0]
    assert (project.state, runs(project)) == ("cancelled", 1)
    assert "did not pass the Finish Gate" in project.report("999-final")


def test_a_pause_wins_over_a_checkpoint_that_is_under_way(project, slow_check):
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(project.checkpoint, None)
        slow_check()
        refusal("checks-running", project.checkpoint, None)

        project.pause()

        refusal("checks-interrupted", checking.result)
    assert project.state == "awaiting_instruction"


@pytest.mark.slow
def test_a_crash_in_the_gate_returns_to_executing(project, slow_check, clock):
    command = [sys.executable, "-m", "watchbill", "runbook", "finish", "job", "--summary", "Done."]
    with subprocess.Popen(command, cwd=project.path) as process:
        slow_check()
        os.kill(process.pid, signal.SIGKILL)
    with project.instance.ledger.read() as tx:
        row = tx.row(tables.runbooks.select())
    assert row.state == "finishing"

    clock.jump_to(row.lease_until.isoformat())
    assert project.handle.status().state == "executing"


def test_a_callers_cancel_signal_stops_the_checks(project, slow_check):
    cancel = CancelSignal()
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(finishing.finish, project.handle, Finish(summary="Done."), cancel)
        slow_check()

        cancel.set(CancelReason.SHUTDOWN)

        assert (verdict.result().finished, verdict.result().state) == (False, "executing")


@pytest.mark.slow
def test_a_check_that_failed_at_the_gate_runs_again_once_the_files_are_fixed(project):
    project.begin()
    project.checkpoint()
    project.write("app.txt", "bad\n")
    assert not project.finish().finished
    assert not project.finish().finished

    project.write("app.txt", "good again\n")

    assert project.finish().finished
    assert [each.passed for each in project.handle.get().proofs.evidence[1:]] == [
        False,
        False,
        True,
    ]


def test_a_verification_that_is_only_named_is_the_agents_statement(project):
    contract = {key: value for key, value in CONTRACT.items() if key != "verifications"}
    contract |= {"verification_strategy": [], "decisions": [], "notification_enabled": False}
    start.draft(project.handle, drafts.around(json.dumps(contract, indent=2), "# The job"))
    project.approve(start.prepare(project.handle).challenge)
    start.begin(project.handle)
    assert "statement" in project.report("approved")
    refusal("statement-needed", project.checkpoint)

    project.checkpoint(verifications=[{"id": "V1", "passed": True, "evidence": "I read it."}])

    assert project.finish().finished
    assert "on the agent's statement alone" in project.report("final")
