"""The console in Debian's Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.automations import message, outcomes
from tests.support.receiver import Receiver
from tests.web import scene
from tests.web.browsing import catch_up, press

pytestmark = pytest.mark.slow


def test_giving_verdicts_by_keyboard_alone(wb, clock, console):
    older = wb.run(message("older"))
    clock.advance("1m")
    newer = wb.run(message("newer"))
    page = console("/runs")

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


def test_a_stale_answer_to_a_runbook_is_refused_and_a_fresh_one_taken(wb, tmp_path, visit):
    project = scene.pause_a_runbook(wb, tmp_path / "project")
    page = visit()
    page.evaluate("document.body.dataset.still = ''")  # So that it stays as it was loaded.
    project.resume("keep")
    project.pause(options=scene.OPTIONS)

    press(page, "Choose drop")
    expect(page.get_by_role("status")).to_contain_text("is not the open decision")
    assert project.state == "awaiting_instruction"

    page.reload()
    press(page, "Choose keep")
    expect(page.get_by_role("status")).to_contain_text("Answered")
    assert (project.state, project.handle.get().runbook.resolution.choice) == ("executing", "keep")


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

    press(page.get_by_role("status"), "Lift the halt")
    expect(page.get_by_role("status")).to_have_text("The halt is lifted.")
    press(page, "Run now")
    expect(page.get_by_text("It has not begun")).to_be_visible()
    wb.drain()
    catch_up(page)
    expect(page.locator("#output")).to_have_text("Hello.")


def test_typed_text_outlives_an_update_and_an_action_on_another_card(wb, workspace, visit):
    first, second = (scene.propose(wb, workspace, id) for id in ("first", "second"))
    page = visit(apart=True)
    page.clock.install()
    page.reload()
    for fold in page.get_by_text("Read the change and decide").all():
        fold.click()
    reason = page.locator(f"#{second.id}").get_by_label("Reason for rejecting")
    reason.fill("Not yet")
    wb.run(message(message="Fresh news"))

    page.clock.run_for(20_000)
    expect(page.get_by_text("Fresh news")).to_be_visible()
    expect(reason).to_be_focused()
    expect(page.locator(f"#{first.id} ins", has_text="Draft release notes")).to_be_visible()
    press(page.locator(f"#{first.id}"), "Approve")
    expect(page.get_by_role("status")).to_have_text("Approved.")
    expect(reason).to_have_value("Not yet")
    assert [each.id for each in wb.list()] == ["first"]

    wb.approve(second.id)
    page.clock.run_for(20_000)
    expect(page.get_by_role("status")).to_contain_text("to keep what you typed")
    expect(reason).to_have_value("Not yet")


def test_a_double_click_or_tap_is_one_decision(wb, clock, visit):
    for name in ("a", "b"):
        wb.run(message(name))
        clock.advance("1m")
    page = visit("/inbox?unread=true")
    achieved = page.get_by_role("button", name="Achieved", exact=True).first
    is_touched = page.evaluate("navigator.maxTouchPoints > 0")

    achieved.click()
    expect(page.get_by_role("article")).to_have_count(1)
    if is_touched:  # However slow this machine is, the tap comes right after the first.
        page.evaluate(
            "addEventListener('click', (tap) => (submitClickAt &&= tap.timeStamp - 200), true)"
        )
        achieved.tap()
    else:
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    assert page.evaluate("submissions") == 1
    assert [wb.standing(run.run_id).objective for run in wb.history()] == ["achieved", "unknown"]


def test_what_a_model_wrote_is_inert_even_without_the_pages_policy(wb, workspace, console):
    with Receiver() as outside:
        hostile = (
            f"<script>document.title = 'run'</script> <img src='{outside.url}'>\n\n"
            f"![pixel]({outside.url}) [click](javascript:document.title='run')"
        )
        run = wb.run(message(message=hostile, name="<script>document.title = 'run'</script>"))
        scene.propose(wb, workspace, prompt=hostile)
        page, asked = console(bypass_csp=True), []
        page.on("request", lambda request: asked.append(request.url))

        for path in ("/", "/runs", "/proposals", f"/runs/{run.run_id}"):
            page.goto(path)
            expect(page.locator("main")).to_contain_text("<script>document.title")
            expect(page.locator("main :is(script, img, a[href^=javascript])")).to_have_count(0)
            assert page.title().endswith("Watchbill")

    assert [url for url in asked if url.startswith(outside.url)] == []
