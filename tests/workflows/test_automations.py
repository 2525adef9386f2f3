import json
from pathlib import Path

import pytest

from tests.support.automations import PLENTY, ByHand, outcomes, provider
from tests.support.model_server import busy, fail, hold
from tests.workflows.scripted import fact
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.forge.starters import from_template
from watchbill.forge.validation import validate
from watchbill.workflows.language import compiler
from watchbill.workflows.programs import candidates, registry
from watchbill.workflows.results.store import find_folder

EXAMPLE = Path(__file__).parents[2] / "examples" / "brief" / "weekly.toml"


@pytest.fixture
def job(scripted, configure, model):
    configure(provider(model))
    return {
        "id": "plans",
        "workflow": "source-brief",
        "model": "lab:scripted",
        "workspace": str(scripted.workspace),
        "inputs": scripted.inputs,
        "schedule": {"every": "1h"},
        "budget": PLENTY,
    }


def test_a_workflows_agents_know_the_date(wb, job, model):
    assert wb.run(job).status == "succeeded"
    assert all("\n\n[It is Monday 2027-03-01 " in each.prompt for each in model.requests)


def test_a_workflows_agent_that_cannot_do_its_step_fails_the_run(wb, job, scripted):
    scripted.report = scripted.report | {"title": "BLOCKED: the evidence is about other plans"}

    run = wb.run(job)

    assert "with BLOCKED:" in scripted.model.requests[-1].prompt
    assert run.status == "failed"
    assert "the evidence is about other plans" in run.diagnostic.message


def test_a_due_workflow_runs_and_its_report_is_delivered(wb, job, scripted, clock):
    wb.apply(job)
    clock.advance("1h")

    wb.drain()

    (row,) = wb.history("plans")
    run = wb.result(row.run_id)
    assert (run.status, run.usage.requests) == ("succeeded", 4)
    assert len({line.label for line in run.journal if line.entry.kind == "reply"}) == 4
    assert "3 of 3 materials used" in run.output
    assert "Plans compared" in wb.inbox()[0].text
    record = find_folder(scripted.home, run.data["run_id"]).run()
    assert record.candidate == wb.show("plans").definition.work.workflow.hash


def test_a_workflow_stops_at_the_default_ceiling(wb, job, configure, model):
    configure(provider(model) + "prices.scripted = {input = 70_000, output = 0}")

    run = wb.run(job)

    assert (run.diagnostic.code, run.usage.requests) == ("cost-cap", 3)


def test_a_workflow_repeats_a_request_and_is_put_off_for_a_long_wait(wb, job, scripted, clock):
    wb.apply(job | {"schedule": {"every": "1d"}})
    scripted.model.script(busy(429, {"Retry-After": "10800"}))
    wb.drain()
    assert outcomes(wb) == ["queued"]

    scripted.model.script(busy(), scripted._answer)
    clock.advance("3h")
    wb.drain()
    assert outcomes(wb) == ["succeeded"]


def test_files_are_read_afresh_and_a_bad_day_does_not_stop_the_next(wb, job, scripted, clock):
    scripted.inputs["materials"] = ["news/*.md"]
    wb.apply(job)
    clock.advance("1h")
    wb.drain()
    (scripted.workspace / "news").mkdir()
    (scripted.workspace / "beta.md").rename(scripted.workspace / "news" / "beta.md")
    clock.advance("1h")

    wb.drain()

    assert outcomes(wb) == ["failed no-materials", "succeeded"]
    assert "Beta is free of charge." in wb.result(wb.history()[0].run_id).output


def test_a_run_that_falls_short_fails_and_says_what_to_supply(wb, job, scripted):
    scripted.facts["Beta is"] = []

    run = wb.run(job | {"workflow": "source-brief-strict"})

    assert (run.status, run.diagnostic.code) == ("failed", "insufficient-input")
    assert "in place of beta.md" in run.output


def test_the_automations_token_cap_covers_all_calls(wb, job, scripted):
    run = wb.run(job | {"limits": {"max_total_tokens": 20}})

    assert (run.diagnostic.code, len(scripted.asked)) == ("token-cap", 2)


def test_a_rejected_key_opens_the_circuit(wb, job, scripted, clock):
    scripted.model.script(fail(401))
    wb.apply(job)
    clock.advance("1h")

    wb.drain()

    assert "circuit-open" in {reason.code for reason in wb.why("plans").reasons}


def test_a_halt_cancels_the_run_in_both_records(wb, job, scripted, clock):
    scripted.model.script(hold())
    wb.apply(job)
    clock.advance("1h")
    daemon = ByHand(wb)
    daemon.until(lambda: len(scripted.model.requests) == 2)

    wb.halt()

    daemon.until_history("cancelled halted")
    data = wb.result(wb.history()[0].run_id).data
    assert find_folder(scripted.home, data["run_id"]).run().status == "cancelled"


