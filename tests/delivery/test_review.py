"""The owner's operations, the backlog, restoring and pruning."""

from datetime import timedelta

import pytest

from tests.delivery.office import DENY_OPS
from tests.support.receiver import HOLD
from watchbill.base.errors import Refused
from watchbill.delivery import inbox, outbox, review
from watchbill.delivery.backlog import Backlog
from watchbill.delivery.reasons import Reason, remedy_for
from watchbill.policy import audit, owners


def refusal(operation, delivery):
    with pytest.raises(Refused) as raised:
        operation(delivery)
    return raised.value.code


def test_a_retried_dead_letter_is_sent_and_no_longer_counts(office, receiver):
    receiver.script(400)
    delivery = office.send()
    assert office.backlog().dead == 1

    office.retry(delivery[:6].upper())
    office.courier.flush()

    assert office.fate(delivery) == ("accepted", None, 1)
    assert office.backlog() == Backlog(0, 0, 0, 0, 0, None, (), 0)
    [entry] = office.do(audit.entries, 1)
    assert (entry.action, entry.detail) == ("retry", "to ops, was dead, rejected")


def test_a_cancelled_delivery_is_not_sent_until_it_is_retried(office, receiver):
    delivery = office.post()

    assert office.cancel(delivery) == office.cancel(delivery)
    office.courier.flush()
    assert office.fate(delivery) == ("suppressed", "cancelled", 0)
    assert office.backlog() == Backlog(0, 0, 0, 0, 0, None, (), 0)

    office.retry(delivery)
    office.courier.flush()
    assert len(receiver.requests) == 1


def test_a_message_whose_route_was_gone_can_go_to_the_new_address(office, receiver):
    message = office.message()
    office.configure(url=f"{receiver.url}/new")
    office.do(outbox.post, office.instance.config.latest(), [message])
    office.courier.flush()
    assert office.fate(message.delivery_id) == ("pending", "channel-changed", 0)

    office.retry(message.delivery_id)
    office.courier.flush()

    [request] = receiver.requests
    assert (request.path, request.json["data"]["text"]) == ("/hook/new", "Disk is full.")


def test_a_retry_ends_the_wait_of_what_is_ahead(office, receiver):
    receiver.script(502)
    first, second = office.send("a"), office.send("b")

    office.retry(second)
    office.courier.flush(["b"])

    assert [office.fate(first), office.fate(second)] == [
        ("accepted", None, 2),
        ("accepted", None, 1),
    ]


def test_a_result_for_a_former_owner_can_be_put_in_the_inbox(office):
    message = office.message(to="inbox")
    office.do(owners.pair, "someone")
    office.do(outbox.post, office.instance.config.latest(), [message])
    [listed] = office.do(review.listing)

    assert office.retry(listed.id).state == "accepted"
    [arrived] = office.do(inbox.messages, unread_only=True, limit=5)
    assert arrived.text == "Disk is full."


def test_what_cannot_be_retried_or_cancelled_says_why(office, receiver):
    arrived = office.send("arrived")
    silent = office.post("silent", suppress="empty")
    flying = office.post("flying")
    receiver.script(HOLD)
    office.courier.tick()

    assert refusal(office.retry, silent) == "text-not-kept"
    for operation in (office.retry, office.cancel):
        assert refusal(operation, arrived) == "already-delivered"
        assert refusal(operation, flying) == "delivery-in-flight"


def test_an_old_revision_cannot_be_sent_after_a_newer_one(office, receiver):
    receiver.script(400)
    opened = office.incident(1)
    office.incident(2)
    office.courier.flush()

    assert refusal(office.retry, opened) == "superseded"
    assert office.cancel(opened).state == "suppressed"


def test_the_backlog_shows_an_alert_that_waits_for_its_channel(office, receiver, clock):
    receiver.script(400, 502)
    office.send("dead")
    clock.advance("1m")
    posted_at = clock.now()
    office.incident(1)
    office.courier.flush()
    office.configure(DENY_OPS.replace("ops", "chat"))
    office.send("blocked", to="chat")

    found = office.backlog()

    assert (found.waiting, found.blocked, found.dead, found.unknown) == (1, 1, 1, 0)
    assert (found.incident_notices, found.oldest_waiting_at) == (1, posted_at)
    office.cancel(office.post("blocked", to="chat"))
    [trouble] = office.backlog().channels
    assert (trouble.channel, trouble.error) == ("ops", "server-error")
    assert "Check its logs" in trouble.remedy


def test_every_error_class_has_a_remedy():
    assert [reason for reason in Reason if not remedy_for(reason)] == ["cancelled"]


def test_after_a_restore_nothing_unfinished_is_sent_by_itself(office, receiver, clock):
    receiver.script(200, 502)
    arrived, failed, queued = office.send("a"), office.send("b"), office.post("c")

    assert office.do(outbox.forget_unsent) == 2
    clock.advance("1h")
    office.courier.flush()

    assert office.fate(arrived) == ("accepted", None, 1)
    assert office.fate(failed) == ("unknown", "restored", 1)
    assert office.fate(queued) == ("unknown", "restored", 0)
    assert (len(receiver.requests), office.backlog().unknown) == (2, 2)


def test_pruning_drops_old_settled_text_and_keeps_outcomes(office, receiver, clock):
    receiver.script(400)
    office.send("dead", text="Needed.")
    for run in ("a", "b", "c"):
        office.send(run, text="Stale.")
    clock.advance("2d")
    office.send("new", text="Fresh.")
    before = clock.now() - timedelta(days=1)

    assert [office.do(outbox.prune, before, 2) for _ in range(3)] == [2, 1, 0]

    assert [each.about for each in office.do(review.listing) if each.title] == ["new", "dead"]
    stored = office.stored()
    assert [text for text in ("Needed.", "Stale.", "Fresh.") if text in stored] == ["Needed."]
    assert office.do(outbox.result_states, ["a"]) == {"a": ("accepted", None)}
