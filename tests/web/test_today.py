"""What Today, the badges and the deliveries say agrees with the ledger."""

import re
from datetime import timedelta

from tests.support.automations import message
from tests.support.receiver import Receiver
from tests.web.test_pages import words


def test_the_last_day_is_24_hours_and_a_cancelled_run_did_not_go_wrong(wb, clock, callers, api):
    broken = message("broken", message=None, command="exit 3")
    clock.jump_to("2027-03-01T10:10:00Z")
    wb.run(broken)
    clock.advance("30m")
    wb.run(broken)
    clock.advance("2h")
    wb.apply(message())
    wb.cancel(api.post("automations/job/run").json()["run_id"])
    wb.run("job")
    clock.jump_to("2027-03-02T10:30:00Z")
    browser = callers.browser()

    lately = [run for run in wb.history() if run.ended_at >= clock.now() - timedelta(hours=24)]
    assert [run.status for run in lately] == ["succeeded", "cancelled", "failed"]
    assert "Ran in 24 hours 31 went wrong" in words(browser.get("/"))
    assert api.get("activity").json()["runs"] == 3
    for query, listed in (("", lately), ("&unsuccessful=true", lately[2:])):
        page = browser.get(f"/runs?last_day=true{query}").text
        assert re.findall(r'href="/runs/(\w+)"', page) == [run.run_id for run in listed]


def test_an_incident_links_to_its_run_in_words_and_the_badge_counts_its_notice(wb, callers):
    wb.apply(message("log-watch", message=None, command="exit 3"))
    run, browser = wb.run("log-watch"), callers.browser()

    for path in ("/", "/incidents"):
        assert f'href="/runs/{run.run_id}"' in browser.get(path).text
    for path in ("/", "/incidents", "/inbox", "/automations/log-watch"):
        said = words(browser.get(path))
        assert (run.diagnostic.code in said, "watchbill why" in said) == (False, False), path
    unread = browser.get("/inbox?unread=true")
    assert f"Inbox {unread.text.count('<article')} " in words(unread)


def test_send_now_frees_an_earlier_notice_that_is_held_for_the_old_address(wb, api, configure):
    with Receiver(down=True) as old, Receiver() as new:
        configure(f'[channels.ops]\nwebhook = "{old.url}"')
        wb.apply(
            message(message=None, command="test -e ok || { touch ok; exit 3; }", approvals_to="ops")
        )
        configure(f'[channels.ops]\nwebhook = "{new.url}"')
        wb.run("job")
        wb.run("job")
        newest = api.get("deliveries").json()["items"][0]
        assert (newest["revision"], new.requests) == (2, [])

        api.post(f"deliveries/{newest['id']}/retry").raise_for_status()
        wb.drain()

        assert "resolved" in new.requests[-1].body.decode()
    assert api.get("deliveries").json()["items"] == []
