import pytest

from tests.recovery import stage
from tests.recovery.stage import JOB, break_circuits, codes, enable, latest
from tests.support.automations import message, outcomes
from tests.support.model_server import asked_in, fail
from watchbill.learning import queue


def next_review(owner, wait="15m"):
    owner.clock.advance(wait)
    owner.wb.drain()
    review = latest(owner).steps[5]
    return review.code, review.target


def test_an_open_circuit_is_armed_probed_and_closed_with_no_model_call_by_recovery(owner):
    break_circuits(owner, "job")
    assert owner.cli.json("health", code=1)["scheduler"]["open_circuits"] == 1
    assert owner.cli.json("recovery enable")["steps"][5]["target"] == "job"

    assert next_review(owner) == ("probe-armed", "job")

    (canary, _) = owner.cli.json("history job")
    assert (canary["trigger"], canary["status"]) == ("probe", "succeeded")
    assert not {"circuit-open", "incident-open"} & owner.findings()
    assert [asked_in(request.prompt) for request in owner.model.requests] == ["Report."] * 2
    assert outcomes(owner.wb, JOB) == ["succeeded"] * 2


@pytest.mark.slow
def test_it_takes_turns_backs_off_and_gives_up_after_three_probes(owner):
    break_circuits(owner, "a", "b")
    owner.model.script(fail(401))
    enable(owner, every="10m")

    reviews = [next_review(owner, wait) for wait in ("10m", "10m", "10m", "20m", "10m", "40m")]

    assert [target if code == "probe-armed" else code for code, target in reviews] == [
        *("a", "b", "backing-off"),
        *("a", "b", "backing-off"),
    ]
    assert outcomes(owner.wb, JOB) == ["succeeded"] * 7
    assert [next_review(owner, "2h")[1] for _ in range(2)] == ["a", "b"]
    assert next_review(owner, "1d")[0] == "given-up"
    assert latest(owner).code == "unhealthy-circuit-open"
    assert len(owner.model.requests) == 8


@pytest.mark.slow
def test_it_covers_other_jobs_but_never_itself_or_another_scope(owner, tmp_path):
    break_circuits(owner, "elsewhere", workspace=str(tmp_path))
    enable(owner)
    deny = f'[[rules]]\neffect = "deny"\nsubject = {{id = "{JOB}"}}'
    owner.configure(deny)
    owner.later("15m")
    owner.edit_config(deny, "")
    (tmp_path / "third").mkdir()
    enable(owner, "second", workspace=tmp_path / "third")
    assert latest(owner) is None

    owner.later("15m")

    assert latest(owner, "recovery-second").steps[5].target == JOB
    assert codes(latest(owner))[5:] == ["no-open-circuit", "ready"]
    assert outcomes(owner.wb, "elsewhere") == ["failed rejected-key"]


@pytest.mark.parametrize(
    "rule", ['actions = ["probe"]', 'resource = {kind = "step", id = "incident-review"}']
)
@pytest.mark.slow
def test_a_deny_rule_wins(owner, rule):
    break_circuits(owner, "job")
    enable(owner)
    owner.configure(f'[[rules]]\neffect = "deny"\n{rule}')

    assert next_review(owner) == ("denied-by-rule", "job")
    assert len(owner.model.requests) == 1


@pytest.mark.slow
def test_advice_is_kept_where_the_owner_has_said_so(owner):
    stage.unhelpful_rule(owner)
    enable(owner, retire_guidance=False)

    owner.wb.run(JOB)

    assert codes(latest(owner))[4] == "rollback-not-allowed"
    assert "It does not help." in owner.cli("guidance list").out


@pytest.mark.slow
def test_a_backlog_fails_verification_only_when_recovery_had_its_turn_in_vain(owner):
    enable(owner)
    stage.queue_verdicts(owner)
    owner.clock.advance("2h")

    owner.wb.run(JOB)
    assert (codes(latest(owner))[1], latest(owner).code) == ("verdict-projected", "ok")
    assert "verdict-backlog" in owner.findings()

    owner.sql("UPDATE judgements SET digest = 'damaged'")
    owner.wb.run(JOB)
    assert codes(latest(owner))[1::5] == ["verdict-deferred", "unhealthy-verdict-backlog"]


def test_a_dead_letter_fails_only_the_run_that_had_the_last_try_at_it(owner):
    enable(owner)
    run = owner.run(message("note"), "achieved")
    with owner.wb._ledger.write() as tx:
        queue.put(tx, run)
    owner.sql(f"UPDATE verdict_queue SET attempts = {queue.MAX_ATTEMPTS - 1}")
    owner.sql("UPDATE judgements SET digest = 'damaged'")

    owner.wb.run(JOB)
    assert codes(latest(owner))[1::5] == ["verdict-dead-letter", "unhealthy-verdict-dead-letter"]

    owner.wb.run(JOB)
    assert codes(latest(owner))[1::5] == ["no-pending-verdict", "ready"]
    assert "verdict-dead-letter" in owner.findings()


def test_a_failing_channel_does_not_fail_recovery(owner, receiver):
    enable(owner)
    receiver.script(500)
    owner.configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
    run_id = owner.run(message(deliver_to="ops"), "achieved")
    with owner.wb._ledger.write() as tx:
        queue.put(tx, run_id)

    run = owner.wb.run(JOB)

    assert codes(latest(owner))[1::5] == ["verdict-projected", "ready"]
    assert run.status == "succeeded"
    assert "channel-failing" in owner.findings()


def test_prune_deletes_old_receipts_but_not_the_proof(owner):
    enable(owner)
    owner.wb.run(JOB)
    owner.clock.advance("2d")

    assert owner.cli.json("prune --older-than 1d")["recovery_receipts"] == 1

    assert latest(owner) is None
    assert owner.wb.run(JOB).status == "succeeded"


@pytest.mark.slow
def test_a_runs_report_has_a_line_for_each_thing_that_it_did(owner):
    stage.trouble_everywhere(owner)
    ((rule,),) = owner.sql("SELECT id FROM guidance_rules")

    lines = owner.wb.run(JOB).output.splitlines()

    verbs = [line.split()[1] for line in lines]
    assert verbs == ["learned", "deleted", "activated", "retired", "retried"]
    assert lines[3] == f"It retired the advice {rule}, which does not help."
