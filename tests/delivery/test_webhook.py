import logging
import socket
import threading
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.receiver import FLOOD, HANG_UP, TRICKLE, Answer, Receiver
from watchbill.delivery.channels import http

SECRET = "whsec_c2lnbmluZy1rZXktb2YtMjQtYnl0ZXMh"
ROTATED = "YW5vdGhlci1zaWduaW5nLWtleQ"
SIGNED = 'secret_env = "OPS_SECRET"'


def test_a_result_arrives_with_a_signature_that_the_library_verifies(office, receiver, clock):
    clock.jump_to(datetime.now(UTC).isoformat())
    office.configure(ops=SIGNED)
    office.secrets(OPS_SECRET=SECRET)
    text = '磁盘已满 "quoted"\r\n\\n <b>{x}</b> 🙂'

    delivery = office.send(text=text)

    [request] = receiver.requests
    payload = Webhook(SECRET).verify(request.body, request.headers)
    assert datetime.fromisoformat(payload.pop("timestamp")) == clock.now()
    assert payload == {
        "type": "watchbill.result",
        "data": {
            "sender": "automation:log-watch",
            "automation_id": "log-watch",
            "run_id": "run-1",
            "about": "run-1",
            "revision": 1,
            "title": "log-watch",
            "text": text,
        },
    }
    assert office.fate(delivery) == ("accepted", None, 1)


def test_a_retry_has_the_same_id_and_body_and_the_rotated_secret(office, receiver, clock):
    clock.jump_to(datetime.now(UTC).isoformat())
    office.configure(ops=SIGNED)
    office.secrets(OPS_SECRET=SECRET)
    receiver.script(502)
    delivery = office.send()

    office.secrets(OPS_SECRET=ROTATED)
    clock.advance("1s")
    office.courier.flush()

    first, second = receiver.requests
    assert (second.headers["webhook-id"], second.body) == (first.headers["webhook-id"], first.body)
    assert Webhook(ROTATED).verify(second.body, second.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(second.body, second.headers)
    assert office.fate(delivery) == ("accepted", None, 2)


@pytest.mark.parametrize(
    ("secret", "reason"),
    [
        ("", "secret-missing"),
        ("whsec_", "secret-malformed"),
        ("my pass-phrase!", "secret-malformed"),
        ("密钥", "secret-malformed"),
    ],
)
def test_without_a_usable_secret_nothing_is_sent(office, receiver, secret, reason):
    office.configure(ops=SIGNED)
    office.secrets(OPS_SECRET=secret)

    assert office.fate(office.send()) == ("retry_wait", reason, 1)
    assert receiver.requests == []


def test_an_unreadable_secrets_file_is_named_as_the_cause(office, home):
    home.secrets_file.write_bytes(b"KEY=\xff\xff")

    assert office.fate(office.send()) == ("retry_wait", "secrets-unreadable", 1)


@pytest.mark.parametrize(
    ("answer", "state", "reason"),
    [
        (204, "accepted", None),
        (FLOOD, "accepted", None),
        (Answer(307, {"Location": "/elsewhere"}), "dead", "redirected"),
        (400, "dead", "rejected"),
        (401, "dead", "unauthorized"),
        (404, "retry_wait", "not-found"),
        (429, "retry_wait", "rate-limited"),
        (502, "retry_wait", "server-error"),
        (HANG_UP, "retry_wait", "connection-lost"),
    ],
)
def test_each_answer_has_its_outcome(office, receiver, answer, state, reason):
    receiver.script(answer)

    assert office.fate(office.send()) == (state, reason, 1)
    assert len(receiver.requests) == 1


def test_the_timeout_bounds_the_whole_exchange(office, receiver):
    office.configure(ops='timeout = "100ms"')
    receiver.script(TRICKLE)

    assert office.fate(office.send()) == ("retry_wait", "timeout", 1)


def test_a_receiver_that_was_down_gets_the_result_later(office, clock):
    with Receiver(down=True) as receiver:
        office.configure(url=receiver.url)
        delivery = office.send()
        assert office.fate(delivery) == ("retry_wait", "unreachable", 1)

        receiver.start()
        clock.advance("1s")
        office.courier.flush()

    assert [request.json["data"]["text"] for request in receiver.requests] == ["Disk is full."]


def test_a_receiver_that_never_completes_the_connection_has_got_nothing(office, monkeypatch):
    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        office.configure(url=f"https://127.0.0.1:{silent.getsockname()[1]}/hook")

        assert office.fate(office.send()) == ("retry_wait", "unreachable", 1)


def test_the_timeout_bounds_a_name_lookup_that_hangs(office, receiver, monkeypatch):
    given_up, look_up, waits = threading.Event(), socket.getaddrinfo, []

    def slowly(*arguments, **options):
        waits.append(given_up.wait(10))
        return look_up(*arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    office.configure(url=receiver.url.replace("127.0.0.1", "localhost"), ops='timeout = "200ms"')

    fate = office.fate(office.send())
    still_waiting = waits == []
    given_up.set()

    assert (fate, still_waiting) == (("retry_wait", "timeout", 1), True)


@pytest.fixture
def proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Receiver() as proxy:
        monkeypatch.setenv("ALL_PROXY", f"http://{proxy.address}")
        yield proxy


def test_only_another_machine_is_reached_through_the_proxy(office, receiver, proxy):
    office.send()
    office.configure(url="http://ops.invalid/hook")
    office.send("run-2")

    assert [request.json["data"]["about"] for request in receiver.requests] == ["run-1"]
    assert [request.path for request in proxy.requests] == ["http://ops.invalid/hook"]


def test_a_proxy_that_cannot_be_used_is_named_as_the_cause(office, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.address}")
    office.configure(url="http://ops.invalid/hook")

    assert office.fate(office.send()) == ("retry_wait", "unusable-proxy", 1)


def test_https_to_a_plain_receiver_is_a_tls_error(office, receiver):
    office.configure(url=receiver.url.replace("http", "https"), ops='timeout = "2s"')

    assert office.fate(office.send()) == ("retry_wait", "tls-error", 1)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Mon, 01 Mar 2027 06:01:30 GMT", 90),
        ("Mon Mar  1 06:01:30 2027", 90),
        ("9" * 400, 3600),
        ("Mon, 01 Mar 2021 06:00:00 GMT", 1),
        ("-5", 1),
        ("soon", 1),
    ],
)
def test_retry_after_is_honoured_within_bounds(office, receiver, clock, header, seconds):
    receiver.script(Answer(429, {"Retry-After": header}))

    next_attempt = office.find(office.send()).next_attempt_at

    assert (next_attempt - clock.now()).total_seconds() == seconds


