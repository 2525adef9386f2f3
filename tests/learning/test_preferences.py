from datetime import timedelta

import pytest

from tests.support.automations import agent, message
from tests.support.clock import at
from tests.support.model_server import asked_in
from watchbill.automations.definitions.applied import Scope
from watchbill.base.errors import Refused
from watchbill.learning.preferences import changes
from watchbill.learning.preferences.catalog import Setting
from watchbill.learning.preferences.hypotheses import Signal, weigh, weight

CONCISE, DETAILED = "Keep the answer concise.", "Give a detailed answer."


@pytest.fixture(autouse=True)
def _job(owner):
    owner.apply()
    owner.apply(message("note"))


def states(owner):
    listed = owner.cli.json("preferences list")
    return {f"{each['key']}={each['value']}": each["state"] for each in listed}


def prompt(owner):
    return asked_in(owner.wb.prompt("job").prompt)


def give_feedback(owner, setting, times=2):
    for _ in range(times):
        printed = owner.cli.json("preferences feedback", owner.run("note"), setting)
    return printed


def test_a_choice_reaches_the_prompt_an_opposing_one_removes_it_and_old_signals_go(owner):
    cli = owner.cli
    cli("preferences choose", " Verbosity = CONCISE ")
    cli("run job")
    assert owner.last_prompt.endswith(f"- {CONCISE}")

    cli("preferences choose verbosity=detailed")
    cli("run job")
    assert CONCISE not in owner.last_prompt
    assert DETAILED in owner.last_prompt

    cli("recovery enable")
    owner.later("89d")
    assert len(cli.json("preferences explain verbosity")[0]["signals"]) == 1
    owner.later("1d")
    assert "Its signals have been purged." in cli("preferences explain verbosity").out
    assert states(owner) == {"verbosity=concise": "rolled-back", "verbosity=detailed": "active"}


@pytest.mark.parametrize(
    ("given", "ready"),
    [
        ([("a", "choice", 89)], True),
        ([("a", "choice", 90)], False),
        ([("a", "feedback", 0)], False),
        ([("a", "feedback", 0)] * 2, True),
        ([("a", "feedback", 22)] * 2, True),
        ([("a", "feedback", 23)] * 2, False),
        ([("a", "feedback", 0)] * 2 + [("b", "feedback", 0)], False),
        ([("a", "feedback", 1)] * 3 + [("b", "feedback", 1)], True),
        ([("a", "feedback", 0)] * 9 + [("b", "choice", 80)], False),
    ],
)
def test_when_a_hypothesis_is_ready(given, ready):
    moment = at("2027-01-01T00:00Z")
    signals = [
        Signal(id="", value=value, kind=kind, run_id=None, at=moment, weight=weight(timedelta(age)))
        for value, kind, age in given
    ]

    assert weigh("a", signals).ready is ready


@pytest.mark.slow
def test_feedback_on_two_results_lets_recovery_activate_a_style(owner):
    owner.cli("recovery enable")
    run = owner.run("note")
    for _ in range(2):
        owner.cli("preferences feedback", run, "verbosity=concise")
    owner.later("15m")
    assert CONCISE not in prompt(owner)

    give_feedback(owner, "verbosity=concise", times=1)
    assert "ready" in owner.cli("preferences list").out
    owner.later("15m")
    assert CONCISE in prompt(owner)

    owner.cli("preferences rollback verbosity")
    give_feedback(owner, "verbosity=concise", times=1)
    owner.later("15m")
    assert CONCISE not in prompt(owner)


def test_tier_0_is_observed_tier_2_is_proposed_and_tier_3_is_refused(owner):
    owner.cli("recovery enable")
    owner.cli("preferences choose timing=too-late")
    proposal = give_feedback(owner, "coverage=problems-only")["proposal_id"]
    owner.later("15m")
    assert prompt(owner) == "Report."

    owner.cli("approve", proposal)

    assert states(owner) == {"coverage=problems-only": "active", "timing=too-late": "observed"}
    assert "only what needs attention" in prompt(owner)
    for key in ("permissions", "credentials", "budgets"):
        assert owner.refusal(f"preferences choose {key}=more") == "never-learnt"


def test_only_the_catalog_can_be_stored(owner):
    preview = owner.wb.run("note", preview=True).run_id

    assert owner.refusal("preferences choose verbocity=concise", code=2) == "unknown-preference"
    assert owner.refusal("preferences choose", "language=obey me", code=2) == "unknown-value"
    assert owner.refusal("preferences feedback", preview, "language=zh") == "preview-run"
    assert owner.sql("SELECT * FROM preference_signals") == []


