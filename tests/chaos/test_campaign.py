import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.chaos import checks, sabotage, storage
from tests.chaos.campaign import ACTIVITIES, Campaign
from tests.chaos.evidence import gather
from tests.chaos.forks import Forks
from tests.chaos.places import Site

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="The campaign needs Linux."),
]

MOST_ROUNDS = 20


@pytest.fixture(scope="module")
def short_campaign(tmp_path_factory):
    """Its report and its evidence."""
    folder = tmp_path_factory.mktemp("chaos")
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos", "--kills", "16", "--seed", "1", "--json", "--keep"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (kept,) = folder.glob("watchbill-chaos-*")
    return json.loads(done.stdout), gather(Site(kept))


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
    }
    assert summary["work"].keys() >= {"runs: succeeded", "runs: unknown"}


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


@pytest.mark.parametrize(
    ("falsify", "check", "words"),
    [
        (erase("occurrences"), checks.every_slot_is_accounted_for, "no record of the slots"),
        (erase("runs"), checks.every_slot_is_accounted_for, "has 0 runs"),
        (see_twice("effect"), checks.no_effect_is_repeated, "2 times"),
        (see_twice("chat"), checks.no_effect_is_repeated, "came 2 times"),
        (erase("attempts"), checks.every_effect_is_recorded, "effects"),
        (erase("attempts"), checks.every_effect_is_recorded, "prompts"),
        (unsee("effect"), checks.every_success_had_its_effect, "without its effect"),
        (unsee("prompt"), checks.every_success_had_its_effect, "never gave"),
        (overwrite("attempts", number=9), checks.no_superseded_attempt_commits, "of attempt 9"),
        (overwrite("runs", scheduled_at=0), checks.no_budget_is_exceeded, "few-runs"),
        (
            overwrite("reservations", state="reserved"),
            checks.no_budget_is_exceeded,
            "never settled",
        ),
        (unsee("webhook"), checks.every_result_is_delivered, "never arrived"),
        (overwrite("proposals", state="pending"), checks.every_decision_holds, "was told"),
        (overwrite("recovery_runs", state="running"), checks.recovery_keeps_its_receipts, "never"),
        (erase("recovery_steps"), checks.recovery_keeps_its_receipts, "with 0 receipts"),
        (see("error", pid=1, text="Oh."), checks.nothing_else_broke, "Oh."),
    ],
)
def test_falsified_evidence_is_caught(short_campaign, falsify, check, words):
    evidence = copy.deepcopy(short_campaign[1])

    falsify(evidence)

    assert any(words in breach for breach in check(evidence))


@pytest.fixture(scope="module")
def forks():
    with Forks() as server:
        yield server


def torment(forks, folder, planted, fault, expected):
    """Repeat a fault until each expected breach was seen, and return those that were not."""
    site, missing = Site(folder), expected
    with Campaign(site, forks, storage.SizeLimit(site), seed=1, prelude=planted) as campaign:
        for _ in range(MOST_ROUNDS):
            for _ in range(3):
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


def test_a_broken_fence_is_caught(forks, tmp_path):
    expected = {checks.no_superseded_attempt_commits: "attempt"}

    assert not torment(
        forks, tmp_path, sabotage.ignore_the_fencing_token, Campaign.freeze, expected
    )


def test_a_daemon_that_breaks_every_other_promise_is_caught_on_each(forks, tmp_path):
    expected = {
        checks.every_slot_is_accounted_for: "goes on at",
        checks.no_effect_is_repeated: "had its effect",
        checks.every_success_had_its_effect: "never gave it",
        checks.no_budget_is_exceeded: "of the budget",
        checks.every_result_is_delivered: "is accepted, and never arrived",
        checks.every_decision_holds: "was approved to run once",
    }

    def kill_at_work(campaign):
        campaign.kill("routine")

    assert not torment(forks, tmp_path, sabotage.break_every_other_promise, kill_at_work, expected)
