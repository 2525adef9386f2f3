"""Creating, editing, finding and overseeing automations, in a browser at both widths."""

import pytest
from playwright.sync_api import expect

from tests.support.automations import agent, message, provider
from tests.support.commands import wait_until
from tests.support.model_server import say
from tests.support.receiver import Receiver
from tests.web.browsing import assert_fits, follow, press, shows

pytestmark = pytest.mark.slow


def test_from_a_recipe_through_errors_and_a_dry_run_to_an_applied_job(
    wb, workspace, model, configure, visit
):
    configure('default_model = "lab:m"\n' + provider(model))
    model.script(say("One crash."))
    (workspace / "app.log").write_text("It crashed.\n")
    page = visit()

    follow(page, "Start from a recipe")
    page.get_by_text("Watch a web page or a log").click()
    press(page, "Use this recipe")
    page.get_by_label("Folder").fill(str(workspace))
    editor = page.get_by_label("The automation")
    text = editor.input_value()
    editor.fill(text.replace("hourly", "whenever <b>"))
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("Line 3:")
    expect(page.locator("#outcome pre")).to_have_text("schedule: whenever <b>")
    assert_fits(page)

    editor.fill(text.replace("hourly", "daily at 7:15"))
    press(page, "Try a dry run")
    expect(page.get_by_role("link", name="Watch it")).to_be_visible()
    wait_until(lambda: wb.history()[0].ended_at)
    with page.context.expect_page() as opened:
        follow(page, "Watch it")
    expect(opened.value.locator("#output")).to_have_text("One crash.")
    opened.value.close()
    press(page, "Check")
    expect(page.locator("#outcome time").first).to_contain_text("07:15")
    expect(page.locator("ins", has_text="last lines of a log")).to_be_visible()
    assert_fits(page)
    assert wb.list() == []

    press(page, "Apply")
    expect(page.get_by_role("heading", level=1)).to_have_text("watch")
    assert [each.id for each in wb.list()] == ["watch"]


def test_a_changed_file_its_memory_its_events_and_finding_it(
    wb, api, workspace, model, configure, visit
):
    configure(provider(model))
    file = workspace / "digest.md"
    file.write_text(
        "---\nschedule: daily\nbudget: shared\nmodel: lab:m\ntools: [remember]\n---\nOld.\n"
    )
    wb.apply(file, agent("other"))
    wb.run(message("news", message="**Größe** der <b>Platte</b>: " + "x" * 300))
    file.write_text(file.read_text().replace("Old.", "Prüfe die Größe."))
    api.post("automations/digest/trigger", content="<b>event</b>").raise_for_status()
    page = visit("/automations")

    expect(page.get_by_role("row", name="digest")).to_contain_text("File changed")
    follow(page, "digest")
    page.locator("summary", has_text="Add a note").click()
    page.get_by_label("Name", exact=True).fill("seen")
    page.get_by_label("Text", exact=True).fill("<i>Issue 7</i>")
    press(page, "Add the note")
    expect(page.locator("#memory p")).to_contain_text(["<i>Issue 7</i>"])
    assert_fits(page)
    press(page.locator("#events"), "Drop")
    expect(page.locator("#events")).to_have_count(0)

    follow(page, "Check and apply the file")
    press(page, "Check")
    expect(page.locator("del")).to_contain_text("Old.")
    assert_fits(page)
    press(page, "Save and apply")
    expect(page.get_by_text("From the file")).to_contain_text(str(file))
    expect(page.locator("#drift")).to_have_count(0)

    follow(page, "Search")
    page.get_by_role("searchbox").fill("GRÖSSE")
    press(page, "Search")
    expect(page.locator("mark")).to_have_text(["Größe", "Größe"])
    expect(page.locator("main li").last).to_contain_text("Größe der <b>Platte</b>")
    assert_fits(page)


def test_a_message_is_stopped_and_sent_after_all_and_today_shows_what_doctor_found(
    wb, workspace, configure, visit, aside
):
    with Receiver() as receiver:
        receiver.script(503, 503)
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"')
        for name in ("older", "newer"):
            wb.run(message(name, deliver_to="ops"))
        page = visit("/health")
        press(page, "test the channel")
        expect(page.get_by_role("status")).to_contain_text("The test message failed: server error.")
        press(page, "test the channel")
        expect(page.get_by_role("status")).to_have_text("The channel took the test message.")
        follow(page, "Open Deliveries")
        newer = page.get_by_role("article").filter(has_text="newer")

        press(newer, "Do not send")
        expect(page.locator("#withheld")).to_contain_text("stopped by you")
        assert_fits(page)
        press(newer, "Send after all")
        expect(page.locator("#withheld")).to_have_count(0)
        press(newer, "Send now")
        aside(wb.drain)
        assert [run.delivery for run in wb.history()] == ["accepted", "accepted"]

    (workspace / "gone").mkdir()
    aside(wb.apply, message(workspace=str(workspace / "gone")))
    (workspace / "gone").rmdir()
    for path in ("/health", "/"):
        page.goto(path)
        expect(page.get_by_role("article").filter(has_text="is gone")).to_be_visible()
        assert_fits(page)
    follow(page, "Ran in 24 hours")
    expect(page.locator("tbody tr")).to_have_count(2)
    assert_fits(page)


def test_todays_counts_and_badges_agree_with_the_lists_and_an_incident_leads_to_its_run(
    wb, api, clock, visit
):
    wb.apply(message(), message("log-watch", message=None, command="exit 3"))
    wb.run("job")
    clock.advance("20m")
    failed, read = wb.run("log-watch"), wb.run("job")
    cancelled = wb.cancel(api.post("automations/job/run").json()["run_id"])
    clock.advance("1430m")
    page = visit()
    badge = page.locator("#to-i .count")

    shows(page, "1 went wrong", never=[failed.diagnostic.code, "watchbill why"])
    expect(page.get_by_role("link", name="Ran in 24 hours").locator("b")).to_have_text("3")
    follow(page, "The last failed run")
    expect(page).to_have_url(f"/runs/{failed.run_id}")
    for tile, rows in (("Ran in 24 hours", 1), ("Cost in 24 hours", 3)):
        page.goto("/")
        follow(page, tile)
        expect(page.locator("tbody tr")).to_have_count(rows)

    unread = int(badge.inner_text())
    page.goto(f"/runs/{read.run_id}")
    expect(badge).to_have_text(str(unread - 1))
    page.goto("/inbox?unread=true")
    expect(page.get_by_role("article")).to_have_count(unread - 1)

    page.goto(f"/runs/{cancelled.run_id}")
    shows(page, "Why it stopped", never=["wrong"])


def test_an_event_whose_runs_fail_goes_on_from_the_page_of_each(wb, api, workspace, visit):
    job = {"id": "job", "budget": "shared", "command": "cat ready $WATCHBILL_PAYLOAD_FILE"}
    wb.apply(job | {"schedule": "daily", "workspace": str(workspace)})
    api.post("automations/job/trigger", content="the-event").raise_for_status()
    wb.drain()
    page = visit(f"/runs/{wb.history()[0].run_id}")
    assert_fits(page)

    def go_on():
        failed = page.url
        press(page, "Go on with its event")
        expect(page).not_to_have_url(failed)
        wb.drain()
        page.reload()

    go_on()
    (workspace / "ready").touch()
    go_on()

    expect(page.locator("#output")).to_contain_text("the-event")
    expect(page.get_by_role("button", name="Go on with its event")).to_have_count(0)
    assert sorted(run.status for run in wb.history()) == ["failed", "failed", "succeeded"]
