"""Whole drives on the built-in runner. Each turn starts a real `watchbill mcp`."""

import signal
import subprocess

import psutil
import pytest

from tests.runbooks.driven import FIX, shell
from tests.runbooks.project import CHECK, draft_of
from tests.support.commands import wait_until
from tests.support.model_server import call, hold, say
from tests.support.receiver import Receiver
from tests.support.repositories import commit
from tests.support.trees import started
from tests.web.conftest import Callers
from tests.web.test_pages import words
from watchbill.runbooks.model.states import State
from watchbill.runbooks.operations import lease

pytestmark = pytest.mark.slow

SLEEP = "echo $$ > pid.new; mv pid.new pid; exec sleep 600"


def sleeper(folder):
    (pid,) = started(folder, "pid")
    (folder / "pid").unlink()
    return psutil.Process(pid)


def git_says(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True).strip()


def test_a_drive_pauses_for_a_decision_and_the_daemon_takes_it_to_the_end(
    driven, model, settings, processes, monkeypatch
):
    write = ("write_file", {"path": "late.txt", "content": "x"})
    model.script(driven.checkpoints(), call(driven.asks(), write))
    with Receiver() as receiver:
        monkeypatch.setenv("OPS_URL", receiver.apprise_url)
        settings('[channels.ops]\napprise_env = "OPS_URL"\n[runbooks]\ndeliver_to = "ops"')
        paused = driven.drive()
        assert f"{paused['decision']}:good" in str(receiver.requests)

    assert (paused["state"], paused["jobs"]) == ("awaiting_instruction", [])
    assert not (driven.path / "late.txt").exists()
    assert driven.turns == ["cancelled runbook-paused"]
    assert driven.cli.json("history")[0]["usage"]["input_tokens"] == 20

    # The one place under max_concurrency is taken, by work in another folder.
    settings("[scheduler]\nmax_concurrency = 1\nshutdown_grace = '1ms'")
    busy = driven.path.parent / "busy.toml"
    busy.write_text(
        f'id = "busy"\nprompt = "x"\ncontext = "{SLEEP}"\nbudget = "shared"\n'
        'schedule = {every = "1h"}'
    )
    driven.cli("apply", busy)
    daemon = processes.serve()
    other = sleeper(driven.path.parent)
    model.script(shell(FIX), driven.checkpoints(), driven.finishes())
    assert "daemon goes on" in driven.cli("runbook resume", f"{paused['decision']}:good").err
    wait_until(lambda: not driven.handle.get().drive.is_on, lambda: daemon.log)

    assert other.is_running()
    assert driven.state == "completed"
    assert "succeeded runbook-completed" in driven.turns
    assert [each["id"] for each in driven.cli.json("list")] == ["busy"]
    briefing = model.requests[-1].prompt
    assert '"desired_effect": "app.txt says good."' in briefing
    assert 'Asked "Which word?", the owner chose good: Write good.' in briefing
    assert "V1 failed: exit 1. Its output follows" in briefing
    assert "\nbad\n" in briefing


def test_an_agent_that_only_claims_success_is_paused(driven, model):
    model.script(driven.finishes(), say("All done, and the tests pass."))

    status = driven.drive()

    assert status["state"] == "blocked"
    assert "3 turns in a row made no progress" in status["next"]
    assert driven.turns == ["succeeded ok"] * 3
    assert [title for title in driven.inbox if "Proposal" not in title] == ["Runbook job: blocked"]


def test_a_drive_shows_its_steps_and_a_turn_gets_the_notes_of_the_last(driven, model):
    model.script(call(("remember", {"text": "Try app.txt."})), say("Noted."), say("Stuck."))

    printed = driven.cli("runbook drive job --tools remember,shell --max-turns 2", code=1)

    assert 'remember {"text": "Try app.txt."}' in printed.err
    assert ["Try app.txt." in each.prompt for each in model.requests] == [False, False, True]


def test_in_a_worktree_no_check_passes_on_a_file_that_would_not_be_delivered(driven, model):
    ignored = "echo '*.local' > .gitignore; echo good > a.local; ln -sf a.local app.txt"
    model.script(shell(ignored), driven.checkpoints(), say("Stuck."))

    status = driven.drive("--worktree --max-turns 1")

    assert status["verifications"][0]["passed"] is False
    assert "# The job" in model.requests[0].prompt


def test_in_place_a_check_that_needs_an_ignored_file_of_the_agents_waits_for_the_owner(
    driven, model
):
    ignored = "echo '*.local' > .gitignore; echo good > a.local; ln -sf a.local app.txt"
    model.script(shell(ignored), driven.checkpoints(), say("Stuck."))

    status = driven.drive()
    assert "passes only with the agent's changes to its check files: a.local" in status["next"]

    driven.cli("runbook resume", f"{status['decision']}:accept")
    model.script(driven.checkpoints(), driven.finishes())
    assert driven.drive(code=0)["state"] == "completed"


