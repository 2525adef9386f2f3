import signal

import psutil
import pytest

from tests.runbooks.driven import FIX
from tests.support.model_server import call, say
from tests.support.trees import TREE, started, survivors

pytestmark = pytest.mark.hosts


def test_a_host_fixes_a_test_in_a_worktree_with_a_pause_on_the_way(host, driven, model, configure):
    configure(host.config(model.url))
    driven.prefix = "mcp__watchbill__runbooks__"
    model.script(driven.finishes(), call(driven.asks()), call(host.command("touch late.txt")))

    paused = driven.drive("--worktree")

    assert paused["state"] == "awaiting_instruction", paused["next"]
    assert '"finished": false' in model.requests[1].tool_results[0]
    assert len(model.requests) == 2

    driven.cli("runbook resume", f"{paused['decision']}:good")
    model.script(call(host.command(FIX)), driven.checkpoints(), driven.finishes())

    assert driven.drive(code=0)["drive"]["branch"]
    assert driven.turns == ["cancelled runbook-paused", "succeeded runbook-completed"]
    assert "the owner chose good" in model.requests[-1].text
    assert (driven.path / "app.txt").read_text() == "bad\n"


@pytest.mark.parametrize("host", ["codex"], indirect=True)
def test_a_host_that_only_claims_success_is_paused_as_after_a_spent_budget_and_a_crash(
    host, driven, model, configure, processes
):
    configure(host.config(model.url))
    model.script(say("All done, and the tests pass."))

    idle = driven.drive("--max-turns 3")

    assert idle["state"] == "blocked"
    assert "3 turns in a row made no progress" in idle["next"]
    assert driven.turns == ["succeeded ok"] * 3
    assert driven.inbox[-1] == "Runbook job: blocked"

    driven.cli("runbook resume", f"{idle['decision']}:none")
    spent = driven.drive()

    assert spent["state"] == "blocked"
    assert "The budget is spent: 3 turns." in spent["next"]

    driven.cli("runbook resume", f"{spent['decision']}:more")
    model.script(call(host.command(f"{TREE}; sleep 600")))
    command = processes.start("runbook drive job")
    started(driven.path)
    tree = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
    command.finish(signal.SIGKILL)
    assert survivors(tree, patience=20) == []
    driven.expire_leases()

    assert "what it did is unknown" in driven.drive()["next"]
    assert driven.turns[3:] == ["failed budget-spent", "unknown lease-expired"]
    (begun,) = driven.cli.json("result", driven.cli.json("history")[0]["run_id"])["tool_calls"]
    assert begun["arguments"] == host.command(f"{TREE}; sleep 600")[1]
    assert len(model.requests) == 4
