import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos import checks, mishap_checks, mishaps, report, sabotage, storage, work_checks
from tests.chaos.campaign import ACTIVITIES, Campaign
from tests.chaos.evidence import gather
from tests.chaos.forks import Forks
from tests.chaos.places import Site

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="The campaign needs Linux."),
]

MOST_ROUNDS = 20


@pytest.fixture(scope="module", autouse=True)
def under_way(tmp_path_factory):
    """The short campaign, which often waits, and so runs while the first tests do."""
    folder = tmp_path_factory.mktemp("chaos")
    with subprocess.Popen(
        [sys.executable, "-m", "tests.chaos", "--kills", "1", "--seed", "1", "--json", "--keep"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        yield process, folder
        process.kill()  # Its fork server then ends the daemons.


@pytest.fixture(scope="module")
def short_campaign(under_way):
    """Its report and its evidence."""
    process, folder = under_way
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    (kept,) = folder.glob("watchbill-chaos-*")
    return json.loads(out), gather(Site(kept))


@pytest.fixture(scope="module")
def forks():
    with Forks() as server:
        yield server


def torment(forks, folder, planted, fault, expected):
    """Repeat a fault until each expected breach was seen, and return those that were not."""
    site, missing = Site(folder), expected
    with Campaign(site, forks, storage.SizeLimit(site), seed=1, prelude=planted) as campaign:
        for _ in range(MOST_ROUNDS):
            fault(campaign)
            evidence = campaign.settle()
            missing = {
                check: words
                for check, words in missing.items()
                if not any(words in breach for breach in check(evidence))
            }
            if not missing:
                break
    return missing


def just_after_the_effect(campaign, job):
    """The daemon that is about to commit it."""
    seen = len(campaign.log.events)
    campaign.daemons.insist("queue", job=job)
    effects = (each for each in campaign.log.follow(seen) if each["what"] == "effect")
    return next(each["pid"] for each in effects if each["job"] == job)


def test_a_broken_fence_is_caught(forks, tmp_path):
    expected = {checks.no_superseded_attempt_commits: "attempt"}

    def freeze_at_work(campaign):
        campaign.daemons.holder(with_standby=True)
        pid = just_after_the_effect(campaign, "sync-slowly")
        campaign.freeze_between_transactions(pid)
        campaign.thaw_after_takeover(pid)

    assert not torment(forks, tmp_path, sabotage.ignore_the_fencing_token, freeze_at_work, expected)


def test_a_daemon_that_breaks_other_promises_is_caught_on_each(forks, tmp_path):
    expected = {
        checks.every_slot_is_accounted_for: "goes on at",
        checks.no_effect_is_repeated: "had its effect",
        checks.every_success_had_its_effect: "never gave it",
        checks.no_budget_is_exceeded: "of the budget",
        checks.every_result_is_delivered: "is accepted, and never arrived",
        checks.every_decision_holds: "was approved to run once",
        work_checks.every_call_is_journalled_and_made_once: "its journal has that 0 times",
        mishap_checks.the_deny_rule_holds: "forbidden job ran",
    }

    def kill_at_work(campaign):
        for _ in range(5):
            campaign.daemons.insist("run", job="pay-rationed")
        campaign.strike(just_after_the_effect(campaign, "pay"))
        campaign.daemons.insist("settle_a_proposal")
        campaign.clock.jump(10)
        campaign.strike(campaign.daemons.aim("tool call", campaign.clock))
        campaign.daemons.insist("settle_a_proposal")
        mishaps.lose_configuration(campaign)

    assert not torment(forks, tmp_path, sabotage.break_other_promises, kill_at_work, expected)


def test_a_short_campaign_meets_every_kind_of_fault_and_finds_no_breach(short_campaign):
    summary, _ = short_campaign

    assert not any(summary["breaches"].values())
    assert summary["faults"].keys() >= {
        *(f"kills inside: {activity}" for activity in ACTIVITIES),
        "times with no daemon left",
        "freezes with a takeover",
        "clock jumps forward",
        "clock jumps back",
        "locked databases",
        "full disks",
        "kills inside: backup",
        "kills inside: landing",
        "outages of the receiver",
    }
    assert summary["work"].keys() >= {"runs: succeeded", "runs: unknown"}


def test_the_reports_of_parts_are_summed(short_campaign):
    first = short_campaign[0]
    second = first | {"seeds": [2], "breaches": {"no_work_is_lost": ["Oh."]}}

    total = report.total([first, second])

    assert total["faults"]["kills"] == 2 * first["faults"]["kills"]
    assert (total["seeds"], total["breaches"]["no_work_is_lost"]) == ([1, 2], ["Oh."])
    with pytest.raises(SystemExit, match="same seed"):
        report.total([first, first])


def erase(table):
    return lambda evidence: evidence.ledger[table].clear()


def overwrite(table, **values):
    return lambda evidence: [row.update(values) for row in evidence.ledger[table]]


def unsee(what):
    return lambda evidence: evidence.outside[what].clear()


def see_twice(what):
    return lambda evidence: evidence.outside[what].extend(evidence.outside[what].copy())


def see(what, **details):
    return lambda evidence: evidence.outside[what].append(details)


def misreport(what, **details):
    return lambda evidence: [each.update(details) for each in evidence.outside[what]]


def see_backwards(what):
    def falsify(evidence):
        events = evidence.outside[what]
        for each, place in zip(events, [each["place"] for each in reversed(events)], strict=True):
            each["place"] = place
        events.reverse()

    return falsify


def see_the_backlog_backwards(evidence):
    see_backwards("webhook")(evidence)
    evidence.outside.update({"receiver back": [{"place": 0}], "clock set back": []})


def hear_a_chat_twice(evidence):
    evidence.outside["chat"] = [{"text": "Hello."}] * 2


def claim_recovery_without_steps(evidence):
    overwrite("runs", status="succeeded")(evidence)
    erase("recovery_steps")(evidence)


def in_git(**facts):
    return lambda evidence: vars(evidence).update(facts)


def merge_again(evidence):
    evidence.main = {name: f"{letters}A" for name, letters in evidence.main.items()}


FALSIFIED = {
    work_checks.every_call_is_journalled_and_made_once: [
        (erase("journal"), "has that 0 times"),
        (see_twice("fetch"), "2 times"),
    ],
    work_checks.held_calls_are_made_once_as_approved: [
        (see_twice("held call"), "was made again"),
        (unsee("approving"), "without an approval"),
        (misreport("approving", leave_out=[1, 2]), "without an approval"),
        (misreport("held call", landed=False), "before the changes had landed"),
        (overwrite("held_calls", arguments={}), "not recorded as it was made"),
        (overwrite("held_calls", state="held"), "the ledger has it as held"),
        (overwrite("held_calls", state="left-out"), "was approved, and is left-out"),
        (overwrite("held_calls", state="made", number=3), "never was"),
    ],
    work_checks.work_lands_once_as_decided: [
        (merge_again, "On main its file has 'A"),
        (in_git(main={}), "On main its file has ''"),
        (overwrite("run_work", state="waiting"), "was told"),
    ],
    work_checks.no_work_is_lost: [
        (in_git(files_in_git=set()), "No branch has"),
        (overwrite("run_work", state="interrupted"), "never collected"),
        (in_git(worktrees=["/left"]), "left behind"),
    ],
    work_checks.the_checkout_is_never_half_done: [
        (misreport("checkout", status=["M draft.txt", "A  new.txt"]), "new.txt"),
        (misreport("checkout", marks=["index.lock"]), "index.lock"),
        (misreport("checkout", draft=""), "was left so"),
    ],
    work_checks.every_event_has_one_run_in_order: [
        (erase("runs"), "has not just one run"),
        (see_twice("effect"), "handled 2 times"),
        (misreport("effect", payload="other"), "not its event"),
        (see_backwards("effect"), "was passed by"),
    ],
    checks.every_result_is_in_the_inbox: [(erase("inbox"), "not in the inbox")],
    mishap_checks.a_daemon_without_its_ledger_stops: [(unsee("gave up"), "did not stop")],
    mishap_checks.the_deny_rule_holds: [
        (misreport("effect", job="forbidden"), "forbidden job ran"),
        (overwrite("runs", diagnostic={"code": "circuit-open"}), "was not what stopped it"),
    ],
    mishap_checks.a_backlog_arrives_in_order: [(see_the_backlog_backwards, "after a later one")],
    mishap_checks.every_backup_is_whole: [
        (misreport("backup", fault="Page 2"), "is damaged"),
        (misreport("backup", lacks=["config.toml"]), "lacks"),
    ],
    mishap_checks.no_process_is_left: [(misreport("orphans", left=["sleep 1"]), "sleep 1")],
    checks.every_slot_is_accounted_for: [
        (erase("occurrences"), "no record of the slots"),
        (erase("runs"), "has 0 runs"),
    ],
    checks.no_effect_is_repeated: [
        (see_twice("effect"), "2 times"),
        (hear_a_chat_twice, "came 2 times"),
    ],
    checks.every_effect_is_recorded: [
        (erase("attempts"), "effects"),
        (erase("attempts"), "prompts"),
    ],
    checks.every_success_had_its_effect: [
        (unsee("effect"), "without its effect"),
        (unsee("prompt"), "never gave"),
    ],
    checks.no_superseded_attempt_commits: [(overwrite("attempts", number=9), "of attempt 9")],
    checks.no_budget_is_exceeded: [
        (overwrite("runs", scheduled_at=0), "few-runs"),
        (overwrite("reservations", state="reserved"), "never settled"),
    ],
    checks.every_result_is_delivered: [(unsee("webhook"), "never arrived")],
    checks.every_decision_holds: [(see("decision", proposal="p", state="approved"), "was told")],
    checks.recovery_keeps_its_receipts: [
        (overwrite("recovery_runs", state="running"), "never"),
        (overwrite("occurrences", trigger="probe"), "canaries"),
        (claim_recovery_without_steps, "with 0 receipts"),
    ],
    checks.nothing_else_broke: [(see("error", pid=1, text="Oh."), "Oh.")],
}


@pytest.mark.parametrize("check", report.CHECKS)
def test_falsified_evidence_is_caught(short_campaign, check):
    for falsify, words in FALSIFIED[check]:
        evidence = copy.deepcopy(short_campaign[1])

        falsify(evidence)

        assert any(words in breach for breach in check(evidence)), words
