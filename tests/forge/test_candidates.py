import json
from pathlib import Path

import pytest

from tests.forge.driver import OUTAGE, QUESTION
from watchbill.forge import validation
from watchbill.forge.starters import from_template
from watchbill.workflows.language import compiler
from watchbill.workflows.programs import candidates, frozen


def upgrade(monkeypatch, file, change=lambda source: source + b"\n"):
    """Have one of Watchbill's installed files differ from now on."""
    installed = compiler.sources

    def sources(package):
        found = installed(package)
        return {name: change(data) if name == file else data for name, data in found.items()}

    monkeypatch.setattr(compiler, "sources", sources)
    monkeypatch.setattr(validation, "sources", sources)


def test_json_and_yaml_in_any_key_order_are_one_candidate(forge, cli):
    cli("forge new spec.yaml --template Ticket_Triage")
    Path("other.json").write_text(json.dumps(from_template("ticket-triage"), sort_keys=True))

    reports = [cli.json("forge validate", name) for name in ("spec.yaml", "other.json")]

    assert reports[0] == reports[1]
    assert (reports[0]["diagnostics"], reports[0]["max_agent_calls"]) == ([], 2)
    assert candidates.stored(forge.home) == [reports[0]["draft_ref"]]


def test_any_change_makes_a_candidate_for_which_old_trials_do_not_count(forge, monkeypatch):
    old = forge.validate()
    trials = forge.trials(old)
    assets = from_template("ticket-triage")["assets"]
    assets["prompts"]["page"] += "!"
    refs = [forge.validate(assets=assets)]
    for file in ("kernel/runtime.py", "kernel/checks.py", "adapter/tool.py"):
        with monkeypatch.context() as patch:
            upgrade(patch, file)
            refs.append(forge.validate())
    monkeypatch.setattr(compiler, "COMPILER_VERSION", 2)
    refs.append(forge.validate())

    assert len({old, *refs}) == 6
    assert {forge.refusal(ref, trials) for ref in refs} == {"other-candidate"}
    assert forge.package(old, trials)["draft_ref"] == old


def test_a_trial_runs_the_stored_checks_and_not_those_installed_today(forge, monkeypatch):
    with monkeypatch.context() as patch:
        older = b'\n\ndef quoted(*, quote, text):\n    return ["The old check says no."]\n'
        upgrade(patch, "kernel/checks.py", lambda source: source + older)
        ref = forge.validate()

    assert forge.trial(ref, QUESTION, code=1)["failure"]["message"] == "The old check says no."


@pytest.mark.parametrize(
    "file", ["program.py", "spec.json", "manifest.json", "kernel/quotes.py", "kernel/new.py"]
)
def test_tampered_bytes_are_refused_until_the_spec_is_validated_again(forge, cli, file):
    ref = forge.validate()
    with (candidates.folder_of(forge.home, ref) / file).open("a") as stored:
        stored.write(" ")

    assert forge.trial(ref, OUTAGE, code=1)["error"]["code"] == "tampered"
    assert forge.refusal(ref, []) == "tampered"
    assert forge.model.requests == []
    assert forge.validate() == ref
    assert "async def run" in cli("forge inspect candidate", ref[:6]).out


def test_a_sound_candidate_under_anothers_name_is_refused(forge):
    candidates.folder_of(forge.home, forge.validate()).rename(
        candidates.folder_of(forge.home, "a" * 64)
    )

    assert forge.trial("aaaa", OUTAGE, code=1)["error"]["code"] == "tampered"


def test_a_candidate_for_another_adapter_is_not_run(forge, monkeypatch):
    ref = forge.validate()
    monkeypatch.setattr(frozen, "ADAPTER_VERSION", frozen.ADAPTER_VERSION + 1)

    assert forge.trial(ref, OUTAGE, code=1)["error"]["code"] == "incompatible-workflow"


def test_a_faulty_spec_exits_with_2_and_stores_nothing(forge, cli):
    Path("bad.json").write_text(json.dumps(from_template("action-items") | {"limits": {"max": 1}}))

    report = cli.json("forge validate bad.json", code=2)

    assert report["draft_ref"] is None
    assert [each["code"] for each in report["diagnostics"]] == ["MISSING_FIELD", "UNKNOWN_FIELD"]
    assert "MISSING_FIELD at limits.maxAgentCalls" in cli("forge validate bad.json", code=2).out
    assert candidates.stored(forge.home) == []


def test_the_store_is_bounded(forge, cli, monkeypatch):
    monkeypatch.setattr(validation, "MAX_CANDIDATES", 1)
    assert forge.validate() == forge.validate()
    cli("forge new other.json")

    assert cli.json("forge validate other.json", code=1)["error"]["code"] == "too-many-candidates"
