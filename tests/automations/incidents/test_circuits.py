from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.automations import ByHand, agent, message, outcomes, provider, reasons, routine
from tests.support.model_server import fail, hold, say
from watchbill import Refused
from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.dispatch.materialise import materialise
from watchbill.automations.incidents import circuits

DENY = '[[rules]]\neffect = "deny"\nactions = ["run"]\n'


@pytest.fixture
def keyless(wb, model, configure):
    """An automation whose first run has just failed for want of a key."""
    configure(provider(model, "LAB_KEY"))
    wb.apply(agent(budget={"runs": 2, "per": "1d"}))
    wb.drain()


def hours_pass(wb, clock, hours):
    for _ in range(hours):
        clock.advance("1h")
        wb.drain()


def circuit(wb):
    with wb._ledger.read() as tx:
        return circuits.lookup(tx, ["job"])["job", wb.show("job").digest]


def arm(wb, operation_id, **terms):
    with wb._engine.write() as ctx:
        automation = applied.find(ctx.tx, "job")
        return requests.arm_probe(ctx, automation, operation_id=operation_id, actor="x", **terms)


def notices(wb):
    return [each for each in wb.inbox() if each.kind == "incident"]


def test_a_missing_key_opens_one_circuit_and_one_incident_and_a_probe_closes_both(
    wb, model, clock, home, keyless
):
    hours_pass(wb, clock, 5)
    assert outcomes(wb) == ["failed missing-key"]
    (opened,) = notices(wb)
    assert (opened.revision, "LAB_KEY" in opened.text) == (1, True)
    assert any("watchbill probe job" in each.remedy for each in wb.why("job").reasons)
    wb.read_message(opened.id)

    home.secrets_file.write_text("LAB_KEY=sk-fixed\n")
    assert wb.probe("job").status == "succeeded"

    (resolved,) = notices(wb)
    assert (resolved.id, resolved.unread) == (opened.id, True)
    assert "resolved" in resolved.title
    assert "Slots missed: 5" in resolved.text
    assert (circuit(wb).state, len(model.requests)) == ("closed", 1)
    hours_pass(wb, clock, 1)
    assert outcomes(wb)[-1] == "succeeded"


def test_when_the_key_changes_the_next_slot_is_the_probe(wb, model, clock, home, keyless):
    home.secrets_file.write_text("LAB_KEY=sk-wrong\n")
    model.script(fail(401), say("ok"))
    hours_pass(wb, clock, 3)
    home.secrets_file.write_text("LAB_KEY=sk-right\n")
    hours_pass(wb, clock, 1)

    assert outcomes(wb) == ["failed missing-key", "failed rejected-key", "succeeded"]
    assert {run.trigger for run in wb.history()} == {"schedule"}
    assert circuit(wb).state == "closed"


def test_a_spent_budget_heals_when_it_renews_or_is_raised(wb, clock, configure):
    configure('[budgets.shared]\nruns = 1\nper = "1d"')
    wb.apply(message(every="4h", budget="shared"))
    wb.drain()
    hours_pass(wb, clock, 8)
    configure('[budgets.shared]\nruns = 2\nper = "1d"')
    hours_pass(wb, clock, 12)

    spent = "failed budget-spent"
    assert outcomes(wb) == ["succeeded", spent, "succeeded", spent, "succeeded"]
    assert [each.title for each in notices(wb)] == ["job: incident resolved (budget spent)"] * 2


def test_a_late_run_is_charged_to_the_window_of_its_slot(wb, clock):
    wb.apply(message(cron="50 23 * * *", budget={"runs": 1, "per": "1d"}))

    for time in ("2027-03-02T00:20Z", "2027-03-02T23:50Z"):
        clock.jump_to(time)
        wb.drain()

    assert outcomes(wb) == ["succeeded", "succeeded"]


def test_an_edit_gets_a_fresh_circuit_and_the_old_bytes_meet_the_old_one(wb, clock, configure):
    configure(DENY)
    wb.apply(message())
    wb.drain()
    configure()

    wb.apply(message(message="Edited."))
    hours_pass(wb, clock, 1)
    wb.apply(message())
    hours_pass(wb, clock, 1)

    assert outcomes(wb) == ["failed denied-by-rule", "succeeded"]
    assert "circuit-open" in reasons(wb)


def test_a_probe_that_fails_reopens_the_circuit(wb, keyless):
    assert wb.probe("job").diagnostic.code == "missing-key"

    assert circuit(wb).state == "open"
    assert [each.title for each in notices(wb)] == ["job: incident open (missing key)"]


def test_racing_probes_admit_one(wb, model, home, keyless):
    home.secrets_file.write_text("LAB_KEY=sk-fixed\n")

    def probe(_):
        try:
            return wb.probe("job").status
        except Refused:
            return "refused"

    with ThreadPoolExecutor(6) as pool:
        answers = sorted(pool.map(probe, range(6)))

    assert answers == ["refused"] * 5 + ["succeeded"]
    assert len(model.requests) == 1