def test_an_upgrade_does_not_change_the_built_in_workflow_that_was_approved(
    wb, job, scripted, monkeypatch
):
    wb.apply(job)
    approved = wb.show("plans").definition.work.workflow.hash
    upgraded = registry.find_workflow("source-brief-long")
    monkeypatch.setattr(registry, "_load_built_in", lambda name: upgraded)

    run = wb.run("plans")

    assert (run.status, run.data["candidate"]) == ("succeeded", approved)


@pytest.mark.parametrize(
    ("earlier", "state"),
    [("source-brief", "Only faults were fixed"), ("source-brief-strict", "keeps its old rules")],
)
def test_a_pinned_built_in_workflow_gains_fixes_and_keeps_its_limits(
    wb, job, scripted, monkeypatch, earlier, state
):
    def with_a_fault(package, sources=compiler.sources):
        fault = b"\ndef whole_sentence(text, start, end):\n    return start, end\n"
        found = sources(package)
        return {name: text + fault * ("sentences" in name) for name, text in found.items()}

    with monkeypatch.context() as then:
        then.setattr(compiler, "sources", with_a_fault)
        old = compiler.compile_spec(registry.built_in_spec(earlier) | {"id": "source-brief"})
        then.setattr(registry, "freeze_built_in", lambda name: old)
        then.setattr(registry, "_load_built_in", lambda name: registry.Workflow.load(old))
        wb.apply(job, job | {"id": "frozen", "workflow": f"candidate:{old.hash}"})
    scripted.facts["Beta is"] = [fact("p2", "free of")]

    assert "“Beta is free of charge.”" in wb.run("plans").output
    assert "“free of”" in wb.run("frozen").output
    (finding,) = [each for each in wb.doctor().findings if each.code == "old-workflow"]
    assert (finding.subject, state in finding.message) == ("plans", True)
    (scripted.workspace / "beta.md").write_text("Beta.\n\nBeta is free of charge. " * 400)
    assert (wb.run("plans").diagnostic.code == "input-too-large") == earlier.endswith("strict")


def test_a_retry_pays_only_for_what_is_missing(wb, job, scripted, clock):
    sound, scripted.report = scripted.report, fail(503)
    wb.apply(job | {"max_retries": 1, "retry_backoff": "1s"})
    clock.advance("1h")
    wb.drain()
    scripted.report = sound
    clock.advance("1s")

    wb.drain()

    assert outcomes(wb) == ["succeeded"]
    assert scripted.asked == [*["extract"] * 3, "synthesise", "synthesise"]


def test_a_candidate_is_pinned_in_full_and_refused_once_tampered_with(wb, job, scripted):
    spec = from_template("source-brief") | {
        "defaults": {"dimensions": scripted.inputs.pop("dimensions")}
    }
    ref = validate(scripted.home, spec, Secrets({}, {})).draft_ref
    wb.apply(job | {"workflow": f" Candidate:{ref[:8].upper()}"})
    assert wb.show("plans").definition.work.workflow.name == f"candidate:{ref}"
    wb.run("plans")
    with (candidates.folder_of(scripted.home, ref) / "kernel" / "checks.py").open("a") as file:
        file.write("\n")

    wb.run("plans")

    assert outcomes(wb) == ["succeeded", "failed tampered"]
    assert len(scripted.asked) == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workflow": "source-breif"}, "Did you mean 'source-brief'"),
        ({"workflow": "package:nothing"}, "No package"),
        ({"workflow": "candidate:abcdef"}, "no candidate"),
        ({"inputs": {"materials": ["alpha.md"]}}, "'topic' is a required"),
        ({"inputs": {"materials": ["../x.md"]}}, "outside the workspace"),
        ({"inputs": {"materials": ["lost.md"]}}, "Cannot read"),
        ({"inputs": {"topik": "T"}}, "Did you mean 'topic'"),
        ({"inputs": {"minSuccessful": 2**60}}, "too large"),
        ({"tools": ["read_file"]}, "no effect on a workflow"),
        ({"prompt": "Hello."}, "cannot be combined"),
        ({"limits": {"max_output_tokens": 9}}, "spec fixes this"),
    ],
)
def test_a_mistake_is_refused_when_it_is_applied(wb, job, changes, message):
    with pytest.raises(BadInput, match=message):
        wb.apply(job | changes)

    assert wb.list() == []


def test_the_owner_is_shown_the_pin_and_the_inputs(cli, job, monkeypatch):
    monkeypatch.setenv("WATCHBILL_MODEL", "lab:scripted")
    cli("apply", EXAMPLE)

    shown = cli("show database-brief").out

    assert registry.find_workflow("source-brief").hash in shown
    assert f"materials = {json.dumps(['*.md'])}" in shown


def test_the_manual_shows_the_example():
    manual = (EXAMPLE.parents[2] / "docs/guides/compare-documents.md").read_text()

    assert EXAMPLE.read_text().partition("\n")[2] in manual


def test_applying_says_when_the_models_key_is_missing(wb, job, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)

    (applied,) = wb.apply(job | {"model": "deepseek:deepseek-flash"})

    assert "DEEPSEEK_API_KEY is not set" in applied.notes[0]
