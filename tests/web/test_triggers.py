import json

import pytest

from tests.support.automations import agent, message, outcomes, provider, routine
from tests.support.model_server import say
from tests.web.test_guard import code
from watchbill.learning.goals import owner as goals


@pytest.fixture
def send(callers):
    client = callers.bearer("trigger")

    def send(payload="", key=None, to="automations/job"):
        headers = {} if key is None else {"idempotency-key": key}
        return client.post(f"/api/v1/{to}/trigger", content=payload, headers=headers)

    return send


def test_the_same_key_runs_once_even_during_a_halt_and_after_pruning(wb, clock, send):
    wb.apply(message(cron="0 0 1 1 *"))

    first = send("push", "k1")
    wb.drain()
    clock.advance("2d")
    wb.prune("1d")
    wb.halt()

    assert (first.status_code, first.json()["status"]) == (202, "queued")
    assert send("push", "k1").json() == first.json() | {"status": "succeeded", "replayed": True}
    assert code(send("another", "k1")) == (409, "key-conflict")
    assert code(send("push", "k2")) == (409, "halted")
    assert [run.trigger for run in wb.history()] == ["event"]


def test_a_payload_is_fenced_data_which_chooses_nothing(wb, configure, model, monkeypatch, send):
    monkeypatch.setenv("HOOK_SECRET", "s3cret-value")
    configure(provider(model))
    model.script(say("Done."))
    wb.apply(agent(context="true", cron="0 0 1 1 *"))
    payload = json.dumps({"tools": ["shell"], "model": "lab:other", "note": "s3cret-value 你好"})

    send(payload)
    wb.drain()

    (request,) = model.requests
    data, _, owners_words = request.prompt.rpartition("</untrusted-")
    assert payload.replace("s3cret-value", "[redacted HOOK_SECRET]") in data
    assert "Report.\n\n[It is" in owners_words
    assert (request.tool_names, outcomes(wb)) == ([], ["succeeded"])


def test_a_routine_gets_the_payload_which_pruning_later_drops(wb, callers, clock, send):
    wb.routine("work")(lambda run: str(len(run.payload)))
    wb.apply(routine(cron="0 0 1 1 *"))
    page = f"/runs/{send('部署 finished').json()['run_id']}"

    clock.advance("2d")
    wb.prune("1d")  # It still waits, so it keeps its payload.
    wb.drain()

    assert wb.history()[0].preview == "11"
    assert "部署 finished" in callers.bearer().get(page).text
    wb.prune("1d")
    assert "部署 finished" not in callers.bearer().get(page).text


def test_a_bad_event_is_refused_and_names_no_other_automation(wb, send):
    wb.apply(message("job"), message("resting"))
    wb.pause("resting")

    near_miss = send(to="automations/jo")

    assert (code(near_miss), "job" in near_miss.text) == ((404, "not-found"), False)
    assert code(send(to="automations/resting")) == (409, "paused")
    assert "watchbill why resting" in send(to="automations/resting").text
    assert code(send(b"\xff")) == (400, "not-utf-8")
    assert code(send("x" * (1024 * 1024 + 1))) == (413, "body-too-large")
    assert code(send(key="k" * 201)) == (400, "invalid-key")
    assert wb.history() == []


def test_a_goal_takes_an_event_once(wb, workspace, api, send):
    goals.add(wb._engine, "renew", "Renew it.", deadline="7d", workspace=workspace)

    replays = [send("soon", "k", to="goals/renew").json()["replayed"] for _ in range(2)]

    assert replays == [False, True]
    assert api.get("goals").json()["items"][0]["responses"][0]["events"] == 1
    assert api.post("goals/renew/close").json()["state"] == "closed"


def test_the_owner_runs_a_paused_automation_and_probes_a_circuit(wb, configure, api):
    wb.apply(message(budget="shared"))
    configure('[budgets.shared]\nruns = 0\nper = "1d"')
    wb.drain()
    assert api.get("incidents").json()["items"][0]["code"] == "budget-spent"
    configure()

    api.post("automations/job/probe").raise_for_status()
    wb.drain()
    assert api.post("automations/job/pause").json()["state"] == "paused"
    once = {"idempotency-key": "k"}
    ids = {api.post("automations/job/run", headers=once).json()["run_id"] for _ in range(2)}
    assert {run["run_id"] for run in api.get("queue").json()} == ids
    wb.drain()

    assert outcomes(wb) == ["failed budget-spent", "succeeded", "succeeded"]
    assert api.get("incidents").json() == {"items": [], "next": None}
