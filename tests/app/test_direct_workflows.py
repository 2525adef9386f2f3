"""Briefs and trials are runs in the ledger like any other."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.forge.driver import QUESTION, Forge, answer
from tests.support.automations import outcomes
from tests.support.commands import Processes
from tests.support.model_server import hold
from tests.workflows.scripted import ScriptedWorkflows
from watchbill import Watchbill
from watchbill.app.direct_workflows import Caller, run_for_agent
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.runs import history
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import Refused
from watchbill.workflows.programs.registry import find_workflow

BRIEF = "brief alpha.md beta.md --topic Plans --dimension cost --dimension risk"
TRIAL = """
from tests.app.test_direct_workflows import Watchbill, trial
trial(Watchbill(), {workspace!r})
"""


@pytest.fixture
def scripted(home, model, tmp_path, monkeypatch):
    scripted = ScriptedWorkflows(home, model, tmp_path / "work")
    monkeypatch.chdir(scripted.workspace)
    return scripted


@pytest.fixture
def forge(cli, configure, model, home, workspace):
    return Forge(cli, configure, model, home, workspace)


def trial(wb, workspace, cancel=None):
    caller = Caller(Path(workspace), "default", "forge_trial", "trials")
    workflow = find_workflow("ticket-triage")
    return run_for_agent(wb._engine, workflow, QUESTION, caller, cancel or CancelSignal())


def test_a_brief_is_in_the_history_the_totals_and_the_audit_and_needs_no_budget(scripted, cli):
    scripted.configure("prices.scripted = { input = 1000, output = 1000 }")

    record = cli.json(BRIEF)

    with Watchbill() as wb:
        (run,) = wb.history("workflow:source-brief")
        assert (run.run_id, run.status, run.mode) == (record["run_id"], "succeeded", "direct")
        assert (run.usage.cost, run.diagnostic.budget) == (pytest.approx(0.045), "none")
        assert wb.scorecards()[0].total.cost == pytest.approx(0.045)
        assert run.run_id in wb.audit()[0].detail
        assert "Plans compared" in wb.result(run.run_id).output
        assert "euros" not in wb.result(run.run_id).definition.model_dump_json()
        assert wb.inbox() == wb.list() == []
        with wb._ledger.read() as tx:
            assert history.ended(tx, 9, scope=Scope(str(scripted.workspace), "default")) == []
    assert "Plans compared" in cli("briefs show", run.run_id[:8]).out


@pytest.mark.parametrize("code", ["halted", "cancelled"])
@pytest.mark.slow
def test_a_brief_can_be_stopped_from_another_terminal(scripted, tmp_path, code):
    scripted.model.script(hold())

    with closing(Processes(tmp_path)) as processes, Watchbill() as wb:
        process = processes.start(BRIEF, "--json")
        scripted.model.wait_for_requests(2, timeout=60)
        wb.halt() if code == "halted" else wb.cancel(wb.history()[0].run_id)
        printed = process.finish()

        assert (printed.code, printed.json["failure"]["code"]) == (1, code)
        assert outcomes(wb) == [f"cancelled {code}"]


def test_a_halt_refuses_a_brief_and_a_trial(forge, cli, workspace):
    (workspace / "a.md").write_text("Text.")
    ref = forge.validate()
    cli("halt")

    refusals = [
        cli.json("brief a.md --topic T --dimension d", code=1),
        forge.trial(ref, QUESTION, code=1),
    ]

    assert [each["error"]["code"] for each in refusals] == ["halted", "halted"]
    assert forge.model.requests == []


def test_a_brief_has_a_time_limit(scripted, cli):
    scripted.model.script(hold())

    record = cli.json(BRIEF, "--timeout=20ms", code=1)

    assert (record["status"], record["failure"]["code"]) == ("cancelled", "deadline")
    assert cli.json("history")[0]["status"] == "timed_out"


def test_an_agent_that_goes_away_cancels_its_run(forge, wb, workspace):
    forge.model.script(hold())
    cancel = CancelSignal()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(trial, wb, workspace, cancel)
        forge.model.wait_for_requests(1)
        cancel.set(CancelReason.OWNER)

    assert (running.result().status, outcomes(wb)) == ("cancelled", ["cancelled cancelled"])


@pytest.mark.slow
def test_a_crash_frees_the_reservation_of_an_agents_run(forge, clock, workspace, pytestconfig):
    forge.configure('[budgets.trials]\nruns = 9\ntokens = 1000\nper = "month"')
    forge.model.script(hold())
    code = TRIAL.format(workspace=str(workspace))
    with subprocess.Popen([sys.executable, "-c", code], cwd=pytestconfig.rootpath) as process:
        try:
            forge.model.wait_for_requests(1, timeout=60)
        finally:
            process.send_signal(signal.SIGKILL)
    forge.model.script(answer)

    with Watchbill() as wb:
        clock.jump_to(wb.history()[0].started_at.isoformat())
    with Watchbill(clock=clock) as wb:
        given_up = CancelSignal()
        given_up.set(CancelReason.OWNER)
        with pytest.raises(Refused, match="did not run"):  # It would wait for the reservation.
            trial(wb, workspace, given_up)
        clock.advance("2m")

        assert trial(wb, workspace).status == "succeeded"
        assert "unknown lease-expired" in outcomes(wb)
