"""The package for DSH: tried, packed, installed and used on the pinned host."""

import json
import signal
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.forge.driver import OUTAGE, QUESTION, answer, notes
from tests.forge.dsh_owner import ANSWER, NAME, use
from tests.install.hosts.web import Web
from tests.support.commands import PATIENCE, wait_until
from tests.support.model_server import call, fail, hold, say
from watchbill.forge.bundle import make_tarball
from watchbill.forge.starters import from_template
from watchbill.workflows.programs import candidates

GO = {"actions": [{"quote": "Cy will go.", "owner": "Cy", "task": "go", "priority": "high"}]}

# It does to the plugin what DSH's own plugin manager does, once a file appears.
UNLOADER = """
import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
export const inject = ["loader"];
export function apply(ctx, { id, signal, runs }) {
  const timer = setInterval(async () => {
    if (!existsSync(signal)) return;
    clearInterval(timer);
    await [...ctx.loader.entries()].find((row) => row.options.id === id).fiber.dispose();
    const read = (run) => JSON.parse(readFileSync(`${runs}/${run}/run.json`)).status;
    writeFileSync(`${signal}.done`, JSON.stringify(readdirSync(runs).map(read)));
  }, 50).unref();
}
"""


def for_dsh(forge, template="action-items", code=0, **changes):
    Path("spec.json").write_text(json.dumps(from_template(template) | changes))
    return forge.cli.json("forge validate spec.json --target dsh", code=code)


@pytest.fixture
def frozen(forge):
    return candidates.find(forge.home, for_dsh(forge)["draft_ref"])


def two_notes():
    return {
        "materials": [
            *notes("Ana will stay.", "a")["materials"],
            *notes("Cy will go.")["materials"],
        ]
    }


def test_a_candidate_has_one_target_and_only_its_own_trials_count(forge, account):
    wheel = forge.validate()
    trials = forge.trials(wheel)
    bundle = for_dsh(forge, "ticket-triage")["draft_ref"]

    def refusal(*words):
        return forge.cli.json("forge package", *words, code=1)["error"]["code"]

    assert refusal("spec.json", "--target", "DSH") == "too-few-trials"
    assert refusal(wheel, "--target", "dsh") == "other-target"
    assert forge.refusal(bundle, trials) == "other-candidate"
    assert "runtime.agent(" in forge.cli.json("forge inspect candidate", bundle)["program"]
    (candidates.folder_of(forge.home, bundle) / "dsh/workflow.js").write_text("return 1;")
    assert forge.trial(bundle, OUTAGE, code=1)["error"]["code"] == "tampered"


@pytest.mark.hosts
def test_it_is_tried_on_dsh_and_then_serves_a_new_dsh_with_no_watchbill(
    forge, new_owner, tmp_path, monkeypatch
):
    ref = for_dsh(forge)["draft_ref"]
    first, second = (forge.trial(ref, notes(text)) for text in ("Ana will go.", "Ben will stay."))
    report = forge.cli.json("forge package spec.json --target dsh --out dist")

    assert "Ben will stay." in json.dumps(second["value"])
    assert (first["coverage"]["used"], len(first["calls"])) == (1, 1)
    assert first["run_id"] in json.dumps(forge.cli.json("history"))
    tried = candidates.find(forge.home, ref)
    assert Path(report["tarball"]).read_bytes() == make_tarball(tried).content
    with closing(tarfile.open(report["tarball"])) as archive:
        packed = {each.name[8:]: archive.extractfile(each).read() for each in archive}
    assert packed == tried.bundle
    assert {"spec.json", "manifest.json", "SKILL.md", "workflow.js"} <= packed.keys()
    for private in (str(tmp_path), "Ben will stay"):
        assert private.encode() not in b"".join(packed.values())
    assert (report["installed"], report["verified"]) == (None, None)

    paid, owner = len(forge.model.requests), new_owner()
    owner.add("web", report["tarball"])
    with Web(owner, tmp_path / "web.log") as web:
        skill = call(("skill", {"name": "action-items"}))
        converse(web, owner, "standard", [skill, use(notes("Cy will go."))], [call((ANSWER, GO))])
        assert "Read each material first" in owner.requests[-1].tool_results[0]
        assert owner.result["status"] == "succeeded"
        assert "Cy will go." in json.dumps(owner.result["value"])

        shell = ("bash", {"command": "touch out", "description": "Write"})
        helpers = [call(shell, *owner.delegate().calls), call((ANSWER, GO))]
        converse(web, owner, "standard", [use(two_notes())], helpers)
        assert len(owner.requests) == 4
        assert [each.tool_names for each in owner.subagents] == [[ANSWER]] * 2
        result = owner.result
        assert (result["candidate"], result["engine"]) == (ref, "completed")
        assert (result["coverage"]["used"], result["coverage"]["total"]) == (1, 2)
        assert not Path("out").exists()

        code = f"return await tools.action_items({json.dumps(notes('Cy will go.'))});"
        program = call(("run_code", {"code": code, "description": "List"}))
        converse(web, owner, "ptc", [program], [call((ANSWER, GO))])
        assert [each.tool_names for each in owner.subagents] == [[ANSWER]]
        assert "Cy will go." in owner.requests[-1].tool_results[-1]
        assert owner.records[-1]["status"] == "succeeded"

        converse(web, owner, "standard", [use({"materials": []})], [])
        assert (owner.result["status"], owner.result["engine"]) == ("failed", None)

        session = converse(web, owner, "standard", [use(two_notes())], [hold()] * 2, wait=False)
        wait_until(lambda: owner.subagents)
        web.request("session/cancel", sessionId=session)
        wait_until(lambda: owner.records[-1]["status"] != "running")
        assert [owner.records[-1][key] for key in ("status", "engine")] == ["cancelled"] * 2

    assert len(forge.model.requests) == paid
    monkeypatch.setenv("WATCHBILL_HOME", str(forge.home.path))
    facts = forge.cli.json("forge inspect build", report["build_hash"])
    assert facts["installed"]
    assert facts["verified"]["run_id"] in [record["run_id"] for record in owner.records]


