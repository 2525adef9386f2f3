"""A drive's orders, and what becomes of turns that end before they reach a model."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.runbooks.project import git
from tests.support.model_server import busy
from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import outcomes
from watchbill.automations.receipts import Receipt, Settlement, diagnose
from watchbill.automations.runs import tasks
from watchbill.automations.runs.history import Run
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.failures import Failure, Phase
from watchbill.cli.session import assembled
from watchbill.ledger import LedgerUnavailable
from watchbill.policy import budgets
from watchbill.policy.windows import Window
from watchbill.runbooks.driving import after_turn, owner, sequencing, turns
from watchbill.runbooks.model.drive import Drive, Orders

NOW = datetime(2027, 3, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--preset codr", "no preset named 'codr'"),
        ("--tools read_file,shel", "Did you mean 'shell'?"),
        ("--turn-limit soon", "not a duration"),
        ("--max-turns 0", "max_turns"),
        ("--max-cost 5", "price of lab:m is not known"),
        ("--budget nightly", "no budget 'nightly'"),
        ("--budget shared --max-turns 3", "takes the place of"),
        ("--stop --detach", "no other option"),
    ],
)
@pytest.mark.slow
def test_bad_orders_are_named_and_begin_nothing(driven, options, words):
    assert words in driven.cli(f"runbook drive job {options}", code=2).err
    assert driven.state == "defining"


def test_only_the_owner_drives_and_only_what_they_approved(driven, monkeypatch):
    driven.prepare(title="Something else")
    refused = driven.cli("runbook drive job --max-cost 5", code=2).err
    assert ("is not known" in refused, "Approve this" in refused) == (True, False)
    assert driven.drive()["error"]["code"] == "not-approved"
    monkeypatch.setenv("WATCHBILL_RUN", "1")
    assert driven.drive()["error"]["code"] == "inside-run"
    assert driven.drive("--stop")["error"]["code"] == "inside-run"


def test_orders_stand_until_amended_and_the_automation_is_not_the_owners_to_run(driven):
    name = driven.drive("--detach --tools Read_File --max-tokens 8000", 0)["drive"]["automation_id"]
    driven.drive("--detach --turn-limit 5m", 0)

    definition = driven.cli.json("show", name)["definition"]
    assert [tool for tool in definition["work"]["tools"] if "__" not in tool] == ["read_file"]
    assert (definition["limits"]["timeout"], definition["limits"]["max_total_tokens"]) == (
        "5m",
        2000,
    )
    assert driven.cli.json("delete", name, code=1)["error"]["code"] == "system-owned"
    assert driven.cli.json("run", name, code=1)["diagnostic"]["code"] == "not-a-turn"

    assert driven.drive("--stop", 0)["state"] == "executing"
    assert driven.cli.json("list") == []


def test_a_fault_in_the_set_up_pauses_with_no_circuit_and_tells_the_owner(driven, settings):
    settings("[runbooks]\nnotification_tools = ['send']", key_env="LAB_API_KEY")

    for _ in range(2):
        assert "LAB_API_KEY" in driven.drive()["next"]
        driven.resume()

    assert driven.turns == ["failed missing-key"] * 2
    assert driven.inbox[1:] == ["Runbook job: blocked"] * 2
    pauses = [each for each in driven.cli.json("audit") if each["action"] == "pause"]
    assert {each["actor"] for each in pauses} == {"system:runbooks"}


def test_a_named_budget_with_no_room_pauses(driven, settings, model):
    settings("[budgets.nightly]\nruns = 0\nper = '1d'")

    status = driven.drive("--budget nightly")

    assert (status["state"], model.requests) == ("blocked", [])
    assert 'no room for another turn in the budget "nightly"' in status["next"]


def test_a_turn_gets_what_is_left_of_the_totals(driven, settings):
    settings(key_env="LAB_API_KEY")
    name = driven.drive("--detach --max-tokens 8000", 0)["drive"]["automation_id"]
    with driven.instance.ledger.write() as tx:
        definition = applied.find(tx, name).definition
        window, used = Window(tx.now, tx.now + timedelta(1)), budgets.Amount(1, 7500)
        account = str(definition.subject)
        budgets.reserve(tx, [budgets.Charge("k", account, definition.budget, window, tx.now, used)])

    driven.drive()

    assert driven.cli.json("show", name)["definition"]["limits"]["max_total_tokens"] == 500
    assert driven.turns == ["failed missing-key"]


def test_a_halt_starts_no_turn(driven):
    driven.cli("halt")
    assert driven.drive()["error"]["code"] == "halted"
    assert driven.state == "defining"


def test_the_daemon_leaves_the_next_turn_to_the_command_that_ran_the_last(driven, settings):
    settings(key_env="LAB_API_KEY")
    with assembled() as assembly:
        engine = assembly.engine
        owner.order(engine, driven.handle, {})
        with engine.write() as ctx:
            run_id = sequencing.queue(ctx, sequencing.due(driven.handle), "the command")
            task = tasks.by_id(ctx.tx, [run_id])[run_id]
            outcomes.end_unstarted(ctx, task, stopped(CancelReason.DEADLINE, Phase.WORK).failure)

        sequencing.tend(engine)
        assert driven.live_runs() == []

        owner.hand_over(driven.handle)
        sequencing.tend(engine)
        sequencing.tend(engine)
        assert len(driven.live_runs()) == 1


def test_a_worktree_needs_everything_committed_and_keeps_the_work_of_a_cancelled_runbook(driven):
    driven.write("notes.txt", "x")
    assert "notes.txt" in driven.drive("--worktree --detach")["error"]["message"]
    git(driven.path, "add", "notes.txt")
    git(driven.path, "commit", "-m", "Notes")

    site = driven.drive("--worktree --detach", 0)["drive"]["worktree"]
    driven.write(f"{site}/app.txt", "good\n")
    assert driven.checkpoint().milestones[0].state == "verified"
    assert "`watchbill runbook drive job`, puts it on" in driven.cli("runbook cancel job").out

    closed = driven.drive()
    git(driven.path, "grep", "good", closed["drive"]["branch"], "--", "app.txt")
    assert closed["next"] == "Nothing is left to do."
    assert driven.inbox[-1] == "Runbook job: worktree closed"


def test_a_worktree_that_was_deleted_is_named_and_its_runbook_can_be_cancelled(driven):
    site = driven.drive("--worktree --detach", 0)["drive"]["worktree"]
    decision = driven.pause().decision
    shutil.rmtree(site)

    error = driven.cli.json(f"runbook resume {decision}:none", code=1)["error"]

    assert f"{site}, which is gone" in error["message"]
    assert driven.cli.json("runbook cancel job")["state"] == "cancelled"
    assert not driven.drive()["drive"]["is_on"]


def failed_turn(failure, took=timedelta(minutes=1)):
    kind, code = failure.split()
    receipt = Receipt(
        failure=Failure(failure_class=kind, phase="work", code=code, message="M.", remedy="R.")
    )
    return Run.model_construct(
        run_id="r",
        scheduled_at=NOW,
        ended_at=NOW + took,
        diagnostic=diagnose(receipt, Settlement.NONE),
    )


@pytest.mark.parametrize(
    ("failure", "idle", "waits", "pauses"),
    [
        ("timeout deadline", 2, False, False),
        ("execution tool-cap", 2, False, False),
        ("execution blocked", 2, False, True),
        ("provider rate-limited", 2, True, False),
        ("provider empty-reply", 2, False, False),
        ("provider no-credit", 2, False, True),
        ("cancelled shutdown", 1, False, False),
        ("cancelled cancelled", 2, False, True),
        ("cancelled halted", 2, False, True),
        ("policy denied", 2, False, True),
    ],
)
def test_what_follows_a_second_turn_without_progress(failure, idle, waits, pauses):
    run = failed_turn(failure)
    before = Drive(orders=Orders(), automation_id="a", idle=1)

    after = after_turn.count(before, run, progressed=False, now=NOW)

    assert (after.idle, after.not_before is not None) == (idle, waits)
    assert (after_turn.pause_after(after, run) is not None) == pauses
    assert after_turn.count(before, run, progressed=True, now=NOW).idle == 0


def test_a_turn_that_waited_a_day_for_its_provider_in_vain_pauses():
    run = failed_turn("provider provider-unreachable", took=timedelta(days=1))
    assert (
        "in vain" in after_turn.pause_after(Drive(orders=Orders(), automation_id="a"), run).reason
    )


def test_a_turn_waits_for_a_ledger_that_is_away_before_it_begins(driven, settings, monkeypatch):
    locks = [LedgerUnavailable("ledger-busy", "The ledger is locked.", "Try again.")] * 2

    def last_turn(tx, automation_id):
        if locks:
            raise locks.pop()
        return ""

    monkeypatch.setattr(turns, "_last_turn", last_turn)
    settings(key_env="LAB_API_KEY")  # It is not set, which ends the turn as soon as it begins.
    driven.drive()

    assert (locks, driven.turns) == ([], ["failed missing-key"])


@pytest.mark.slow
def test_a_turn_waits_for_its_provider_and_a_cancel_ends_the_wait(driven, model):
    model.script(busy(429, type="usage_limit_reached", resets_in_seconds=10800))
    with assembled() as assembly:
        engine = assembly.engine
        owner.order(engine, driven.handle, {})
        owner.hand_over(driven.handle)
        sequencing.tend(engine)
        Coordinator(engine).drain(lambda: None)
        sequencing.tend(engine)

        (waiting,) = driven.live_runs()
        wait = waiting.not_before - waiting.scheduled_at
        assert wait > timedelta(hours=3)
        assert (driven.turns, driven.state) == (["queued None"], "executing")

        driven.cli("runbook cancel job")
        sequencing.tend(engine)
        Coordinator(engine).drain(lambda: None)
        sequencing.tend(engine)
        assert not driven.handle.get().drive.is_on


def test_turns_that_keep_meeting_a_limit_name_the_option_that_raises_it():
    drive = Drive(orders=Orders(), automation_id="a", idle=3)
    pause = after_turn.pause_after(drive, failed_turn("execution output-cut-off"))
    assert "with a higher --max-output-tokens" in pause.reason


def test_a_driven_runbook_is_answered_with_commands_and_waits_for_one(driven, settings):
    settings(key_env="LAB_API_KEY")
    paused = driven.drive()

    again = driven.cli("runbook drive job", code=1)

    assert again.err.startswith("Once you have answered, Watchbill will drive job")
    assert f"  watchbill runbook resume {paused['decision']}:none\n" in again.out
    assert "RUNBOOK RESUME" not in again.out


def test_every_order_has_an_option(cli):
    named = re.findall(r"--([\w-]+)", cli("runbook drive --help").out)
    assert {name.replace("-", "_") for name in named} >= Orders.model_fields.keys()
