"""Preferences, guidance, promotion, findings and recovery, in Chromium and through the API."""

import pytest
from playwright.sync_api import expect

from tests.support.automations import agent, provider, write_toml
from tests.support.model_server import say
from tests.web import scene
from tests.web.browsing import follow, press, shows
from watchbill.learning.goals import events
from watchbill.learning.goals import owner as goals
from watchbill.learning.preferences import owner as preferences
from watchbill.workflows.brief.support import mark_support
from watchbill.workflows.results.records import Support
from watchbill.workflows.results.store import find_folder


@pytest.fixture
def runs(wb, workspace, configure, model):
    """Of `job`, five that missed."""
    configure(provider(model))
    wb.apply(agent())
    made = [wb.run("job").run_id for _ in range(5)]
    for run_id in made:
        wb.verdict(run_id, "not-achieved")
    return made


def give_feedback(wb, run_id, preference):
    with wb._engine.write() as ctx:
        preferences.feedback(ctx, run_id, preference)


@pytest.mark.slow
def test_feedback_says_what_it_takes_and_one_row_is_rolled_back(wb, runs, visit, aside):
    for run_id in runs[1:]:
        give_feedback(wb, run_id, "verbosity=concise")
    page = visit(f"/runs/{runs[0]}")

    page.get_by_text("in another style").click()
    page.get_by_label("Preference").select_option("verbosity=concise")
    press(page, "Note it")
    shows(page, "Not in use", "You asked for it 5 times.", "recovery, which is off here")
    press(page, "Use it now")
    shows(page, "In use")
    assert "Keep the answer concise." in aside(wb.prompt, "job").prompt

    give_feedback(wb, runs[0], "verbosity=detailed")
    page.reload()
    shows(page, "You asked for it once.", "feedback does not outweigh a choice")
    press(page.get_by_role("listitem").filter(has_text="detailed"), "Roll back")
    shows(page, "detailed · Rolled back", "concise · In use")

    page.goto("/recovery")
    shows(page, "Recovery is off")
    press(page, "Turn on here")
    shows(page, "Its last preview", "Is retired", never=["Not covered"])
    press(page, "Turn off")
    shows(page, "Not covered")


@pytest.mark.slow
def test_advice_is_offered_and_called_active_only_while_a_run_would_get_it(wb, runs, model, visit):
    model.script(say("Name the host."))
    page = visit("/guidance")
    shows(page, "Could use advice")
    press(page, "Have its model draft some")
    shows(page, "+Name the host.")
    press(page, "Approve")
    shows(page, "Approved")

    wb.delete("job")
    page.goto("/guidance")

    shows(page, "No run gets it, because the automation was deleted.", never=["Active"])
    press(page, "Retire")
    shows(page, "Retired", never=["Could use advice"])


@pytest.mark.slow
def test_an_automation_on_trial_awaits_a_verdict_and_offers_no_resume(
    wb, workspace, configure, model, visit, api, aside
):
    configure(provider(model))
    good = wb.run(write_toml(workspace / "job.toml", agent())).run_id
    wb.verdict(good, "achieved")
    page = visit(f"/runs/{good}#promote")
    page.get_by_label("When it should run").fill("weekdays at 8:00")
    press(page, "Propose that")
    press(page, "Approve")
    shows(page, "Approved")
    aside(wb.drain)
    assert [each["awaits_verdict"] for each in api.get("promotions/trials").json()["items"]] == [
        True
    ]
    page.goto("/automations/job")

    shows(page, "On trial", "awaits your verdict", never=["Paused", "Resume"])
    page.goto("/guidance")
    shows(page, "On trial", "See the canary")
    page.goto("/")
    shows(page, "1 thing needs you", "job is on trial")
    follow(page, "Judge the canary")
    page.get_by_role("button", name="Achieved", exact=True).dblclick()

    expect(page.get_by_role("status")).to_contain_text("verdict is recorded")
    assert (wb.list()[0].state, page.evaluate("submissions")) == ("active", 1)


@pytest.mark.slow
def test_a_findings_note_outlives_a_new_mark_and_can_be_edited(home, configure, tmp_path, visit):
    def marked():
        return [(each.support, each.note) for each in find_folder(home, run_id).run().marks]

    configure("")
    run_id = scene.write_a_brief(home, tmp_path / "plans").run_id
    mark_support(home, run_id, "f1", Support.SUPPORTED, "Old price,\nfrom May")
    page = visit(f"/briefs/{run_id}")
    finding = page.locator("#finding-f1")

    finding.get_by_role("button", name="Partly").dblclick()
    shows(page, "Owner: partly supported (Old price")
    assert marked() == [("partly-supported", "Old price,\nfrom May")]

    finding.get_by_text("Edit your note").click()
    finding.get_by_role("textbox").fill("<i>June</i>")
    press(finding, "Save the note")
    shows(page, "Owner: partly supported (<i>June</i>)")
    finding.get_by_role("textbox").fill("")
    press(finding, "Save the note")
    shows(page, "Owner: partly supported", never=["June"])


def test_the_api_chooses_a_style_stops_a_response_and_switches_recovery(wb, workspace, api):
    def post(path, **body):
        return api.post(path, json=body).raise_for_status().json()

    here = {"workspace": str(workspace)}
    chosen = post("preferences/choose", preference="structure=bullets", **here)
    assert [each["state"] for each in chosen["hypotheses"]] == ["active"]

    goals.add(wb._engine, "renewal", "Renew it.", deadline="7d", workspace=workspace)
    events.notify(wb._engine, "renewal", "It expires.")
    assert [each["state"] for each in post("goals/renewal/reject")["responses"]] == ["stopped"]

    assert post("recovery/enable", **here)["status"] == "succeeded"
    assert post("recovery/main/preview")["preview"]
    assert [job["state"] for job in post("recovery/main/disable")["jobs"]] == ["paused"]
