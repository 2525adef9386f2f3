"""Apprise channels. Services with a fixed address are pointed at the receiver."""

import logging

import pytest
import requests

from tests.support.receiver import HANG_UP, HOLD, TRICKLE, Answer, Receiver

TRICKY = r"<b>1 & 2</b> *x* :smile: \n ${HOME} {title} 磁盘已满 @everyone"


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    send = requests.Session.send

    def guarded(session, request, **options):
        assert request.url.startswith("http://127.0.0.1:")
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", guarded)


def test_text_arrives_as_it_was_written(office, receiver):
    office.secrets(CHAT_URL=f"{receiver.apprise_url}?emojis=yes")

    delivery = office.send(to="chat", title="Two\r\nlines", text=TRICKY)

    [request] = receiver.requests
    assert (request.json["title"], request.json["message"]) == ("Two lines", TRICKY)
    assert office.fate(delivery) == ("accepted", None, 1)


def test_a_service_that_reads_html_gets_it_escaped(office, receiver):
    office.secrets(CHAT_URL=f"{receiver.apprise_url}?format=html")

    office.send(to="chat", text="<b>&")

    assert receiver.requests[0].json["message"] == "&lt;b&gt;&amp;"


def test_slack_gets_no_live_mention_or_link(office, receiver, monkeypatch):
    monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", receiver.url)
    office.secrets(CHAT_URL="slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
    receiver.script(Answer(200, body=b"ok"))

    delivery = office.send(to="chat", title="<@U1>", text="<!channel> & <x:y|z>")

    [shown] = receiver.requests[0].json["attachments"]
    assert shown["title"] == "&lt;@U1&gt;"
    assert shown["text"] == "&lt;!channel&gt; &amp; &lt;x:y|z&gt;"
    assert office.fate(delivery) == ("accepted", None, 1)


def test_feishu_gets_no_live_mention(office, receiver, monkeypatch):
    monkeypatch.setattr("apprise.plugins.feishu.NotifyFeishu.notify_url", receiver.url)
    office.secrets(CHAT_URL="feishu://abc123")
    text = '<at user_id="all">所有人</at> 1 < 2, me@example.com'

    office.send(to="chat", title="", text=text)

    shown = receiver.requests[0].json["content"]["text"]
    assert "<at" not in shown
    assert shown.endswith("1 < 2, me@example.com")
    assert shown.replace("\u200b", "") == text


def test_discord_gets_one_inert_message_within_its_limit(office, receiver, monkeypatch):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", receiver.url)
    office.secrets(CHAT_URL=f"discord://{'1' * 24}/{'t' * 64}")

    office.send(to="chat", title="Logs", text="@everyone **now** " * 1000)

    [request] = receiver.requests
    shown = request.json["content"]
    assert shown.startswith("Logs\r\n@\u200beveryone \\*\\*now\\*\\* ")
    assert 1900 < len(shown) <= 2000
    assert shown.replace("\\", "").endswith("watchbill result run-1]")


def test_telegram_gets_escaped_text_within_its_limit(office, receiver, monkeypatch):
    monkeypatch.setattr("apprise.plugins.telegram.NotifyTelegram.notify_url", f"{receiver.url}/")
    office.secrets(CHAT_URL="tgram://123456789:abcdefg_hijklmnop/100")

    office.send(to="chat", text="<a>满&" * 3000)

    [request] = receiver.requests
    assert "&lt;a&gt;满&amp;" in request.json["text"]
    assert len(request.json["text"]) <= 4096
    assert request.json["text"].endswith("run-1]")


@pytest.mark.parametrize("overflow", ["truncate", "split"])
def test_wecom_gets_no_more_bytes_than_it_takes(office, receiver, monkeypatch, overflow):
    monkeypatch.setattr("apprise.plugins.wecombot.NotifyWeComBot.notify_url", receiver.url)
    office.secrets(CHAT_URL=f"wecombot://abc123?overflow={overflow}")

    office.send(to="chat", title="日志", text="满" * 1500)

    parts = [request.json["text"]["content"] for request in receiver.requests]
    assert 1900 < max(len(part.encode()) for part in parts) <= 2048
    whole = "".join(parts)
    assert whole.count("满") == 1500 if overflow == "split" else whole.endswith("result run-1]")


@pytest.mark.parametrize("plugin", ["dingtalk.NotifyDingTalk", "feishu.NotifyFeishu"])
def test_a_limit_on_the_whole_request_is_met(office, receiver, monkeypatch, plugin):
    monkeypatch.setattr(f"apprise.plugins.{plugin}.notify_url", receiver.url)
    office.secrets(CHAT_URL=f"{plugin.partition('.')[0]}://abc12345")

    office.send(to="chat", text='"满"\n' * 5000)

    [request] = receiver.requests
    assert 19000 < len(request.body) <= 20000


def test_a_service_without_a_limit_gets_all_64_kib(office, receiver):
    office.send(to="chat", text="x" * 65536)

    assert receiver.requests[0].json["message"] == "x" * 65536


def test_a_refusal_is_retried_by_the_outbox_alone(office, receiver, clock):
    office.secrets(CHAT_URL=f"{receiver.apprise_url}?retry=3&wait=0&optional=yes")
    receiver.script(502)

    delivery = office.send(to="chat")
    assert office.fate(delivery) == ("retry_wait", "service-error", 1)
    assert len(receiver.requests) == 1

    clock.advance("1s")
    office.courier.flush()
    assert office.fate(delivery) == ("accepted", None, 2)


def test_a_service_that_is_down_is_retried(office):
    with Receiver(down=True) as down:
        office.secrets(CHAT_URL=down.apprise_url)

        assert office.fate(office.send(to="chat")) == ("retry_wait", "unreachable", 1)


@pytest.mark.parametrize(
    ("answer", "reason"), [(HANG_UP, "connection-lost"), (HOLD, "timeout"), (TRICKLE, "timeout")]
)
def test_an_unclear_send_is_never_repeated(office, receiver, clock, answer, reason):
    if reason == "timeout":
        office.configure(chat='timeout = "100ms"')
    receiver.script(answer)

    delivery = office.send(to="chat")
    clock.advance("1d")
    office.courier.flush()

    assert office.fate(delivery) == ("unknown", reason, 1)
    assert len(receiver.wait_for(1)) == 1


def test_a_failure_without_evidence_counts_as_unclear(office, receiver, caplog):
    caplog.set_level(logging.CRITICAL, "apprise")
    receiver.script(502)

    assert office.fate(office.send(to="chat")) == ("unknown", "unconfirmed", 1)


def test_a_send_that_reached_one_of_two_services_is_not_repeated(office, receiver):
    office.secrets(CHAT_URL=f"{receiver.apprise_url}/a, {receiver.apprise_url}/b")
    receiver.script(200, 502)

    assert office.fate(office.send(to="chat")) == ("unknown", "partly-sent", 1)


@pytest.mark.parametrize(
    ("url", "fate"),
    [("", ("retry_wait", "secret-missing", 1)), ("nonsense://PRIVATE", ("dead", "invalid-url", 1))],
)
def test_a_bad_url_is_named_as_the_cause_and_not_logged(office, caplog, url, fate):
    caplog.set_level(logging.DEBUG)
    office.secrets(CHAT_URL=url)

    assert office.fate(office.send(to="chat")) == fate
    assert "PRIVATE" not in caplog.text
