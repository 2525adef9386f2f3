import pytest

from tests.support.automations import ByHand, agent, write_toml
from tests.support.model_server import fail, say
from watchbill.app import restoring


def good_run(owner):
    return owner.run(agent(), "achieved")


def approve(owner, run, *more):
    owner.cli("approve", owner.cli.json("promote", run, "--every=1h", *more)["id"])


def promotion(owner):
    return owner.cli.json("promotions")[-1]


def outcome(owner):
    return promotion(owner)["state"], promotion(owner)["reason"], owner.wb.show("job").state


@pytest.fixture
def canary(owner):
    approve(owner, good_run(owner))
    owner.later()
    return promotion(owner)["canary_run"]


def test_a_good_run_is_promoted_and_a_corrected_verdict_pauses_it(owner, workspace):
    cli = owner.cli
    file = write_toml(workspace / "job.toml", agent(tools=["read_file"]))
    run = cli.json("run", file)["run_id"]
    promote = ("promote", run, "--cron", "0 8 * * *", "--tz", "UTC")
    assert owner.refusal(*promote) == "not-achieved"
    cli("verdict", run, "achieved")

    proposal = cli.json(*promote)
    assert (cli.json("list"), "08:00" in proposal["diff"]) == ([], True)
    cli("approve", proposal["id"])
    owner.later("1d")

    assert outcome(owner) == ("canary", None, "paused")
    assert [each.tool_names for each in owner.model.requests[1:]] == [[], ["read_file"]]
    assert "job: its canary waits for your verdict" in owner.titles()
    canary = promotion(owner)["canary_run"]
    assert canary[:8] in cli("promotions").out

    cli("verdict", canary, "achieved")
    owner.later("2h")
    assert (outcome(owner), len(owner.model.requests)) == (("promoted", None, "active"), 4)

    cli("verdict", canary, "partial")
    assert outcome(owner) == ("rolled-back", "verdict-partial", "paused")
    cli("verdict", canary, "achieved")
    owner.later("1d")

    assert (outcome(owner)[2], len(owner.model.requests)) == ("paused", 4)
    codes = [receipt["code"] for receipt in promotion(owner)["receipts"]]
    assert codes == ["paused", "queued", "queued", "activated", "paused"]


@pytest.mark.parametrize(
    ("script", "reason", "requests"),
    [([fail(500)], "shadow-failed", 2), ([say("ok"), fail(500)], "canary-failed", 3)],
)
def test_a_failed_trial_rolls_back(owner, script, reason, requests):
    approve(owner, good_run(owner))
    owner.model.script(*script)

    owner.later()

    assert outcome(owner) == ("rolled-back", reason, "paused")
    assert len(owner.model.requests) == requests


def test_a_verdict_after_seven_days_comes_too_late(owner, canary):
    owner.clock.advance("7d")

    owner.wb.verdict(canary, "achieved")

    assert outcome(owner) == ("rolled-back", "expired", "paused")


def test_the_daemon_ends_a_promotion_that_nobody_judges(owner, canary):
    owner.later("7d")

    assert outcome(owner) == ("rolled-back", "expired", "paused")


def test_verdicts_on_other_runs_do_not_matter_once_there_is_a_canary(owner, canary):
    owner.wb.verdict(promotion(owner)["source_run"], "withdraw")
    owner.run("job", "achieved")
    assert outcome(owner) == ("canary", None, "paused")

    owner.wb.verdict(canary, "achieved")
    owner.run("job", "not-achieved")
    owner.wb.verdict(canary, "achieved", comment="Still good.")

    assert outcome(owner) == ("promoted", None, "active")


@pytest.mark.parametrize(("verdict", "saw"), [("withdraw", None), ("not-achieved", 0)])
@pytest.mark.slow
def test_a_withdrawal_or_a_conflict_pauses_it_too(owner, canary, verdict, saw):
    owner.wb.verdict(canary, "achieved")
    owner.wb.apply(agent("other"))

    owner.wb.verdict(canary, verdict, revision=saw)

    assert outcome(owner) == ("rolled-back", "verdict-unknown", "paused")
    assert owner.wb.show("other").state == "active"


def test_a_definition_that_the_owner_has_edited_is_left_alone(owner, canary):
    owner.wb.verdict(canary, "achieved")
    owner.wb.apply(agent(prompt="Report better."))

    owner.wb.verdict(canary, "not-achieved")

    assert outcome(owner) == ("rolled-back", "verdict-not-achieved", "active")


