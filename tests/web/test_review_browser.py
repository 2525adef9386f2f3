"""Reviewing work and following a run, in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from playwright.sync_api import expect

from tests.support.automations import agent, message
from tests.support.commands import PATIENCE
from tests.support.model_server import call, hold, say
from tests.web.browsing import SCREENS, assert_fits, catch_up, follow, press, shows
from tests.web.work import BROKEN, FIXED

pytestmark = pytest.mark.slow


def test_reviewing_approving_and_undoing(wb, shop, visit):
    run = shop.fix()
    page = visit()

    shows(page, "Fixed the rounding", "Review its work", never=["watchbill approve", "Achieved"])
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator("#check")).to_contain_text("Before the changeFailed")
    expect(page.locator("#calls")).to_contain_text("gh issue comment 412")
    expect(page.locator(".patch ins", has_text="+ 50) // 100")).to_be_visible()
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport()
    assert_fits(page)
    page.get_by_label("Leave out call 1").check()
    page.get_by_role("button", name="Approve", exact=True).dblclick()

    expect(page.locator("#standing")).to_contain_text("Merged into main")
    assert [each.state for each in wb.result(run.run_id).held_calls] == ["left-out"]
    assert (shop.folder / "invoices.py").read_text() == FIXED
    assert_fits(page)
    press(page, "Undo")
    press(page, "Undo it")
    expect(page.locator("#standing")).to_contain_text("Undone on main")
    assert (shop.folder / "invoices.py").read_text() == BROKEN


def test_reading_600_files(shop, console):
    path = f"/review/{shop.touch_600_files().run_id}"

    for screen in SCREENS:
        page = console(path, screen=screen)
        expect(page.locator(".file")).to_have_count(600)
        page.locator("summary .path", has_text="api/orders/").first.click()
        page.locator("summary .path", has_text="api/orders/part_77.py").click()
        expect(page.locator(".patch")).to_have_text("value = 77")
        assert_fits(page)
        page.goto(f"{path}/files/599")
        shows(page, "web/part_99.py", "value = 99")


def test_work_in_place_is_rejected_and_a_runbooks_is_sent_back_and_merged(shop, visit):
    key, run = shop.finish_a_runbook(), shop.run(isolate=None)
    page = visit(f"/review/{run.run_id}")

    shows(page, "It worked in your folder", "+ 50) // 100")
    press(page, "Reject")
    page.get_by_label("Reason, which").fill("Not here.")
    press(page, "Reject it")
    shows(page, "“Not here.”", never=["already made"])
    assert (shop.folder / "invoices.py").read_text() == BROKEN

    page.goto(f"/runbooks/{key}")
    follow(page, "Review the work")
    shows(page, "The runbook job", "sh tests/check.sh", "app.txt")
    expect(page.locator("#check")).to_contain_text("Before the changeFailed")
    press(page, "Ask for changes")
    page.get_by_label("What should change?").fill("Say it louder.")
    press(page, "Send it back")
    expect(page.locator("main")).to_contain_text("You saidSay it louder.")
    follow(page, "The earlier work")
    shows(page, "Follow that run")
    press(page, "Approve")
    shows(page, "Merged into")
    assert (shop.folder.with_name("app") / "app.txt").read_text() == "good\n"


def test_a_running_job_shows_its_exact_commands_as_they_come_and_its_limits(wb, shop, model, visit):
    command = "rm -rf scratch/* || echo none"
    may_end = Event()
    first = hold(call(("shell", {"command": command}), usage=(10_000, 0)))
    model.script(first, lambda _: may_end.wait(PATIENCE) and say("Tidy."))
    job = agent(tools=["shell"], limits={"max_tool_calls": 5, "max_cost": 0.5, "timeout": "5m"})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(wb.run, job)
        model.wait_for_requests(1)
        page = visit(f"/runs/{wb.history()[0].run_id}")
        gauges = page.locator("#gauges")
        expect(gauges).to_contain_text("of 5 min Tool calls 0 of 5 Cost $0.00 of $0.50")

        model.release()
        model.wait_for_requests(2)
        expect(page.locator("[data-eager]")).to_have_count(1)
        catch_up(page)
        expect(page.locator("#journal summary code")).to_have_text(command)
        expect(gauges).to_contain_text("Tool calls 1 of 5 Cost $0.030 of $0.50")
        shows(page, command)
        may_end.set()
        running.result()

    catch_up(page)
    expect(page.locator("#output")).to_have_text("Tidy.")
    expect(gauges).to_have_count(0)


def test_16_live_runs_halting_from_a_queued_one_and_a_preview(wb, shop, model, api, visit):
    model.script(say("Fine."))
    preview = wb.run(agent(tools=["write_file"]), preview=True)
    wb.apply(*(message(f"job-{number}") for number in range(16)))
    ids = [api.post(f"automations/{each.id}/run").json()["run_id"] for each in wb.list()]
    page = visit("/runs")
    expect(page.get_by_text("Queued")).to_have_count(16)
    assert_fits(page)
    page.goto(f"/runs/{ids[0]}")
    shows(page, "It waits. No scheduler is running.")

    press(page, "Halt")
    press(page, "Halt now")
    expect(page.locator("#top")).to_contain_text("Halted")
    shows(page, "It did not run")

    page.goto(f"/runs/{preview.run_id}")
    expect(page.locator("main")).to_contain_text("Toolsnone")
    assert_fits(page)
