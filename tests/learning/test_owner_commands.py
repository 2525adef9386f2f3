"""What the owner's commands keep in the ledger, and what they say."""

import pytest

from tests.support.automations import agent, message, provider
from watchbill.app import restoring
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.operations.agent import AgentOperations

SECRET = "sk-never-to-be-stored"


def propose(owner, workspace, id="tea"):
    operations = AgentOperations(owner.wb._engine, Scope(str(workspace), "default"))
    work = {"name": None, "prompt": None, "message": "Tea.", "tools": ()}
    return operations.propose(automation_id=id, schedule={"every": "1d"}, **work).id


def unread(owner):
    return [each.title for each in owner.wb.inbox(unread_only=True)]


def test_a_runs_objective_is_in_its_json(owner):
    owner.apply(message())
    judged = owner.run(verdict="partial")
    assert owner.cli.json("run job")["objective"] == "unknown"
    owner.wb.run("job", preview=True)

    assert [row["objective"] for row in owner.cli.json("history")] == [None, "unknown", "partial"]
    assert owner.cli.json("result", judged)["objective"] == "partial"
    assert [run.objective for run in owner.wb.history()] == [None, "unknown", "partial"]


@pytest.mark.parametrize(
    "line", ["halt --reason", "reject {proposal} --reason", "goal add launch --deadline 1d"]
)
def test_a_secret_that_the_owner_types_is_not_kept(owner, workspace, line):
    owner.home.secrets_file.write_text(f"LAB_KEY={SECRET}")

    owner.cli(line.format(proposal=propose(owner, workspace)), f"It is {SECRET}.")

    tables = ("audit", "proposals", "inbox", "goals")
    kept = repr([owner.sql(f"SELECT * FROM {table}") for table in tables])
    assert (SECRET in kept, "[redacted LAB_KEY]" in kept) == (False, True)


def test_unreadable_secrets_do_not_stop_a_halt(owner):
    owner.home.secrets_file.mkdir()

    assert SECRET not in owner.cli("halt --json --reason", SECRET).out
    assert "halted" in owner.findings()


def test_with_no_daemon_an_expired_proposal_leaves_the_unread_messages(owner, workspace):
    propose(owner, workspace)
    owner.clock.advance("25h")

    fresh = propose(owner, workspace, "coffee")

    assert unread(owner) == [f"Proposal {fresh} is pending"]
    assert "Create the automation coffee" in owner.cli("inbox").out


@pytest.mark.sqlite
def test_after_a_restore_no_message_asks_for_a_void_proposal(owner, workspace, tmp_path):
    proposal = propose(owner, workspace)

    restoring.restore(owner.home, owner.wb.backup(tmp_path / "copy.db"), owner.clock)

    assert (unread(owner), owner.titles()) == ([], [f"Proposal {proposal} is conflicted"])


def test_why_gives_one_remedy_for_an_open_circuit(owner, configure):
    configure(provider(owner.model, "LAB_KEY"))
    owner.wb.apply(agent())
    owner.later()
    owner.later("1h")

    shown = owner.cli("why job").out

    assert "1 recent slot was skipped" in shown
    assert (shown.count("Set LAB_KEY"), shown.count("watchbill probe job")) == (1, 1)
