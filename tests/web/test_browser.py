"""The console in Debian's Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.automations import message, outcomes
from tests.support.receiver import Receiver
from tests.web import scene
from tests.web.browsing import DESKTOP, PHONE, press

pytestmark = pytest.mark.slow


def test_approving_a_proposal(wb, workspace, visit):
    scene.propose(wb, workspace)
    page = visit()

    page.get_by_text("Read the change and decide").click()
    expect(page.locator("ins", has_text="Draft release notes")).to_be_visible()
    press(page, "Approve")

    expect(page.get_by_role("status")).to_have_text("Approved.")
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing starts by itself.")
    assert [each.id for each in wb.list()] == ["release-notes"]


def test_giving_verdicts_by_keyboard_alone(wb, clock, visit):
    older = wb.run(message("older"))
    clock.advance("1m")
    newer = wb.run(message("newer"))
    page = visit("/runs")

    with page.expect_navigation():
        page.keyboard.type("gt")
    for key in ("j", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("article")).to_have_count(1)
    expect(page.get_by_role("article")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_text("You have read every result")).to_be_visible()
    assert [wb.standing(run.run_id).objective for run in (newer, older)] == ["partial", "achieved"]


def test_answering_a_runbook_on_a_phone_and_a_stale_answer(wb, tmp_path, visit):
    project = scene.pause_a_runbook(wb, tmp_path / "project")
    stale = visit()
    stale.route("**/", lambda refresh: refresh.abort())
    phone = visit(viewport=PHONE)

    press(phone, "Choose keep")
    expect(phone.get_by_role("status")).to_contain_text("Answered")
    assert (project.state, project.handle.get().runbook.resolution.choice) == ("executing", "keep")

    project.pause(options=scene.OPTIONS)
    press(stale, "Choose drop")
    expect(stale.get_by_role("status")).to_contain_text("is not the open decision")
    assert project.state == "awaiting_instruction"


def test_halting_and_a_refusal_and_lifting_the_halt(wb, visit):
    wb.apply(message())
    page = visit("/automations/job")

    press(page, "Halt")
    page.keyboard.type("just looking")
    page.keyboard.press("Enter")
    expect(page.locator(".banner")).to_contain_text("just looking")
    press(page, "Run now")
    expect(page.get_by_role("status")).to_contain_text("Watchbill is halted.")
    assert (outcomes(wb), wb.audit()[0].action) == ([], "halt")

    press(page, "Lift the halt")
    expect(page.get_by_role("status")).to_have_text("The halt is lifted.")
    press(page, "Run now")
    expect(page.get_by_text("It has not begun")).to_be_visible()
    wb.drain()
    expect(page.locator("#output")).to_have_text("Hello.")


def test_typed_text_outlives_an_update_and_an_action_on_another_card(wb, workspace, visit):
    first, second = (scene.propose(wb, workspace, id) for id in ("first", "second"))
    page = visit("/proposals")
    page.clock.install()
    page.goto("/")
    for fold in page.get_by_text("Read the change and decide").all():
        fold.click()
    reason = page.locator(f"#{second.id}").get_by_label("Reason for rejecting")
    reason.fill("Not yet")
    wb.run(message(message="Fresh news"))

    page.clock.run_for(20_000)
    expect(page.get_by_text("Fresh news")).to_be_visible()
    expect(reason).to_be_focused()
    press(page.locator(f"#{first.id}"), "Approve")
    expect(page.get_by_role("status")).to_have_text("Approved.")
    expect(reason).to_have_value("Not yet")

    wb.approve(second.id)
    page.clock.run_for(20_000)
    expect(page.get_by_role("status")).to_contain_text("to keep what you typed")
    expect(reason).to_have_value("Not yet")


def test_a_double_click_is_one_decision(wb, clock, visit):
    for name in ("a", "b", "c"):
        wb.run(message(name))
        clock.advance("1m")
    page = visit("/inbox?unread=true")

    for left, size in ((2, DESKTOP), (1, PHONE)):
        page.set_viewport_size(size)
        page.get_by_role("button", name="Achieved", exact=True).first.click()
        expect(page.get_by_role("article")).to_have_count(left)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert page.evaluate("submissions") == 3 - left

    judged = [wb.standing(run.run_id).objective for run in wb.history()]
    assert judged == ["achieved", "achieved", "unknown"]


def test_what_a_model_wrote_is_inert_even_without_the_pages_policy(wb, workspace, visit):
    with Receiver() as outside:
        hostile = (
            f"<script>document.title = 'run'</script> <img src='{outside.url}'>\n\n"
            f"![pixel]({outside.url}) [click](javascript:document.title='run')"
        )
        run = wb.run(message(message=hostile, name="<script>document.title = 'run'</script>"))
        scene.propose(wb, workspace, prompt=hostile)
        page, asked = visit(bypass_csp=True), []
        page.on("request", lambda request: asked.append(request.url))

        for path in ("/", "/runs", "/proposals", f"/runs/{run.run_id}"):
            page.goto(path)
            expect(page.locator("main")).to_contain_text("<script>document.title")
            expect(page.locator("main :is(script, img, a[href^=javascript])")).to_have_count(0)
            assert page.title().endswith("Watchbill")

    assert [url for url in asked if url.startswith(outside.url)] == []