def test_a_spent_budget_pauses_until_the_owner_grants_more_and_a_worktree_becomes_a_branch(
    driven, model, wb
):
    model.script(shell(FIX), say("Half way."))
    status = driven.drive("--worktree --max-turns 1")

    assert "The budget is spent: 1 turn." in status["next"]
    assert driven.turns == ["succeeded ok", "failed budget-spent"]

    driven.cli("runbook resume", f"{status['decision']}:more")
    model.script(driven.checkpoints(), driven.finishes())
    branch = driven.drive(code=0)["drive"]["branch"]

    assert "Half way." in model.requests[-1].prompt
    assert f"{status['drive']['worktree']}, which is yours to change" in model.requests[-1].prompt
    assert f"{driven.path}, is the owner's checkout" in model.requests[-1].prompt
    assert git_says(driven.path, "show", f"{branch}:app.txt") == "good"
    assert (driven.path / "app.txt").read_text() == "bad\n"
    assert len(git_says(driven.path, "worktree", "list").splitlines()) == 1
    assert "Modified: `app.txt`" in driven.report("final")
    assert "failed before, passes now" in driven.report("final")

    (waiting,) = driven.cli.json("pending")
    assert "It is good now." in waiting["diff"]
    named = driven.status["next"].partition(": watchbill ")[2]
    assert "Check: failed before, passes now" in driven.cli(named).out
    assert "+good" in driven.cli("result --diff", waiting["run_id"][:8]).out
    page = words(Callers(wb).bearer().get(f"/proposals/{waiting['id']}"))
    assert [x for x in ("The runbook job", "app.txt +1 −1", "shell ×1") if x not in page] == []
    assert "Check Passesit failed before" in page
    commit(driven.path, {"other.txt": ""})
    driven.cli("approve", waiting["run_id"])
    assert (driven.path / "app.txt").read_text() == "good\n"
    assert [run["objective"] for run in driven.cli.json("history")][:2] == ["achieved", "unknown"]
    driven.cli("undo", waiting["id"])
    assert driven.cli.json("history")[0]["objective"] == "not-achieved"
    assert (driven.path / "app.txt").read_text() == "bad\n"


def test_after_a_crash_the_turn_is_unknown_and_the_owner_decides(driven, model, processes):
    model.script(shell(SLEEP))
    command = processes.start("runbook drive job")
    child = sleeper(driven.path)
    command.finish(signal.SIGKILL)
    child.wait(30)

    (begun,) = driven.cli.json("result", driven.cli.json("history")[0]["run_id"])["tool_calls"]
    assert begun["arguments"] == {"command": SLEEP}
    driven.expire_leases()
    status = driven.drive()

    assert driven.turns == ["unknown lease-expired"]
    assert status["state"] == "awaiting_instruction"
    assert "what it did is unknown" in status["next"]
    assert len(model.requests) == 1


def test_ctrl_c_ends_the_agent_and_pauses(driven, model, processes):
    model.script(shell(SLEEP))
    command = processes.start("runbook drive job --json")
    child = sleeper(driven.path)

    printed = command.finish(signal.SIGINT)

    assert (printed.code, printed.json["state"]) == (1, "awaiting_instruction")
    assert not child.is_running()


def test_a_turn_drafts_the_revision_that_the_owner_asks_for_and_can_change_nothing(driven, model):
    driven.cli("runbook begin job")
    decision = driven.pause().decision
    driven.cli("runbook revise", decision, "Check it with bash.")
    revised = draft_of(verifications=[CHECK | {"command": "bash tests/check.sh"}])
    model.script(call(driven.tool("revision_draft", text=revised)), say("Drafted."))

    status = driven.drive()

    assert (status["decision"], status["challenge"][:2]) == (decision, "R-")
    turn = driven.cli.json("history")[0]["run_id"]
    assert status["revision_draft"] == {"state": "pending", "reason": None, "turn": turn}
    assert "Check it with bash." in model.requests[0].prompt
    assert [name.rpartition("__")[2] for name in sorted(model.requests[0].tool_names)] == [
        *("list_files", "runbook_revision_draft", "runbook_status", "read_file", "search_files")
    ]


def test_the_gate_denies_changes_while_someone_else_is_finishing(driven, model, processes):
    model.script(hold(shell("touch late.txt")))
    command = processes.start("runbook drive job --max-turns 1")
    wait_until(lambda: model.requests, lambda: command.log)

    with lease.hold(driven.handle, driven.handle.get(), State.FINISHING, None):
        model.release()
        wait_until(lambda: not driven.live_runs())

    assert command.finish().code == 1
    assert driven.turns[0] == "cancelled runbook-paused"
    assert not (driven.path / "late.txt").exists()


def test_an_account_at_a_cap_reaches_the_next_turn_and_a_blocked_turn_pauses(driven, model):
    look = call(("list_files", {}))
    model.script(look, look, say("I got as far as the list."), say("BLOCKED: no database"))

    paused = driven.drive("--max-tool-calls 1")

    assert driven.turns == ["failed tool-cap", "failed blocked"]
    assert "I got as far as the list." in model.requests[-1].prompt
    assert "Nobody can answer a question" in model.requests[-1].prompt
    assert "no database" in str(paused)


def test_the_checks_of_a_driven_runbook_are_confined(driven, model):
    private = driven.path.parent / "private.txt"
    private.write_text("good kumquats")
    model.script(shell(f"ln -sf {private} app.txt"), driven.checkpoints(), say("Stopped."))

    driven.drive("--max-turns 1")

    told = model.requests[-1].tool_results[-1]
    assert (f"The sandbox hides {private}." in told, "kumquats" in told) == (True, False)
