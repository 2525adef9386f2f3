import json
from urllib.parse import urlencode

import pytest
import standardwebhooks

from tests.support.automations import routine
from tests.support.webhooks import SECRET, signed
from tests.web.test_guard import code

OTHER_SECRET = "whsec_" + "A" * 32
OPENED = {"action": "opened", "title": "你好"}
GITLAB_ISSUE = {"object_kind": "issue", "object_attributes": {"action": "open"}}


@pytest.fixture
def post(callers, monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    client = callers.stranger()
    return lambda request, to="job": client.post(f"/api/v1/automations/{to}/webhook", **request)


@pytest.fixture
def listen(wb, workspace):
    def listen(kind, *events):
        webhook = {"kind": kind, "secret_env": "HOOK", "events": events}
        wb.apply(routine(schedule=None, on={"webhook": webhook}))
        return given

    given = []
    wb.routine("work")(lambda run: given.append(run.payload))
    return listen


@pytest.mark.parametrize(
    ("sender", "data", "name"),
    [
        ("github", OPENED, "issues.opened"),
        ("gitea", OPENED, "issues.opened"),
        ("gitlab", GITLAB_ISSUE, "issue.open"),
        ("gitlab-signing", GITLAB_ISSUE, "issue.open"),
        ("slack", {"event": {"type": "app_mention"}}, "app_mention"),
        ("standard", {"type": "invoice.paid"}, "invoice.paid"),
    ],
)
def test_each_senders_signature_starts_one_run_for_each_delivery(
    wb, clock, listen, post, sender, data, name
):
    kind = sender.removesuffix("-signing")
    payloads = listen(kind, name)
    at = clock.now().timestamp() if kind == "slack" else None
    request = signed(sender, data, at=at)

    answers = [post(each) for each in (request, request, signed(sender, data, "d-2", at=at))]
    refused = [signed(sender, data, "d-3", secret=OTHER_SECRET, at=at), {"content": b"{}"}]
    if sender != "gitlab":  # Its secret token is sent as it is, and signs nothing.
        refused.append(request | {"content": request["content"] + b" "})
    if sender in ("slack", "standard", "gitlab-signing"):
        refused.append(signed(sender, data, "d-4", at=1_000_000_000))
    assert {code(post(each)) for each in refused} == {(401, "bad-signature")}
    wb.drain()

    assert [each.status_code for each in answers] == [202] * 3
    assert [each.json()["replayed"] for each in answers] == [False, True, False]
    assert [run.event for run in wb.history()] == [f"{kind} {name}"] * 2
    assert payloads[0] == request["content"].decode()


def test_handshakes_are_answered_and_start_nothing(wb, clock, listen, post):
    listen("github")
    assert post(signed("github", {"zen": "Hi."}, event="ping")).status_code == 200

    listen("Slack", "message")
    challenge = {"type": "url_verification", "challenge": "abc"}
    answer = post(signed("slack", challenge, at=clock.now().timestamp()))
    assert (answer.status_code, answer.json()) == (200, {"challenge": "abc"})
    assert post({"json": challenge}).status_code == 401

    listen("Standard Webhooks")
    answer = post({"headers": {"webhook-challenge": "abc"}})
    proof = answer.headers["webhook-challenge-response"]
    standardwebhooks.Webhook(SECRET).verify_endpoint_verification_response("abc", proof)

    assert wb.history() == []


def test_events_filters_by_a_name_or_its_start(listen, post):
    listen("github", "Issues", "pull_request.opened", "workflow_run.*.failure")

    def status(event, action, **more):
        data = {"action": action, event: more}
        return post(signed("github", data, id=json.dumps(data), event=event)).json()["status"]

    assert status("issues", "closed") == status("pull_request", "opened") == "queued"
    assert status("workflow_run", "completed", conclusion="failure") == "queued"
    assert status("workflow_run", "completed", conclusion="success") == "ignored"
    assert status("pull_request", "closed") == "ignored"
    assert status("pull_request_review", "opened") == "ignored"


def test_a_form_a_large_body_and_odd_json_are_all_data(wb, listen, post):
    payloads = listen("github")
    form = signed("github", urlencode({"payload": json.dumps(OPENED)}).encode())
    form["headers"]["content-type"] = "application/x-www-form-urlencoded"
    odd = [b"[" * 1024 * 1024, b'{"action": 7}', f'"{SECRET}"'.encode()]

    post(form)
    for number, body in enumerate(odd):
        post(signed("github", body, id=str(number)))
    too_large = post(signed("github", b"x" * (1024 * 1024 + 1), id="large"))
    wb.drain()

    assert payloads == [json.dumps(OPENED), odd[0].decode(), odd[1].decode(), '"[redacted HOOK]"']
    assert too_large.status_code == 413


def test_a_stranger_learns_nothing_and_an_unset_secret_admits_nobody(wb, listen, post, monkeypatch):
    listen("github")
    wb.apply(routine("plain"))
    answers = [post(signed("github", OPENED), to=id) for id in ("plain", "nobody", "jo")]
    monkeypatch.setenv("HOOK", "")
    answers.append(post(signed("github", OPENED, secret="")))

    assert {each.status_code for each in answers} == {401}
    assert len({each.text for each in answers}) == 1


def test_a_full_backlog_is_429_and_the_owner_can_list_it(configure, api, listen, post):
    configure("[scheduler]\nmax_waiting_events = 3")
    listen("github")

    answers = [post(signed("github", OPENED, id)) for id in "abcda"]
    first = api.get("automations/job/events?limit=2").json()
    rest = api.get(f"automations/job/events?after={first['next']}").json()

    assert [each.status_code for each in answers] == [202, 202, 202, 429, 202]
    assert answers[3].headers["retry-after"] == "60"
    assert [(each["run_id"], each["name"]) for each in first["items"] + rest["items"]] == [
        (each.json()["run_id"], "github issues.opened") for each in answers[:3]
    ]


def test_a_delivery_waits_out_a_pause_and_a_halt(wb, listen, post):
    payloads = listen("github")
    wb.pause("job")
    wb.halt("Away")

    assert post(signed("github", OPENED)).status_code == 202
    wb.unhalt()
    wb.drain()
    assert payloads == []

    wb.resume("job")
    wb.drain()
    assert len(payloads) == 1
