"""What is particular to DeepSeek Harness: the preset, its chat, and a bridge that must load."""

import re
import shutil

import pytest

from tests.install.hosts.seats import use
from tests.install.hosts.web import Web
from tests.support.commands import wait_until
from tests.support.hosts import DSH
from tests.support.model_server import call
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
        running = re.search(r"stop this work first: (bash-\w+)", shown)[1]

        standard = web.open(project.path, "standard")
        shown = web.type(standard, "Write.", WRITE, call(("read", {"file_path": "app.txt"})))
        denied, read = seat.requests[-1].tool_results
        assert "so write is denied" in denied
        assert "good" in read
        added = with_preset ^ set(seat.requests[0].tool_names)
        assert {name.rpartition("__")[0] for name in added} == {"mcp__watchbill"}
        assert "watchbill-forge" not in shown

        resume = f"RUNBOOK RESUME {project.handle.get().runbook.decision.id}:none"
        web.type(chosen, resume, call(("job_kill", {"job_id": running})))
        assert project.state == "awaiting_instruction"
        wait_until(lambda: not project.handle.get().jobs)
        web.type(chosen, resume)
        assert project.state == "executing"

        endings.cancel(project.handle, Ending())
        fork = web.request("session/fork", sessionId=chosen)["sessionId"]
        assert "This conversation took part" in web.type(fork, "Write.", WRITE)
        assert not (project.path / "new.txt").exists()
        web.type(standard, "Write now.", WRITE)
        assert (project.path / "new.txt").exists()


def test_no_agent_starts_when_the_bundle_is_gone(seat, model):
    seat.install()
    shutil.rmtree(seat.bundle)

    done = seat.run(*seat.headless(), prompt="Go on.")

    assert (done.returncode, model.requests) == (1, [])
    assert "watchbill-guard" in done.stderr
