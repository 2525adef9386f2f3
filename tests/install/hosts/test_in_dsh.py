"""What is particular to DeepSeek Harness: the preset, its chat, and a bridge that must load."""

import json
import shutil
from contextlib import suppress

import psutil
import pytest

from tests.install.hosts.seats import use
from tests.install.hosts.web import Web
from tests.runbooks.project import draft_of
from tests.support.commands import wait_until
from tests.support.hosts import DSH
from tests.support.model_server import call, say
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.operations import endings

pytestmark = pytest.mark.hosts

WRITE = call(("write", {"file_path": "new.txt", "content": "x"}))


@pytest.fixture
def host(account):
    return DSH


def test_the_preset_has_the_tools_the_page_can_approve_and_all_are_guarded(
    seat, project, tmp_path, monkeypatch
):
    challenge = project.prepare()
    seat.install()
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    job = {"command": "sleep 600", "description": "Wait", "run_in_background": True}

    with Web(seat, tmp_path / "web.log") as web:
        chosen = web.open(project.path, "watchbill")
        shown = web.type(
            chosen,
            f"RUNBOOK APPROVE {challenge}",
            use("runbook_begin", run_id="job"),
            call(("bash", job)),
            use("runbook_request_instruction", run_id="job", reason="Which way?"),
        )
        with_preset = set(seat.requests[0].tool_names)
        assert project.state == "awaiting_instruction", seat.requests[-1].tool_results
        assert "Watchbill stopped this work: bash-" in shown
        assert not project.handle.get().jobs

        standard = web.open(project.path, "standard")
        shown = web.type(standard, "Write.", WRITE, call(("read", {"file_path": "app.txt"})))
        denied, read = seat.requests[-1].tool_results
        assert "so write is denied" in denied
        assert "good" in read
        added = with_preset ^ set(seat.requests[0].tool_names)
        assert {name.rpartition("__")[0] for name in added} == {"mcp__watchbill"}
        assert "watchbill-forge" not in shown

        resume = f"RUNBOOK RESUME {project.handle.get().runbook.decision.id}:none"
        web.type(chosen, resume)
        assert project.state == "executing"

        endings.cancel(project.handle, Ending())
        fork = web.request("session/fork", sessionId=chosen)["sessionId"]
        assert "This conversation took part" in web.type(fork, "Write.", WRITE)
        assert not (project.path / "new.txt").exists()
        web.type(standard, "Write now.", WRITE)
        assert (project.path / "new.txt").exists()


def code(*calls):
    """A step under PTC, in which a program makes the calls."""
    lines = [f"console.log(await tools.{name}({json.dumps(given)}));" for name, given in calls]
    return call(("run_code", {"code": "\n".join(lines), "description": "Work"}))


def runbook(tool, **arguments):
    return f"mcp__watchbill__runbook_{tool}", {"run_id": "job", **arguments}


def sleep(seconds, **more):
    return "bash", {"command": f"sleep {seconds}", "description": "Wait", **more}


def sleeping():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "sleep" and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.cmdline()[1])
    return sorted(found)


def test_under_ptc_a_paused_agent_reads_and_revises_but_runs_no_code(seat, project, tmp_path):
    project.approve(project.prepare())
    seat.install()

    with Web(seat, tmp_path / "web.log") as web:
        session = web.open(project.path, "watchbill-ptc")
        web.type(
            session,
            "Begin.",
            code(runbook("begin"), runbook("request_instruction", reason="Which way?")),
            call(("read", {"file_path": "app.txt"})),
            code(("write", {"file_path": "new.txt", "content": "x"})),
            WRITE,
        )
        working, paused = seat.requests[:2]
        _, read, program, write = seat.requests[-1].tool_results
        assert working.tool_names == ["run_code"]
        assert {"read", "grep", runbook("revision_draft")[0]} <= set(paused.tool_names)
        assert not {"run_code", "bash", "write", "edit", "subagent"} & set(paused.tool_names)
        assert "good" in read
        assert "run_code" in program
        assert "so write is denied" in write
        assert not (project.path / "new.txt").exists()

        revise = f"RUNBOOK REVISE {project.handle.get().runbook.decision.id}\nRename it."
        web.type(session, revise, call(runbook("revision_draft", text=draft_of(non_goals=["No."]))))
        challenge = project.handle.get().runbook.challenge
        project.approve(challenge)
        read = call(("read", {"file_path": "app.txt"}))
        write = code(("write", {"file_path": "new.txt", "content": "x"}))
        web.type(session, f"RUNBOOK RESUME {challenge}", read, write)
        assert seat.requests[-1].tool_names == ["run_code"]
        assert (project.path / "new.txt").exists()


@pytest.mark.parametrize("ending", ["the owner pauses", "the agent finishes"])
def test_pausing_and_finishing_stop_jobs_and_subagents(seat, project, tmp_path, ending):
    project.begin()
    project.checkpoint()
    seat.install()

    def end(request):
        wait_until(lambda: sleeping() == ["601", "602"], sleeping)
        return say("Waiting.") if "pauses" in ending else use("runbook_finish", **finish)

    finish = {"run_id": "job", "summary": "All done."}
    background = call(sleep(601, run_in_background=True))
    with Web(seat, tmp_path / "web.log") as web:
        session = web.open(project.path, "watchbill")
        web.type(session, "Go.", background, seat.delegate(), end, helper=[call(sleep(602))])
        if "pauses" in ending:
            assert sleeping() == ["601", "602"]
            project.pause()

        wait_until(lambda: not sleeping() and not project.handle.get().jobs, sleeping)
        assert project.state == ("awaiting_instruction" if "pauses" in ending else "completed")


def test_no_agent_starts_when_the_bundle_is_gone(seat, model):
    seat.install()
    shutil.rmtree(seat.bundle)

    done = seat.run(*seat.headless(), prompt="Go on.")

    assert (done.returncode, model.requests) == (1, [])
    assert "watchbill-guard" in done.stderr