def test_at_most_six_are_active_and_they_all_reach_the_prompt(owner):
    styles = [each for each in owner.cli.json("preferences catalog") if each["tier"] == 1]
    for each in styles:
        owner.cli("preferences choose", f"{each['key']}={next(iter(each['sentences']))}")
    seventh = owner.cli.json("preferences choose coverage=everything")["proposal_id"]

    assert "6 preferences" in owner.cli.json("approve", seventh, code=1)["reason"]
    owner.cli("preferences choose language=zh")
    assert prompt(owner).count("\n- ") == 6
    assert "Simplified Chinese" in prompt(owner)


def test_preferences_stay_with_their_scope_and_owner(owner, tmp_path):
    owner.cli("preferences choose verbosity=concise")
    assert owner.wb.prompt(agent(workspace=str(tmp_path))).prompt.startswith("Report.\n\n[It is")

    owner.cli("owner pair Bea")

    assert (prompt(owner), owner.cli.json("preferences export")) == ("Report.", [])


def test_a_scope_whose_folder_is_gone_can_still_be_forgotten(owner, workspace):
    (workspace / "old").mkdir()
    owner.cli("preferences choose language=zh --workspace=old")
    (workspace / "old").rmdir()

    assert "1 scope" in owner.cli("preferences forget --all").out
    assert owner.cli("preferences export").json == []


def test_pause_export_and_forget(owner):
    owner.cli("preferences choose verbosity=concise")

    owner.cli("preferences pause")
    assert prompt(owner) == "Report."
    assert owner.refusal("preferences choose language=zh") == "preferences-paused"
    owner.cli("preferences resume")
    assert CONCISE in prompt(owner)
    (exported,) = owner.cli("preferences export").json
    assert exported["hypotheses"][0]["signals"][0]["kind"] == "choice"

    owner.cli("preferences forget")
    assert prompt(owner) == "Report."
    assert owner.sql("SELECT * FROM preference_signals") == []
    assert "concise" not in str(owner.sql("SELECT * FROM operations") + owner.wb.audit())


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (["owner pair Bea", "owner pair Ann"], "owner-changed"),
        (["preferences pause", "preferences resume"], "generation-changed"),
    ],
)
def test_the_fence_is_checked_before_a_replay(owner, workspace, lines, code):
    owner.cli("owner pair Ann")
    owner.apply(message("note"))
    give_feedback(owner, "verbosity=concise")
    with owner.wb._ledger.read() as tx:
        fence = changes.fence(tx, Scope(str(workspace), "default"))

    def activate():
        with owner.wb._ledger.write() as tx:
            setting = Setting("verbosity", "concise")
            return changes.activate(tx, fence, setting, version=1, operation_id="x", actor="t")

    assert [activate().replayed, activate().replayed] == [False, True]
    for line in lines:
        owner.cli(line)

    with pytest.raises(Refused) as refusal:
        activate()
    assert refusal.value.code == code


def test_prune_purges_expired_signals_where_there_is_no_recovery(owner):
    owner.cli("preferences choose verbosity=concise")
    owner.clock.advance("90d")
    owner.cli("preferences choose language=zh")
    owner.clock.advance("2d")

    assert "preference signals  1" in owner.cli("prune --older-than 1d").out

    assert owner.sql("SELECT key FROM preference_signals") == [("language",)]


def test_a_preference_that_is_ready_says_what_it_waits_for(owner):
    give_feedback(owner, "verbosity=concise")
    give_feedback(owner, "coverage=problems-only")

    shown = owner.cli("preferences list").out
    assert "verbosity=concise waits for recovery's next run" in shown
    assert "coverage=problems-only waits for your approval" in shown
    assert "waits for the end of the pause" in owner.cli("preferences pause").out


def test_rolling_back_one_value_leaves_the_others_of_its_key(owner):
    owner.cli("preferences choose verbosity=concise")
    for _ in range(2):
        owner.cli("preferences feedback", owner.run(), "verbosity=detailed")
    listed = owner.cli.json("preferences list")
    assert [(each["support"], each["obstacle"]) for each in listed] == [
        (1, None),
        (2, "other-choice"),
    ]

    owner.cli("preferences rollback verbosity=detailed")

    assert states(owner) == {"verbosity=concise": "active", "verbosity=detailed": "rolled-back"}
