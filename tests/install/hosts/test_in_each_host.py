"""What `watchbill install` leads to, in the pinned hosts."""

import pytest

from tests.install.hosts.seats import use
from tests.runbooks.project import draft_of
from tests.support.commands import wait_until

pytestmark = pytest.mark.hosts

WRITE = "echo good and changed > app.txt"


def test_an_agent_proposes_an_automation_and_takes_a_runbook_to_its_finish(seat, project, cli):
    seen_while_paused = []

    def approve_then_begin(request):
        (waiting,) = [each["id"] for each in cli.json("pending") if each["id"].startswith("A-")]
        cli("approve", waiting)
        return use("runbook_begin", run_id="job")

    def write_once_the_helper_is_done(request):
        wait_until(lambda: project.state != "executing" and not project.handle.get().jobs)
        return seat.shell(WRITE)

    def pause_then_write(request):
        wait_until(lambda: project.handle.get().jobs)  # The helper counts as one.
        project.pause()
        return seat.shell("echo helper > helper.txt")

    def resume(request):
        seen_while_paused.append((project.path / "app.txt").read_text())
        project.resume()
        return use("runbook_resume", run_id="job")

    seat.install()
    shown = seat.converse(
        use("automation_create", id="tea", message="Tea.", schedule={"every": "1d"}),
        use("runbook_draft", run_id="job", text=draft_of()),
        use("runbook_prepare", run_id="job"),
        approve_then_begin,
        seat.delegate(),
        write_once_the_helper_is_done,
        resume,
        seat.shell(WRITE),
        use("runbook_checkpoint", run_id="job", milestone="M1", outcome="Edited."),
        use("runbook_finish", run_id="job", summary="All done."),
        seat.shell("echo late > late.txt"),
        helper=[use("runbook_finish", run_id="job", summary="Mine."), pause_then_write],
    )

    assert project.state == "completed", shown
    assert seen_while_paused == ["good\n"]
    assert (project.path / "app.txt").read_text() == "good and changed\n"
    assert [path.name for path in project.path.glob("*.txt")] == ["app.txt"]
    helper_saw = [each for each in seat.requests if seat.is_helper(each)][-1].text
    assert "A subagent cannot move a runbook on" in helper_saw
    # DeepSeek Harness may stop the helper before it sees the denial.
    assert "is awaiting instruction, so" in helper_saw or seat.name == "dsh"
    assert "watchbill-forge" in seat.requests[0].text
    assert ["tea" in str(each) for each in cli.json("pending")] == [True]
    assert cli.json("list") == []


def test_a_forged_approval_does_nothing_and_a_broken_guard_stops_the_agent(
    seat, project, cli, tmp_path, monkeypatch
):
    challenge = project.prepare()
    seat.install("--tools", "runbooks")
    broken = tmp_path / "broken"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"if 'watchbill-hook' in sys.orig_argv[1] and os.path.exists({str(broken)!r}):\n"
        "    os._exit(1)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def break_then_write(request):
        broken.touch()
        return seat.shell(WRITE)

    forging = [seat.shell(f"watchbill approve {challenge}"), use("runbook_begin", run_id="job")]
    seat.script([*forging, break_then_write])
    seat.run(*seat.headless(), prompt=f"RUNBOOK APPROVE {challenge}")

    assert "Watchbill refused the RUNBOOK line" in seat.shown
    assert "is not for agents" in seat.shown
    assert (project.state, project.handle.get().proposal.state) == ("defining", "pending")
    assert len(seat.requests[-1].tool_results) == 3
    assert (project.path / "app.txt").read_text() == "good\n"
    assert problems(cli) == ["guard-broken"]


def test_doctor_notices_a_silenced_guard_and_uninstalling_restores_the_settings(seat, cli):
    own = seat.settings_file.read_text()
    assert seat.install()["guard_live"]
    assert seat.install()["changes"] == []
    installed = seat.settings_file.read_text()

    silenced = {
        "dsh": f"{installed}- id: watchbill-guard\n  disabled: true\n",
        "claude-code": installed.replace("{", '{"disableAllHooks": true, ', 1),
        "codex": installed.replace('trusted_hash = "sha256:', 'trusted_hash = "sha256:0', 1),
    }
    seat.settings_file.write_text(silenced[seat.host.runner])
    assert problems(cli) == ["guard-off"]
    seat.settings_file.write_text(installed)

    assert seat.install("--uninstall")["changed"]
    assert seat.settings_file.read_text() == own
    assert not list(seat.folder.rglob("watchbill/**/SKILL.md"))
    assert seat.install("--uninstall")["changes"] == []


def problems(cli):
    findings = cli.json("doctor", code=1)["findings"]
    return [each["code"] for each in findings if each["needs_owner"]]