def test_an_operation_replays_and_conflicts_on_another_payload(wb, keyless):
    with pytest.raises(Refused, match="came first"):
        arm(wb, "stale", circuit_version=7)
    first = arm(wb, "op", circuit_version=1)

    again = arm(wb, "op", circuit_version=1)

    assert (again.run_id, again.replayed, first.replayed) == (first.run_id, True, False)
    assert outcomes(wb) == ["failed missing-key", "queued"]
    with pytest.raises(Refused, match="different probe"):
        arm(wb, "op", circuit_version=2)


def test_a_probe_whose_lease_ran_out_reopens_the_circuit(wb, model, clock, keyless):
    arm(wb, "op", lease=timedelta(minutes=1))
    assert circuit(wb).state == "half-open"
    clock.advance("2m")

    wb.drain()

    assert (circuit(wb).state, outcomes(wb)) == ("open", ["failed missing-key"])


def test_a_refused_manual_run_opens_no_circuit(wb, configure):
    wb.apply(message())
    configure(DENY)

    assert wb.run("job").diagnostic.failure_class == "policy"

    assert (wb.health().scheduler.open_circuits, wb.inbox()) == (0, [])


def test_the_same_failure_is_told_once_a_day_and_a_new_one_is_a_new_generation(wb, lab, clock):
    lab.script(fail(500, "Secret details of /the/path"))
    wb.apply(agent(every="6h", prompt="Private prompt."))
    wb.drain()
    hours_pass(wb, clock, 23)
    assert [each.revision for each in notices(wb)] == [1]
    hours_pass(wb, clock, 1)
    (reminder,) = notices(wb)
    assert (reminder.revision, "still open" in reminder.title) == (2, True)
    assert not {"Private", "Secret", "/"} & {*reminder.text.split(), *reminder.text}
    assert wb.health().scheduler.open_circuits == 0

    lab.script(say("ok"), fail(500))
    hours_pass(wb, clock, 12)

    assert [each.about for each in notices(wb)] == ["job#2", "job#1"]
    assert "Failed runs: 5" in notices(wb)[1].text


def test_a_circuit_met_again_after_its_incident_was_resolved_is_told_of(wb, clock, configure):
    configure(DENY)
    wb.apply(message())
    wb.drain()
    wb.delete("job")

    wb.apply(message())
    hours_pass(wb, clock, 2)

    assert [(each.about, "resolved" in each.title) for each in notices(wb)] == [
        ("job#2", False),
        ("job#1", True),
    ]


def test_a_run_waits_for_a_budget_that_is_only_reserved(wb, model, configure):
    budget = '[budgets.shared]\nruns = 9\ntokens = 150\nper = "month"'
    configure(f"{provider(model)}{budget}")
    model.script(hold(), say("ok"))
    terms = {"budget": "shared", "limits": {"max_total_tokens": 100}}
    wb.apply(agent("first", every="30d", **terms))
    daemon = ByHand(wb)
    daemon.until(lambda: model.requests)
    wb.apply(agent(**terms))
    daemon.until(lambda: outcomes(wb, "job") == ["queued"])
    model.release()

    daemon.until_history("succeeded", "succeeded")


def test_probes_that_meet_an_outage_tell_of_it_once(wb, model, clock, home, keyless):
    home.secrets_file.write_text("LAB_KEY=sk-fixed\n")
    model.script(fail(503))
    hours_pass(wb, clock, 1)
    (told,) = notices(wb)

    hours_pass(wb, clock, 1)

    assert (notices(wb), len(model.requests)) == ([told], 2)
    assert "LAB_KEY" not in circuit(wb).way_out


def test_a_retry_that_a_newer_slot_replaces_ends_with_its_own_failure(wb, lab, clock):
    lab.script(fail(503))
    wb.apply(agent(overlap="cancel-previous", max_retries=5, retry_backoff="2h"))
    wb.drain()
    clock.advance("1h")
    with wb._engine.write() as ctx:
        materialise(ctx, ctx.tx.now)

    assert [each.split()[0] for each in outcomes(wb)] == ["failed", "queued"]
    assert len(notices(wb)) == 1


def test_a_paused_or_deleted_automation_leaves_nothing_that_needs_the_owner(
    wb, clock, held, configure
):
    configure("[scheduler]\nmax_concurrency = 2")
    again = {"retry_safety": "idempotent", "max_retries": 3}
    wb.apply(routine("paused", **again), routine("deleted"))
    ByHand(wb).until(lambda: len(held.calls) == 2)
    wb.pause("paused"), wb.delete("deleted")

    hours_pass(wb, clock, 2)

    assert outcomes(wb) == ["unknown lease-expired"] * 2
    assert ([each.sender for each in notices(wb)], wb.health().ready) == (["paused"], True)
