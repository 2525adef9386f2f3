import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.hooks.hosts import Conversation
from watchbill.base.home import Home
from watchbill.hooks.main import answer, find_home
from watchbill.ledger import postgresql
from watchbill.runbooks.guard import ledger
from watchbill.runbooks.model.states import State
from watchbill.runbooks.operations import endings, lease

SUBAGENT = {"agent_id": "a30361d9", "agent_type": "general-purpose"}
PATCH = "*** Begin Patch\n*** Add File: {}\n+one\n*** End Patch"


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_pause_denies_all_but_reading_and_names_the_way_out(project, home, configure, host):
    configure('[runbooks]\nnotification_tools = ["notify"]')
    chat = Conversation(home, project.path / "tests", host)
    project.begin()
    assert chat.call("Bash", {"command": "ls"}) == {}
    decision = project.pause().decision

    assert f"RUNBOOK RESUME {decision}:none" in chat.shell()
    assert chat.shell(**SUBAGENT)
    changing = ["Write", "apply_patch", "Agent", "collaborationspawn_agent", "exec", "CronCreate"]
    assert all(chat.denial(tool) for tool in [*changing, "mcp__other__Read", "Unheard"])
    spared = ["Read", "Grep", "TaskOutput", "TaskStop", "mcp__chat__notify"]
    own = ["mcp__watchbill__runbook_status", "mcp__plugin_watchbill_watchbill__runbook_resume"]
    assert not any(chat.denial(tool) for tool in spared + own)

    project.resume()
    assert chat.shell() is None


def test_a_pause_follows_a_conversation_and_its_forks_out_of_the_workspace(
    project, chat, home, tmp_path
):
    project.begin()
    chat.shell()
    chat.folder = tmp_path / "elsewhere"
    chat.shell()
    project.pause()
    fork, stranger = (Conversation(home, chat.folder) for _ in range(2))
    fork.send("SessionStart", source="fork")
    stranger.send("SessionStart", source="startup")

    assert chat.shell()
    assert chat.shell(**SUBAGENT)
    assert fork.shell()
    assert stranger.shell() is None


def test_a_pause_covers_an_agent_that_reaches_in_from_outside(project, home, tmp_path):
    project.begin()
    project.pause()
    outsider = Conversation(home, tmp_path / "project-two")

    assert outsider.denial("Write", {"file_path": str(project.path / "app.txt")})
    assert outsider.denial("apply_patch", {"command": PATCH.format("../project/a")})
    assert outsider.shell("cd .. && cd project && make")
    assert outsider.denial("Write", {"file_path": "app.txt"}) is None


def test_conversations_that_took_part_stay_closed_until_released(project, chat, home):
    project.begin()
    reader = Conversation(home, project.path)
    reader.call("Read")
    chat.shell()
    project.checkpoint()
    project.finish()
    fork = Conversation(home, project.path)
    fork.send("SessionStart", source="fork")

    assert "RUNBOOK RELEASE" in chat.shell()
    assert fork.shell()
    assert reader.shell() is None
    endings.release(project.handle)
    assert (chat.shell(), fork.shell()) == (None, None)


def test_approving_a_new_runbook_frees_them_too(project, chat):
    project.begin()
    chat.shell()
    project.checkpoint()
    project.finish()
    project.use("next-job")

    assert chat.denial("mcp__watchbill__runbook_draft") is None
    challenge = project.prepare()
    assert chat.shell()
    assert "accepted" in chat.say(f"RUNBOOK APPROVE {challenge}")
    assert chat.shell() is None


def test_finishing_fences_changes_only_while_its_lease_lasts(project, chat, clock):
    project.begin()
    for now, is_denied in [
        (datetime(2999, 1, 1, tzinfo=UTC), True),
        (datetime(2001, 1, 1, tzinfo=UTC), False),
    ]:
        clock.jump_to(now.isoformat())
        with lease.hold(project.handle, project.handle.get(), State.FINISHING, None):
            assert bool(chat.shell()) == is_denied


