import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from watchbill.cli.main import app
from watchbill.delivery import inbox, outbox
from watchbill.policy import halt

MANUAL = (Path(__file__).parents[2] / "docs/reference/runs.md").read_text()


def run(line):
    return CliRunner().invoke(app, line)


def answer(line, exit_code=0):
    result = run(f"{line} --json")
    assert result.exit_code == exit_code, result.exception
    return json.loads(result.stdout)


def test_the_list_shows_each_failure_with_its_remedy(office, receiver):
    receiver.script(401)
    dead = office.send("a", title="\x1b[2J[red]logs")
    arrived = office.send("b")

    assert [row["id"] for row in answer("deliveries")] == [arrived, dead]
    assert [row["reason"] for row in answer("deliveries --state DEAD")] == ["unauthorized"]
    assert answer("deliveries --channel chat") == []
    shown = run("deliveries").stdout
    assert "dead (unauthorized)" in shown
    assert "the same secret" in shown
    assert "\\x1b[2J[red]logs" in shown


def test_retry_sends_at_once_and_reports_the_outcome(office, receiver):
    receiver.script(400, 502)
    delivery = office.send()

    assert answer(f"deliveries retry {delivery[:5]}", exit_code=1)[0]["state"] == "retry_wait"
    assert answer(f"deliveries retry {delivery[:5]}")[0]["state"] == "accepted"


def test_all_dead_letters_can_be_retried_and_the_rest_cancelled(office, receiver):
    receiver.script(400, 400, 400)
    office.send("a")
    office.send("b")
    stale = office.incident(1)
    office.incident(2)
    office.courier.flush()

    assert [row["state"] for row in answer("deliveries retry --state dead")] == ["accepted"] * 2
    assert [row["id"] for row in answer("deliveries cancel --state dead")] == [stale]
    assert office.backlog().dead == 0


def test_one_command_sends_held_and_later_messages_to_the_new_address(office, receiver):
    for name in "abc":
        office.post(name)
    later, last = office.message("d"), office.message("e")
    office.configure(url=f"{receiver.url}/new")
    office.courier.flush()

    answer("deliveries retry --channel ops")
    for message, path in ((later, "new"), (last, "unconfirmed")):
        office.configure(url=f"{receiver.url}/{path}")
        office.do(outbox.post, office.instance.config.latest(), [message])
        office.courier.flush()

    assert office.fate(last.delivery_id) == ("pending", "channel-changed", 0)
    arrived = [(each.path, each.json["data"]["about"]) for each in receiver.requests]
    assert arrived == [("/hook/new", name) for name in "abcd"]


def test_channels_are_listed_without_their_secrets(office, receiver):
    office.configure(url=f"http://me:PRIVATE@{receiver.address}/PRIVATE", ops='secret_env = "S"')

    rows = [tuple(row.values()) for row in answer("channel list")]

    assert rows == [
        ("inbox", "inbox", None, None, None),
        ("ops", "webhook", receiver.address, "S", False),
        ("chat", "apprise", None, "CHAT_URL", True),
    ]
    assert "S (not set)" in run("channel list").stdout


def test_a_channel_test_says_what_is_wrong_and_leaves_no_dead_letter(office, receiver):
    receiver.script(404)

    assert answer("channel test ops", exit_code=1)["error"] == "not-found"
    assert answer("channel test ops")["accepted"]
    assert answer("channel test inbox")["accepted"]
    assert len(office.do(inbox.messages, unread_only=True, limit=5)) == 1
    assert answer("deliveries") == []


def test_a_halt_stops_a_channel_test(office, receiver):
    office.do(halt.engage, "drill")

    assert run("channel test ops").exception.code == "halted"
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("deliveries --state ded", "invalid-input"),
        ("deliveries retry", "invalid-input"),
        ("deliveries --channel ops cancel --state dead", "invalid-input"),
        ("deliveries cancel zzz", "not-found"),
        ("channel test opps", "unknown-channel"),
    ],
)
def test_bad_input_is_explained(office, line, code):
    error = run(line).exception

    assert (error.code, error.exit_code) == (code, 2)


@pytest.mark.parametrize("line", ["deliveries retry a", "deliveries cancel a", "channel test ops"])
def test_a_run_cannot_use_the_owners_commands(monkeypatch, line):
    monkeypatch.setenv("WATCHBILL_RUN", "run-1")

    assert run(line).exception.code == "inside-run"


def test_the_manual_shows_the_real_body(office, receiver):
    office.send("5f0c1d2e3a4b")

    assert receiver.requests[0].json == json.loads(MANUAL.split("```json")[1].split("```")[0])
