import re
from functools import partial
from pathlib import Path

import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families

from tests.support.automations import agent, message, routine
from tests.support.model_server import say
from tests.web import scene
from tests.web.test_guard import code
from watchbill.delivery import inbox
from watchbill.ledger import duty
from watchbill.web.api import router


def walk(api, path, key, **parameters):
    found, parameters = [], {"limit": 2, **parameters}
    while True:
        page = api.get(path, params=parameters).json()
        found += [item[key] for item in page["items"]]
        if page["next"] is None:
            return found
        parameters["after"] = page["next"]


def test_paging_gives_everything_once_and_in_order(wb, configure, clock, api):
    configure('scheduler.max_concurrency = 9\nchannels.ops.webhook = "http://127.0.0.1:9"')
    names = ["a", "a_1", "ab", "b", "报告"]
    wb.apply(*map(message, names))
    wb.routine("work")(lambda run: 1 / 0)
    wb.apply(routine("zz"))
    for _ in range(2):
        clock.advance("1h")
        wb.drain()
    runs = wb.history()

    assert sorted(walk(api, "automations", "id")) == sorted([*names, "zz"])
    assert walk(api, "automations", "id", q="A_") == ["a_1"]
    assert walk(api, "runs", "run_id") == [run.run_id for run in runs]
    assert walk(api, "runs", "automation_id", automation="报告") == ["报告"] * 2
    assert walk(api, "runs", "automation_id", unsuccessful=True, limit=1) == ["zz"] * 2
    assert walk(api, "inbox", "id") == [each.id for each in wb.inbox()]
    assert walk(api, "audit", "seq", limit=10) == [each.seq for each in wb.audit()]


def test_marking_all_as_read_spares_what_arrived_later(wb, clock, api, monkeypatch):
    monkeypatch.setattr(inbox, "_BATCH", 2)
    for _ in range(3):
        wb.run(message())
    seen = clock.now().isoformat()
    clock.advance("1s")
    later = wb.run(message())

    assert api.post("inbox/read", json={"until": seen}).json() == {"marked": 3}
    assert walk(api, "inbox", "about", unread=True) == [later.run_id]


def test_an_approval_needs_the_digest_that_was_shown(wb, workspace, api):
    proposal = scene.propose(wb, workspace)
    approve = f"proposals/{proposal.id}/approve"

    assert code(api.post(approve, json={})) == (400, "invalid-input")
    assert code(api.post(approve, json={"digest": ""})) == (409, "digest-mismatch")
    assert wb.list() == []
    (shown,) = api.get("proposals").json()["items"]
    assert api.post(approve, json={"digest": shown["digest"]}).json()["state"] == "approved"
    assert [each.id for each in wb.list()] == ["release-notes"]


def test_a_channel_is_tested_and_a_good_run_promoted(wb, api):
    assert api.post("channels/inbox/test").json()["accepted"]

    run = wb.run(message()).run_id
    wb.verdict(run, "achieved")
    promote = partial(api.post, f"runs/{run}/promote")
    assert promote(json={"schedule": "whenever"}).status_code == 400
    assert "At 08:00" in promote(json={"schedule": "daily at 8:00"}).json()["diff"]


def test_wrong_requests_get_a_code_and_change_nothing(wb, api):
    wb.apply(message())
    stale = {"expected_version": 7}

    assert code(api.post("automations/jo/pause")) == (404, "not-found")
    assert code(api.post("automations/job/pause", json=stale)) == (409, "version-conflict")
    assert "expected_version" in api.post("automations/job/pause", json={"version": 1}).text
    broken = api.post("halt", content="{", headers={"content-type": "application/json"})
    assert code(broken) == (400, "invalid-input")
    assert "Content-Type" in api.post("halt", content='{"reason": "x"}').json()["error"]["remedy"]
    assert code(api.get("runs?limit=201")) == (400, "invalid-input")
    assert code(api.get(f"audit?after={2**70}")) == (400, "invalid-input")
    assert code(api.delete("halt")) == (405, "method-not-allowed")
    for kind in ("automations", "runs", "proposals", "runbooks", "briefs"):
        assert api.get(f"{kind}/%00x").status_code == 404
    assert (wb.show("job").state, api.get("halt").json()) == ("active", {"halt": None})


def test_the_timeline_shows_the_gravest_of_each_half_hour_and_what_is_coming(wb, clock, api):
    wb.routine("work")(lambda run: 1 / (run.scheduled_at.minute - 10))
    wb.apply(routine(every="10m", misfire="skip"), message("rare", cron="0 9 * * *"))
    for wait in ("10m", "10m", "10m", "10m", "45m"):
        clock.advance(wait)
        wb.drain()

    job, rare = api.get("timeline").json()["lanes"]

    def cells(lane):
        return [(cell["start"][11:16], cell["status"], cell["count"]) for cell in lane["cells"]]

    assert cells(job)[:4] == [
        ("06:00", "failed", 1),
        ("06:30", "succeeded", 2),
        ("07:30", "coming", 1),
        ("08:00", "coming", 1),
    ]
    assert cells(rare) == [("09:00", "coming", 1)]
    assert api.get("timeline?lanes=1").json()["complete"] is False


def test_cost_and_budgets_add_up_and_unknown_cost_stays_unknown(
    wb, configure, clock, model, callers, api
):
    configure(scene.settings(model))
    model.script(say("a", (1000, 100)), say("b", (2000, 200)), say("c", None))
    wb.apply(agent(budget="shared", every="100d"))
    wb.run("job")
    clock.advance("2d")
    wb.run("job")
    wb.run("job")

    day = api.get("activity").json()
    families = text_string_to_metric_families(callers.bearer("metrics").get("/metrics").text)
    metrics = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    assert (day["runs"], day["tokens"], day["cost"], day["unpriced"]) == (2, 2200, 0.009, 1)
    assert api.get("automations/job/budget").json()["runs"] == 2
    assert walk(api, "budgets", "runs") == [2]
    assert metrics["watchbill_runs_total", "succeeded"] == 3
    assert metrics["watchbill_cost_dollars_total",] == pytest.approx(0.0135)
    assert metrics["watchbill_daemon_alive",] == 0


def test_healthz_says_only_whether_ticks_have_stopped(wb, clock, callers):
    with wb._ledger.write() as tx:
        duty.take(tx, wb._assembly.instance.config.latest().scheduler.duty_lease)

    fresh = callers.stranger().get("/healthz")
    clock.advance("1m")
    stale = callers.stranger().get("/healthz")

    assert (fresh.status_code, fresh.json()) == (200, {"status": "ok"})
    assert (stale.status_code, stale.json()) == (503, {"status": "stale"})


def test_the_routes_that_the_manual_names_are_described(api):
    text = (Path(__file__).parents[2] / "docs/reference/apis.md").read_text()
    described = api.get("openapi.json").json()["paths"]
    named = set(re.findall(r"`(GET|POST) (/[^`?]*)", text))

    assert named
    assert named <= {
        (method.upper(), path.removeprefix("/api/v1"))
        for path, methods in described.items()
        for method in methods
    }


@pytest.mark.filterwarnings("error")
def test_describing_the_api_warns_of_nothing():
    site = FastAPI()
    site.include_router(router)

    assert site.openapi()["paths"]