def converse(web, owner, preset, steps, helpers, wait=True):
    session = web.open(Path.cwd(), preset)
    owner.script(steps, helpers)
    message = {"requestId": session, "mode": "queue", "content": [{"type": "text", "text": "Go."}]}
    web.request("session/prompt", sessionId=session, **message)

    def has_ended():
        sessions = web.request("session/list")["items"]
        return owner.requests and not any(each["running"] for each in sessions)

    wait_until(lambda: not wait or has_ended(), lambda: web.log)
    return session


@pytest.mark.hosts
def test_a_trial_takes_both_branches_as_python_does_and_names_an_outage(forge, account):
    wheel, bundle = forge.validate(), for_dsh(forge, "ticket-triage")["draft_ref"]

    for inputs in (OUTAGE, QUESTION):
        here, there = forge.trial(wheel, inputs), forge.trial(bundle, inputs)
        for key in ("value", "checks", "coverage", "input_hash"):
            assert there[key] == here[key]

    forge.model.script(fail(400, "The model is retired."), answer)
    assert "retired" in forge.trial(bundle, OUTAGE, code=1)["failure"]["message"]


@pytest.mark.hosts
def test_a_trial_of_a_large_brief_has_its_evidence_or_the_providers_failure(forge, account):
    assets = from_template("source-brief")["assets"]
    assets["prompts"] = {name: f"{text}\n\n" for name, text in assets["prompts"].items()}
    ref = for_dsh(forge, "source-brief", assets=assets)["draft_ref"]
    text = "😀 方案很好。\n\n" * 18_000 + "It costs 12 euros."
    materials = [{"id": name, "title": name, "text": text} for name in "ab"]
    inputs = {"topic": "Plans", "dimensions": ["cost"], "materials": materials}
    fact = {"paragraphId": "p1", "quote": "costs 12", "statement": "It is 12."}
    findings = [{"kind": "fact", "text": "It is 12.", "evidenceIds": ["e2"]}]
    dimensions = [{"name": "cost", "findings": findings}]
    report = {"title": "Plans", "conclusions": findings, "dimensions": dimensions}
    forge.model.script(*[say(json.dumps({"facts": [fact]}))] * 2, say(json.dumps(report)))

    run = forge.trial(ref, inputs)

    assert [each["paragraph_id"] for each in run["value"]["evidence"]] == ["p18001"] * 2
    assert "<mark>It costs 12 euros." in Path(run["outputs"][-1]).read_text()
    forge.model.script(fail(400, "The model is retired."))
    failed = forge.trial(ref, inputs | notes("It is free."), code=1)
    assert "retired" in failed["failure"]["message"]


@pytest.mark.hosts
def test_unloading_waits_for_the_record_and_a_crash_is_marked_at_the_next_start(
    frozen, new_owner, tmp_path
):
    owner, unload = new_owner(), tmp_path / "unload"
    (tmp_path / "unloader.mjs").write_text(UNLOADER)
    config = {"id": NAME, "signal": str(unload), "runs": str(owner.runs)}
    row = {"id": "unloader", "name": str(tmp_path / "unloader.mjs"), "config": config}
    owner.lay_in(frozen.bundle, {"insert": [row]})

    def start():
        owner.script([use(two_notes())], [hold()] * 2)
        process = owner.start("--profile", "headless", "Go.", log=tmp_path / "log")
        wait_until(lambda: owner.subagents, (tmp_path / "log").read_text)
        return process

    crashed = start()
    crashed.send_signal(signal.SIGKILL)
    crashed.wait(PATIENCE)
    assert [record["status"] for record in owner.records] == ["running"]
    process = start()
    unload.touch()
    process.wait(PATIENCE)

    assert sorted(json.loads(Path(f"{unload}.done").read_text())) == ["cancelled", "interrupted"]
    assert owner.records[-1]["failure"]["code"] == "unloaded"
    assert "action_items" not in owner.requests[-1].tool_names


@pytest.mark.hosts
@pytest.mark.parametrize(
    ("row", "config", "status", "code"),
    [
        (NAME, {"timeoutSeconds": 0.5}, "cancelled", "deadline"),
        (NAME, {"dataDir": "/dev/null/runs"}, "failed", "write-failed"),
        (f"{NAME}-engine", {"maxTotalAgents": 1}, "failed", "engine-error"),
    ],
)
def test_the_owners_limits_end_a_run_with_their_cause(frozen, new_owner, row, config, status, code):
    owner = new_owner()
    owner.lay_in(frozen.bundle, {"id": row, "config": config})

    owner.converse(use(two_notes()), say("Done."), helper=[hold()] * 2)

    assert (owner.result["status"], owner.result["failure"]["code"]) == (status, code)
    assert code == "deadline" or not owner.subagents
