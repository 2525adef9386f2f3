import signal

import pytest

from tests.recovery import stage
from tests.recovery.stage import JOB, MOMENTS, codes, crash, enable, latest, tally
from tests.support.automations import outcomes
from watchbill.app import restoring
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.recovery import intents
from watchbill.recovery.states import StepName

ALL_FIXED = [
    "admitted",
    "verdict-projected",
    "signal-purged",
    "preference-activated",
    "rule-retired",
    "probe-armed",
    "ready",
]


def resume(owner, after="30s"):
    """A restart whose chores never get a turn, so that all fixing is recovery's own."""
    for wait in (after, "1s"):  # The task's lease, and then the retry's backoff.
        owner.clock.advance(wait)
        Coordinator(owner.wb._engine).drain(on_duty=lambda: None)


def assert_resumes_and_acts_once(owner, name, when):
    stopped = latest(owner)
    assert stopped.steps[-1].step == name
    assert (stopped.steps[-1].status == "intended") is (when == "before")

    resume(owner)

    resumed = latest(owner)
    assert (resumed.run_id, codes(resumed)) == (stopped.run_id, ALL_FIXED)
    for before, after in zip(stopped.steps, resumed.steps, strict=False):
        assert (before.key, before.action_digest) == (after.key, after.action_digest)
    assert tally(owner) == [1, 1, 1, 0, 1]
    run = owner.wb.result(resumed.run_id)
    assert [(each.status, each.diagnostic.budget) for each in run.attempt_log] == [
        ("unknown", "carried"),
        ("succeeded", "finalised"),
    ]
    spent = owner.sql(f"SELECT state, runs FROM reservations WHERE account = 'automation:{JOB}'")
    assert spent == [("finalised", 1)]


def test_a_crashed_run_resumes_and_acts_once(owner):
    stage.trouble_everywhere(owner)
    assert tally(owner) == [2, 2, 2, 1, 2]

    crash(owner, StepName.EFFECTS, "before")

    assert_resumes_and_acts_once(owner, StepName.EFFECTS, "before")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "when"), MOMENTS)
def test_a_kill_before_and_after_each_action(owner, processes, name, when):
    stage.trouble_everywhere(owner)
    owner.clock.advance("15m")
    now = owner.clock.now().isoformat()

    killed = processes.call("tests.recovery.stage:main", now, name, when).finish()

    assert killed.code == -signal.SIGKILL, killed.err
    assert_resumes_and_acts_once(owner, name, when)


@pytest.fixture
def intended(owner):
    """A crashed run, which has stored its intent to activate `language=zh`."""
    owner.cli("owner pair Ann")
    stage.ready_preferences(owner)
    enable(owner)
    return crash(owner, StepName.EFFECTS, "before")


def active(owner):
    return [key for (key,) in owner.sql("SELECT key FROM preferences WHERE state = 'active'")]


def ending(owner):
    last = latest(owner).steps[-1]
    return last.step, last.status, last.code


def test_it_never_picks_another_target(owner, intended):
    owner.cli("preferences rollback language")

    resume(owner)

    assert (codes(latest(owner))[3], active(owner)) == ("target-changed", [])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("recovery_steps SET action = replace(action, 'language', 'verbosity')", "intent-tampered"),
        ("recovery_runs SET catalog_digest = 'other'", "catalog-drift"),
    ],
)
def test_what_no_longer_matches_its_digest_is_not_executed(owner, intended, change, code):
    owner.sql(f"UPDATE {change}")

    resume(owner)

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "failed", code), [])
    assert f"{JOB}: incident open ({code.replace('-', ' ')})" in owner.titles()


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (["owner pair Bea", "owner pair Ann"], "owner-changed"),
        (["preferences pause", "preferences resume"], "generation-changed"),
    ],
)
def test_an_intent_is_fenced_even_when_the_names_come_back(owner, intended, lines, code):
    for line in lines:
        owner.cli(line)

    resume(owner)

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "failed", code), [])


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda owner: owner.wb.halt(), "halted"),
        (lambda owner: owner.configure('[[rules]]\neffect = "deny"'), "denied-by-rule"),
        (lambda owner: owner.edit_config('"active"', '"paused"'), "not-active"),
        (lambda owner: owner.edit_config("= true", "= false"), "plan-changed"),
        (
            lambda owner: owner.configure('deliver_to = "x"\n[channels.x]\napprise_env = "X"'),
            "route-changed",
        ),
    ],
)
@pytest.mark.slow
def test_authority_is_checked_again_before_each_change(owner, intended, change, code):
    change(owner)

    intended()

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "failed", code), [])


def test_deadlines_are_stored_once_and_a_late_step_is_not_called_again(owner, intended):
    run = latest(owner)
    assert (run.deadline - run.started_at).total_seconds() == 14 * 10 + 10 + 30 + 15
    owner.configure('[scheduler]\ntask_lease = "1h"')
    owner.clock.advance("64s")
    counters = owner.wb.health().recovery
    assert (counters.runs_in_progress, counters.steps_in_progress) == (1, 1)
    assert "recovery-stale" not in owner.findings()

    owner.clock.advance("1s")
    counters = owner.wb.health().recovery
    assert (counters.steps_in_progress, counters.stale_steps, counters.stale_runs) == (0, 1, 0)
    assert "recovery-stale" in owner.findings()
    resume(owner)

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "failed", "deadline-passed"), [])
    assert latest(owner).deadline == run.deadline
    assert "recovery-stale" not in owner.findings()


def test_a_late_step_whose_process_may_still_be_at_it_is_unknown(owner, intended):
    owner.clock.advance("65s")
    with owner.wb._ledger.write() as tx:
        intents.end_overdue(tx)

    intended()

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "unknown", "deadline-passed"), [])


def test_an_attempt_that_was_taken_away_can_no_longer_act(owner, intended):
    owner.clock.advance("30s")
    Coordinator(owner.wb._engine).drain(on_duty=lambda: None)

    intended()

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "intended", None), [])


def test_a_call_that_overruns_is_undone(owner, intended):
    with stage.interrupting(StepName.EFFECTS, "before", lambda: owner.clock.advance("11s")):
        intended()

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "failed", "step-timed-out"), [])


def test_a_finished_run_returns_its_stored_result_however_late(owner):
    enable(owner)
    crash(owner, StepName.VERIFICATION, "after")
    stored = latest(owner)

    resume(owner, after="10m")

    assert (latest(owner), outcomes(owner.wb, JOB)[-1]) == (stored, "succeeded")


@pytest.mark.sqlite
def test_a_restored_backup_does_not_resume_an_intent(owner, intended, tmp_path):
    backup = owner.wb.backup(tmp_path / "backup.db")
    owner.wb.close()
    owner.clock.advance("31s")

    restoring.restore(owner.home, backup, owner.clock)

    assert (ending(owner), active(owner)) == ((StepName.EFFECTS, "unknown", "restored"), [])
