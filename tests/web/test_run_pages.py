"""The page of a run that waits, was stopped, or was only practice."""

import json
from datetime import timedelta

from tests.support.automations import agent, message, provider
from tests.support.model_server import busy, say
from tests.web.test_pages import words
from watchbill.ledger import duty
from watchbill.web.pages import runs


def test_a_run_that_waits_says_for_what_and_until_when(wb, model, configure, callers, api):
    configure(provider(model))
    model.script(busy(429, {"retry-after": "1800"}))
    wb.apply(agent())
    run_id, owner = api.post("automations/job/run").json()["run_id"], callers.bearer()

    assert "It waits. No scheduler is running." in words(owner.get(f"/runs/{run_id}"))
    wb.drain()

    assert ", in 30 min. It is put off." in words(owner.get(f"/runs/{run_id}"))
    first = api.get(f"runs/{run_id}/journal", params={"limit": 1}).json()
    rest = api.get(f"runs/{run_id}/journal", params={"after": first["journal"][0]["seq"]}).json()
    assert first["live"]["wait"]["code"] == "put-off"
    seen = [line["seq"] for line in first["journal"] + rest["journal"]]
    assert seen == [line.seq for line in wb.progress(run_id).journal]


def test_live_runs_are_all_listed_or_counted_and_a_cancelled_one_did_not_go_wrong(
    wb, callers, api, monkeypatch
):
    wb.apply(*(message(f"job-{number}") for number in range(16)))
    ids = [api.post(f"automations/{each.id}/run").json()["run_id"] for each in wb.list()]
    owner = callers.bearer()
    with wb._ledger.write() as tx:
        duty.take(tx, timedelta(minutes=1))

    assert words(owner.get("/runs")).count("Queued") == 16
    assert "16 runs under way or waiting" in words(owner.get("/"))
    assert "starts in a moment" in words(owner.get(f"/runs/{ids[0]}"))
    monkeypatch.setattr(runs, "MOST_LIVE", 10)
    assert "16 runs are under way or waiting. The first 10" in words(owner.get("/runs"))

    shown = words(owner.post(f"/runs/{ids[0]}/cancel", data={"back": f"/runs/{ids[0]}"}))
    assert ("Why it stopped" in shown, "wrong" in shown) == (True, False)


def test_a_preview_shows_what_it_really_had(wb, model, configure, callers):
    configure(provider(model) + '[channels.ops]\nwebhook = "http://127.0.0.1:1"\n')
    model.script(say("Fine."))
    run = wb.run(agent(tools=["write_file"], deliver_to="ops"), preview=True)

    shown = words(callers.bearer().get(f"/runs/{run.run_id}")).partition("allowed to do")[2]

    assert [each for each in ("write_file", "ops", "1,000", "tool calls") if each in shown] == []
    assert [each for each in ("Toolsnone", "Budgetpreview", "Nowhere") if each not in shown] == []


def test_a_list_says_why_a_run_had_nothing_to_say(wb, model, configure, callers, cli):
    configure(provider(model))
    wb.run(agent(context="true"))

    assert "printed nothing, so no model was called" in words(callers.bearer().get("/runs"))
    assert "nothing to do" in cli("history").out


def test_opening_a_result_marks_it_read(wb, callers):
    run = wb.run(message())
    owner = callers.bearer()
    assert "Inbox 1" in words(owner.get("/runs"))

    shown = words(owner.get(f"/runs/{run.run_id}"))

    assert ("Inbox 1" in shown, wb.inbox(unread_only=True)) == (False, [])


def test_what_a_command_printed_and_json_are_never_read_as_markdown(wb, model, configure, callers):
    printed = "rm a*b*c src/**/__init__.py || d"
    configure(provider(model))
    model.script(say(json.dumps({"next": printed})))
    wb.apply(message("tidy", message=None, command=f"echo '{printed}'"))
    both = wb.run("tidy"), wb.run(agent(output_schema={"type": "object"}))
    owner = callers.bearer()

    for page in ("/", "/inbox", "/runs"):
        assert words(owner.get(page)).count(printed) == 2, page
    assert words(owner.get("/search?q=rm")).count(printed) == 2
    assert words(owner.get("/automations/tidy")).count(printed) == 2  # Its command, and its run.
    for run in both:
        assert printed in words(owner.get(f"/runs/{run.run_id}")).partition("Did it do")[0]


def test_an_agents_reason_for_giving_up_has_no_marks(wb, model, configure, callers):
    configure(provider(model))
    model.script(say("BLOCKED: **The database** is not in src/**/db."))
    wb.run(agent())

    assert "job: The database is not in src/**/db." in words(callers.bearer().get("/runs"))