def test_a_subagent_cannot_call_the_life_cycle_tools(chat):
    assert "subagent" in chat.denial("mcp__watchbill__runbook_begin", **SUBAGENT)
    assert "subagent" in chat.shell("watchbill runbook finish job --summary x", **SUBAGENT)
    assert chat.denial("mcp__watchbill__runbook_status", **SUBAGENT) is None


@pytest.mark.parametrize("damage", ["garbled", "gone"])
def test_without_the_ledger_it_denies_where_a_runbook_stands(project, chat, home, tmp_path, damage):
    project.begin()
    chat.shell()
    project.instance.close()
    for file in (home.ledger_file, home.config_file):
        file.write_text("x" * 5000)
        if damage == "gone":
            file.unlink()
    chat.folder = tmp_path / "elsewhere"

    assert "watchbill doctor" in Conversation(home, project.path).shell()
    assert chat.shell()
    assert chat.denial("Read") is None
    assert Conversation(home, chat.folder).call("Bash") == {}


@pytest.mark.parametrize("event", [b"", b"[]", b'{"hook_event_name": "PreToolUse"}', b"[" * 10**5])
def test_an_unreadable_event_is_denied_only_where_a_runbook_stands(
    project, home, monkeypatch, event
):
    monkeypatch.chdir(project.path)
    assert answer("codex", str(home.path), event) == {}

    project.prepare()
    output = answer("codex", str(home.path), event)
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_jobs_are_counted_from_the_host(project, chat):
    project.begin()
    chat.call("Bash", {"command": "make", "run_in_background": True})
    chat.send("SubagentStart", **SUBAGENT)
    assert len(project.handle.status().jobs) == 2

    chat.send("SubagentStop", **SUBAGENT)
    chat.stop(tasks=[{"id": "b1", "type": "shell", "status": "running", "command": "make"}])
    assert project.handle.status().jobs == ("job b1 (shell)",)
    chat.send("SessionEnd")
    assert project.handle.status().jobs == ()


def test_a_turn_is_kept_going_once_to_stop_jobs_tell_the_owner_or_finish(project, chat):
    project.begin()
    chat.shell()
    assert chat.stop() == {}

    line = f"RUNBOOK RESUME {project.pause().decision}:none"
    assert chat.stop(f"I have paused. Send `{line}`.") == {}
    kept = chat.stop(tasks=[{"id": "b1", "type": "shell"}])
    assert kept["decision"] == "block"
    assert "stop this work first: b1" in kept["reason"]
    assert line in kept["reason"]
    assert chat.stop() == {}

    project.resume()
    project.checkpoint()
    assert chat.send("Stop", stop_hook_active=True) == {}
    assert "runbook_finish" in chat.stop()["reason"]


@pytest.mark.sqlite
@pytest.mark.parametrize("with_runbook", [False, True])
def test_the_allow_path_is_silent_and_loads_only_a_light_standard_library(
    project, chat, with_runbook
):
    if with_runbook:
        project.begin()
    script = "import sys; from watchbill.hooks.main import main; main(); print(*sys.modules)"
    root = sys.modules["watchbill"].__path__[0] + "/.."
    event = chat.payload("PreToolUse", tool_name="Bash", tool_input={"command": "ls ./src"})

    done = subprocess.run(
        [sys.executable, "-S", "-c", f"import sys; sys.path.append({root!r}); {script}", "codex"],
        input=json.dumps(event),
        capture_output=True,
        text=True,
        check=True,
    )

    assert done.stdout.startswith("sys ")
    loaded = {name.partition(".")[0] for name in done.stdout.split()} - {"__main__", "watchbill"}
    assert loaded <= sys.stdlib_module_names - {"typing", "dataclasses", "pathlib"}


@pytest.mark.parametrize("setting", [{}, {"XDG_DATA_HOME": "/data"}, {"WATCHBILL_HOME": "~/w"}])
def test_the_hook_agrees_with_the_rest_on_the_home_and_the_lock(monkeypatch, setting):
    monkeypatch.delenv("WATCHBILL_HOME")
    for name, value in setting.items():
        monkeypatch.setenv(name, value)

    assert find_home() == str(Home.find().path)
    assert ledger.WRITER_LOCK == postgresql._WRITER_LOCK
