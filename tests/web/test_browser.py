"""The console in Debian's Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.automations import message, outcomes
from tests.support.commands import PATIENCE
from tests.support.receiver import Receiver
from tests.web import scene
from tests.web.serving import chromium, serving

pytestmark = pytest.mark.slow
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(wb, workspace, browser):
    """Sign in and open a page. A script's error or a breach of the page's policy fails the test."""
    complaints = []

    def hear(said):
        if "Content Security Policy" in said.text:
            complaints.append(said.text)

    def visit(path="/", **options):
        page = browser.new_page(base_url=address, **options)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", hear)
        page.goto(link)
        page.goto(path)
        return page

    with serving(wb) as (address, link):
        yield visit
        for context in browser.contexts:
            context.close()
    assert complaints == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


@pytest.mark.parametrize("scripts", [True, False])
def test_approving_a_proposal(wb, workspace, visit, scripts):
    scene.propose(wb, workspace)
    page = visit(java_script_enabled=scripts)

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
    with ThreadPoolExecutor() as aside:  # A check needs a loop, and Playwright has this thread's.
        project = aside.submit(scene.pause_a_runbook, wb, tmp_path / "project").result()
    stale = visit(java_script_enabled=False)
    phone = visit(viewport={"width": 390, "height": 800})

    press(phone, "Choose keep")
    expect(phone.get_by_role("status")).to_contain_text("Answered")
    assert (project.state, project.handle.get().runbook.resolution.choice) == ("executing", "keep")

    project.pause(options=scene.OPTIONS)
    press(stale, "Choose drop")
    expect(stale.get_by_role("heading")).to_contain_text("is not the open decision")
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
    expect(page.get_by_text("It waits for its turn")).to_be_visible()
    wb.drain()
    expect(page.locator("#output")).to_have_text("Hello.")


def test_the_page_refreshes_by_itself_but_not_over_what_is_typed(wb, workspace, visit):
    scene.propose(wb, workspace)
    page = visit()
    page.clock.install()
    page.reload()
    page.get_by_text("Read the change and decide").click()
    reason = page.get_by_label("Reason for rejecting")
    reason.fill("Not yet")
    wb.run(message(message="Fresh news"))
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    page.clock.run_for(60_000)
    expect(reason).to_have_value("Not yet")
    assert asked == []
    reason.clear()
    reason.blur()
    page.clock.run_for(5_000)

    expect(page.get_by_text("Fresh news")).to_be_visible()
    expect(reason).to_be_visible()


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