def test_long_text_is_cut_with_a_pointer_to_the_result(office, receiver):
    office.send(text="满" * 30_000)

    kept, ending = receiver.requests[0].json["data"]["text"].split("\n\n")
    assert kept == "满" * (64 * 1024 // 3)
    assert "watchbill result run-1" in ending


def test_a_secret_in_a_message_is_redacted(office, receiver):
    office.secrets(LAB_KEY="sk-very-private")

    office.send(text="The key is sk-very-private.")

    assert receiver.requests[0].json["data"]["text"] == "The key is [redacted LAB_KEY]."


@pytest.mark.parametrize("channel", ["ops", "chat"])
def test_addresses_and_answers_reach_neither_log_nor_ledger(office, receiver, caplog, channel):
    caplog.set_level(logging.DEBUG)
    office.configure(url=f"{receiver.url}/PRIVATE?token=PRIVATE")
    office.secrets(CHAT_URL=f"{receiver.apprise_url}/PRIVATE")
    receiver.script(Answer(500, {"X-Why": "PRIVATE"}, b"PRIVATE"))

    delivery = office.send(to=channel)
    logging.getLogger("httpx2").info("A request of the embedding program.")

    assert "PRIVATE" in receiver.requests[0].path
    assert delivery in caplog.text
    assert "A request of the embedding program." in caplog.text
    for private in ("PRIVATE", "127.0.0.1"):
        assert private not in caplog.text + office.stored()


def test_what_looks_like_a_credential_does_not_leave(office, receiver):
    office.send(text="It failed for postgresql://app:hunter2@db/app")

    assert b"postgresql://app:[redacted credential]@db/app" in receiver.requests[0].body
