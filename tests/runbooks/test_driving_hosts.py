import pytest

from tests.runbooks.driven import MEND
from tests.support.model_server import call

pytestmark = pytest.mark.hosts


def test_a_host_mends_a_test_in_a_worktree_with_a_pause_on_the_way(host, driven, model, configure):
    configure(host.config(model.url))
    driven.prefix = "mcp__watchbill__runbooks__"
    model.script(driven.finishes(), call(driven.asks()), call(host.command("touch late.txt")))

    paused = driven.drive("--worktree")

    assert paused["state"] == "awaiting_instruction", paused["next"]
    assert '"finished": false' in model.requests[1].tool_results[0]
    assert len(model.requests) == 2

    driven.cli("runbook resume", f"{paused['decision']}:good")
    model.script(call(host.command(MEND)), driven.checkpoints(), driven.finishes())

    assert driven.drive(code=0)["drive"]["branch"]
    assert driven.turns == ["cancelled runbook-paused", "succeeded runbook-completed"]
    assert "the owner chose good" in model.requests[-1].text
    assert (driven.path / "app.txt").read_text() == "bad\n"
