import json
import re
import shutil
from pathlib import Path

import pytest

from tests.forge.driver import OUTAGE, QUESTION, answer, notes
from tests.support.model_server import say
from tests.workflows.scripted import ScriptedWorkflows
from tests.workflows.specs import diagnose, literal
from watchbill.forge.authoring import authoring_skill, function_tables
from watchbill.forge.starters import from_template
from watchbill.workflows import language

ROOT = Path(__file__).parents[2]


def test_triage_makes_a_second_call_only_for_an_urgent_ticket(forge):
    ref = forge.validate()

    urgent, routine = forge.trial(ref, OUTAGE), forge.trial(ref, QUESTION)

    assert (len(urgent["calls"]), urgent["value"]["page"]) == (2, "Payments are down.")
    assert (len(routine["calls"]), routine["value"]["urgency"]) == (1, "routine")
    assert 'customer: "unknown"' in forge.model.requests[1].prompt


def test_triage_does_not_act_on_an_invented_quote(forge):
    forge.model.script(say('{"quote": "All is lost", "area": "outage", "urgency": "urgent"}'))

    run = forge.trial(forge.validate(), QUESTION, code=1)

    assert (run["business_status"], len(run["calls"])) == ("invalid_output", 1)


def test_a_text_input_may_name_a_file_but_none_in_the_home(forge, cli):
    Path("ticket.txt").write_text("Nobody can pay.")
    ref = forge.validate()

    run = forge.trial(ref, {"Subject": "Help", "body": {"file": "ticket.txt"}})
    Path("inputs.json").write_text('{"subject": "", "body": {"file": "home/config.toml"}}')
    refused = cli("forge trial", ref, "inputs.json", "--workspace", forge.home.path.parent, code=2)

    assert run["value"]["quote"] == "Nobody can pay"
    assert "Watchbill's home" in refused.err


def test_action_items_are_checked_sorted_and_shown_as_text(forge):
    Path("a.md").write_text("Ana will tidy <b>up</b>.\n\nBen will ship today.")
    invented = {"quote": "Cy will resign.", "owner": "Cy", "task": "Resign", "priority": "high"}
    forge.model.script(
        lambda request: (
            say(json.dumps({"actions": [invented]})) if "Calm" in request.prompt else answer
        )
    )

    run = forge.trial(
        forge.validate("action-items"), {"materials": ["a.md", *notes("Calm.")["materials"]]}
    )

    assert [each["owner"] for each in run["value"]["actions"]] == ["Ben", "Ana"]
    assert run["value"]["rejected"] == [{**invented, "material_id": "notes"}]
    assert r"**quote:** Ana will tidy \<b\>up\</b\>." in Path(run["outputs"][1]).read_text()
    page = Path(run["outputs"][2]).read_text()
    assert re.findall("<mark>(.*)</mark>", page) == [
        "Ben will ship today.",
        "Ana will tidy &lt;b&gt;up&lt;/b&gt;.",
    ]
    assert "2 of 2 materials used." in page


def test_action_items_do_not_hide_notes_that_were_not_read(forge):
    forge.model.script(say("Sorry."))

    run = forge.trial(forge.validate("action-items"), notes("Ana will go."), code=1)

    assert run["business_status"] == "incomplete"


def test_a_result_states_its_coverage_though_its_spec_drops_a_failure(forge):
    steps = [each for each in from_template("action-items")["steps"] if each["id"] != "all_read"]
    forge.model.script(lambda request: say("Sorry.") if "Ben" in request.prompt else answer)
    Path("a.md").write_text("Ana will go.")
    Path("b.md").write_text("Ben will stay.")

    run = forge.trial(forge.validate("action-items", steps=steps), {"materials": ["*.md"]})

    assert (run["status"], run["coverage"]["used"], run["coverage"]["total"]) == ("succeeded", 1, 2)
    for report in run["outputs"][1:]:
        assert re.search("1 of 2 materials used.*Missing: b.md", Path(report).read_text(), re.S)


def test_a_trial_of_an_edited_spec_can_reuse_answers(forge, cli):
    first = forge.trial(forge.validate(), OUTAGE)
    assets = from_template("ticket-triage")["assets"]
    *_, last = assets["prompts"]
    assets["prompts"][last] += " Be brief."

    again = cli.json(
        "forge trial", forge.validate(assets=assets), "inputs.json", "--resume", first["run_id"]
    )

    assert (again["reused"], len(again["calls"]), again["value"]) == (1, 1, first["value"])


def test_the_compiler_names_no_template_and_no_function():
    sources = "".join(path.read_text() for path in Path(language.__file__).parent.glob("*.py"))

    assert not re.search("brief|material|evidence|ticket|triage|quote_|stable_sort", sources)


@pytest.fixture
def scripted(forge, tmp_path):
    scripted = ScriptedWorkflows(forge.home, forge.model, tmp_path / "scripted")
    forge.configure()
    return scripted


def test_a_spec_from_a_brief_keeps_its_dimensions_and_nothing_of_its_material(forge, cli, scripted):
    run_id = scripted.run().run.run_id

    assert cli.json("forge new plan-review.json --from-run", run_id[:6])["id"] == "plan-review"

    text = Path("plan-review.json").read_text()
    assert json.loads(text)["defaults"] == {"dimensions": ["cost", "risk"]}
    assert not re.search(r"Alpha|Which plan\?", text)
    ref = cli.json("forge validate plan-review.json")["draft_ref"]
    run = forge.trial(ref, {"topic": "Again?", **notes("Alpha\n\nBeta is free of charge.")})
    assert run["outputs"][-1].endswith("brief.html")


def test_a_value_whose_quotes_were_not_checked_is_not_shown_as_a_brief(forge, scripted):
    forged = scripted.run().run.value
    steps = from_template("source-brief")["steps"]
    steps[-1]["then"][-1]["value"] = literal(forged)
    ref = forge.validate("source-brief", steps=steps)

    run = forge.trial(ref, {**scripted.inputs, **notes("Alpha\n\nBeta is free of charge.")})

    assert [Path(each).name for each in run["outputs"][:2]] == ["result.json", "result.md"]


def test_new_overwrites_nothing_and_needs_a_brief_that_succeeded(forge, cli):
    run_id = forge.trial(forge.validate(), QUESTION)["run_id"]
    before = Path("spec.json").read_text()

    assert "File exists" in cli("forge new spec.json", code=2).err
    assert "not a brief" in cli("forge new b.json --from-run", run_id, code=1).err
    assert "Did you mean 'action-items'" in cli("forge new b.json --template actions", code=2).err
    assert Path("spec.json").read_text() == before


def test_the_specs_in_the_skill_and_the_manual_are_sound_and_list_every_function():
    for text in (authoring_skill(), (ROOT / "docs/reference/workflows.md").read_text()):
        (written,) = re.findall(r'```json\n(\{\n  "id".*?)```', text, re.S)
        assert diagnose(json.loads(written)) == ()
        assert function_tables() in text


def test_the_manuals_walk_ends_with_a_wheel(forge, cli):
    shutil.copytree(ROOT / "examples", "examples")
    guide = (ROOT / "docs/guides/package-a-workflow.md").read_text()
    block = re.search(r"```sh\n(.*?)```", guide, re.S)[1]
    for line in block.splitlines():
        printed = cli.json(line.removeprefix("watchbill "))

    assert Path(printed["wheel"]).parent == forge.workspace / "dist"
    assert Path(printed["wheel"]).is_file()
