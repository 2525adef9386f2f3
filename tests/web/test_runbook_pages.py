"""A runbook's pages in Chromium: each says what is so, at a desk and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.runbooks.project import Project, draft_of, refusal
from tests.support.automations import provider
from tests.web.browsing import assert_fits, follow, press, shows
from watchbill.runbooks.driving import owner as driving
from watchbill.runbooks.operations import resumes, start

pytestmark = pytest.mark.slow

LONG_LINE = "x" * 200


@pytest.fixture
def project(wb, tmp_path):
    return Project(wb._assembly.instance, tmp_path / "project")


def test_from_the_contract_to_a_stale_check_and_a_changed_check_file(project, visit, aside):
    project.write("app.txt", "bad\n")
    start.draft(project.handle, f"{draft_of()}\nLeave **billing** alone.\n<!-- {LONG_LINE} -->")
    page = visit(f"/proposals/{start.prepare(project.handle).challenge}")

    shows(page, "Leave **billing** alone.", f"<!-- {LONG_LINE} -->")
    press(page, "Approve")
    shows(page, "Approved")
    follow(page, "Open the runbook")
    shows(page, "Tell the agent in your conversation to begin")

    start.begin(project.handle)
    project.write("app.txt", "good\n")
    aside(project.checkpoint)
    page.reload()
    shows(page, "Passed, run by Watchbill: failed before, passes now.")
    project.write("app.txt", "broken\n")
    page.reload()
    shows(page, "Stale", never=["Passed"])

    project.write("tests/check.sh", f"echo '<b>{LONG_LINE}</b>'\n")
    aside(refusal, "protected-changed", project.checkpoint, None)
    page.goto("/")
    shows(page, "-cat app.txt; grep -q good app.txt", f"+echo '<b>{LONG_LINE}</b>'")
    page.goto("/inbox")
    shows(page, "Open its page", never=["RUNBOOK RESUME"])


def test_an_approved_revision_is_what_the_blue_button_applies(project, visit):
    project.begin()
    project.checkpoint()
    project.approve(project.propose_revision(constraints=["Be brief."]))
    page = visit(f"/runbooks/{project.handle.key}")

    shows(page, "It applies once you go on with it.")
    page.get_by_label("Do one again?").select_option("M1")
    page.locator("main .primary").click()
    shows(page, "The agent works on M1")
    assert project.handle.get().contract.constraints == ("Be brief.",)

    dropped = project.propose_revision(constraints=["Be wordy."])
    project.approve(dropped)
    page.reload()
    page.get_by_text("Go on without the revision").click()
    assert_fits(page)
    press(page, "Drop it and resume")
    expect(page.get_by_role("status")).to_contain_text("Answered")
    page.goto(f"/proposals/{dropped}")
    shows(page, "Withdrawn", never=["Approved"])
    assert project.handle.get().contract.constraints == ("Be brief.",)


def test_a_revision_that_is_not_coming_says_so_and_links_to_its_turn(
    wb, configure, model, project, visit, monkeypatch
):
    configure(f'default_model = "lab:m"\n{provider(model, "MISSING_KEY")}')
    project.begin()
    monkeypatch.setenv("MISSING_KEY", "not-missing-yet")
    driving.order(wb._engine, project.handle, {})
    monkeypatch.delenv("MISSING_KEY")
    resumes.revise(project.handle, project.pause().decision, "Use tabs.")
    assert "The agent drafted no revision." in driving.Driver(wb._engine, project.handle).run().next
    page = visit("/")

    shows(page, "The agent drafted no revision.")
    follow(page, "See the turn")
    shows(page, "MISSING_KEY")
    page.goto(f"/runbooks/{project.handle.key}")
    press(page, "Ask for a revision")
    shows(page, "It waits for its turn to be drafted.")

    drafted = resumes.draft_revision(project.handle, draft_of(constraints=["Tabs."]))
    wb.reject(drafted.challenge, reason="Too strict.")
    assert "No other draft is coming" in project.handle.status().next
    page.reload()
    shows(page, "You rejected its draft.", "Too strict.", "See the turn")