def test_an_edit_during_the_trial_is_not_what_gets_activated(owner, canary):
    owner.wb.apply(agent(prompt="Something untried."))

    owner.wb.verdict(canary, "achieved")

    assert outcome(owner) == ("rolled-back", "definition-changed", "paused")


def test_a_changed_verdict_stops_the_proposal_or_the_shadow(owner):
    run = good_run(owner)
    proposal = owner.cli.json("promote", run, "--every=2h", "--id=second")["id"]
    approve(owner, run)

    owner.wb.verdict(run, "partial")
    owner.later()

    assert owner.cli.json("approve", proposal, code=1)["state"] == "conflicted"
    assert outcome(owner) == ("rolled-back", "verdict-partial", "paused")
    assert len(owner.model.requests) == 1
    cancelled_by = [entry.actor for entry in owner.wb.audit() if entry.action == "cancel"]
    assert cancelled_by == ["system:promotion"]


def test_an_approval_during_a_halt_waits_for_its_end(owner):
    run = good_run(owner)
    owner.wb.halt()
    approve(owner, run)
    owner.later()
    assert outcome(owner) == ("defined", None, "paused")

    owner.wb.unhalt()
    owner.later()

    assert outcome(owner) == ("canary", None, "paused")


@pytest.mark.sqlite
def test_a_restored_backup_does_not_repeat_a_canary(owner, tmp_path):
    approve(owner, good_run(owner))
    backup = owner.wb.backup(tmp_path / "backup.db")
    owner.later()
    owner.wb.close()

    restoring.restore(owner.home, backup, owner.clock)
    owner.cli("unhalt")
    owner.later()

    assert (promotion(owner)["reason"], len(owner.model.requests)) == ("restored", 3)


def test_ids_and_schedules_are_checked(owner):
    owner.apply()
    run = owner.run("job", "achieved")

    assert owner.cli.json("promote", run, "--every=1h")["target"] == "job-recurring"
    assert owner.refusal("promote", run, "--every=1h", "--id=job") == "id-taken"
    assert owner.refusal("promote", run, code=2) == "invalid-input"
    assert owner.refusal("promote", run, "--cron=0 0 30 2 *", code=2) == "invalid-input"


def test_three_good_manual_runs_of_the_same_work_suggest_it(owner):
    good_run(owner)
    good_run(owner)
    owner.run(agent(prompt="Other work."), "achieved")
    owner.run(agent(), "partial")
    assert owner.cli.json("promotions --suggested") == []

    run = good_run(owner)

    assert [each["run_id"] for each in owner.cli.json("promotions --suggested")] == [run]
    assert "job went well 3 times by hand" in owner.titles()
    approve(owner, run)
    assert owner.cli.json("promotions --suggested") == []


def test_a_refused_trial_leaves_alone_another_that_starts_in_the_same_tick(owner):
    one_preview = '[budgets.previews]\nruns = 1\nper = "1d"\nscope = "workspace"'
    owner.configure(f"[scheduler]\nmax_concurrency = 2\n{one_preview}")
    for name in "ab":
        approve(owner, owner.run(agent(name), "achieved"))
    owner.wb.apply(agent("a", prompt="Something else."))
    daemon = ByHand(owner.wb)

    daemon.until(lambda: not any(run.status in ("queued", "running") for run in owner.wb.history()))

    assert [each["state"] for each in owner.cli.json("promotions")] == ["rolled-back"] * 2


def test_why_says_what_it_waits_for_and_verdict_says_what_it_did(owner):
    def why():
        shown = owner.cli("why job").out
        assert "resume" not in shown
        return " ".join(shown.split())

    approve(owner, good_run(owner))
    assert "waits for its shadow run" in why()
    owner.later()
    canary = promotion(owner)["canary_run"][:8]
    assert f"watchbill verdict {canary} achieved" in why()

    assert "schedule is now active" in owner.cli("verdict", canary, "achieved").out
    assert "schedule" not in owner.cli("verdict", canary, "achieved").out
    assert "schedule is now paused" in owner.cli("verdict", canary, "partial").out
    assert "rolled back: the verdict is partial" in why()

    better = owner.run("job", "achieved")
    owner.wb.delete("job")
    approve(owner, better)
    assert "waits for its shadow run" in why()
    owner.wb.resume("job")
    owner.wb.pause("job")
    assert "watchbill resume job" in owner.cli("why job").out
