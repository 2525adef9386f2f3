"""A runbook that starts from a sentence, in two commands."""

import io

import pytest

from tests.runbooks.driven import FIX, shell
from tests.support.model_server import call, say
from tests.support.repositories import commit

NEW = "runbook new job --goal '把 app.txt \"good\".' --check 'grep -q good app.txt' --check true"


@pytest.fixture(autouse=True)
def _drafted(settings, cli, workspace):
    commit(workspace, {"app.txt": "bad\n"})
    assert "watchbill runbook drive job" in cli(NEW).out


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


@pytest.mark.slow
def test_drive_shows_it_takes_the_approval_and_works_to_the_end(cli, model, workspace, typing):
    typing("y\n")
    closing = {"run_id": "job", "milestone": "M1", "outcome": "Fixed."}
    model.script(
        shell(FIX),
        call(("mcp__runbooks__runbook_checkpoint", closing)),
        call(("mcp__runbooks__runbook_finish", {"run_id": "job", "summary": "Good."})),
        say("Done."),
    )

    printed = cli("runbook drive job")

    assert "grep -q good app.txt" in printed.err.partition("Approve this")[0]
    assert "V1 passed" in printed.out
    assert (workspace / "app.txt").read_text() == "good\n"


@pytest.mark.parametrize("answer", ["", "\n", "no\n"])
def test_nothing_begins_without_a_yes(cli, typing, answer):
    typing(answer)

    assert cli.json("runbook drive job --detach", code=1)["error"]["code"] == "not-approved"
    assert len(cli.json("pending")) == 1
    assert cli.json("runbook drive job --detach --yes")["state"] == "executing"


def test_a_draft_is_not_replaced_and_a_goal_needs_a_check(cli):
    cli(NEW)

    assert "already" in cli("runbook new job --goal Other --check true", code=2).err
    assert "go together" in cli("runbook new other --goal Other", code=2).err
