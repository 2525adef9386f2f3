import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.delivery.office import DENY_OPS
from tests.support.receiver import HANG_UP, HOLD, Receiver
from tests.support.statements import traced
from watchbill.delivery import inbox, outbox
from watchbill.delivery.courier import Courier
from watchbill.delivery.messages import MessageKind
from watchbill.delivery.outbox import deliveries
from watchbill.instance import Instance
from watchbill.policy import audit, halt, owners


def sent(receiver, field="about"):
    return [request.json["data"][field] for request in receiver.requests]


def denials(office):
    return [entry.detail for entry in office.do(audit.entries, 500) if entry.outcome == "denied"]


def test_attempts_back_off_to_five_minutes_and_go_on_for_three_days(office, receiver, clock):
    receiver.script(*[502] * 9)
    delivery = office.send()

    for attempts, seconds in enumerate([1, 10, 60, 300, 300], 1):
        clock.advance(f"{seconds * 1000 - 1}ms")
        office.courier.flush()
        assert office.fate(delivery) == ("retry_wait", "server-error", attempts)
        clock.advance("1ms")
        office.courier.flush()
    clock.advance("71h")
    office.courier.flush()
    assert office.fate(delivery) == ("retry_wait", "server-error", 7)
    clock.advance("1h")
    office.courier.flush()

    assert office.fate(delivery) == ("dead", "server-error", 8)
    assert [(each.text, each.unread) for each in office.do(inbox.messages, 5)] == [
        ("Disk is full.", True)
    ]


def test_a_last_attempt_that_is_unclear_ends_unknown(office, receiver, clock):
    receiver.script(*[HANG_UP] * 5)
    delivery = office.post()

    for _ in range(5):
        office.courier.flush()
        clock.advance("1d")

    assert office.fate(delivery) == ("unknown", "connection-lost", 5)


def test_after_an_outage_the_backlog_arrives_in_order(office, clock):
    runs = [f"run-{number}" for number in (3, 1, 4, 2)]
    with Receiver(down=True) as receiver:
        office.configure(url=receiver.url)
        for run in runs[:-1]:
            clock.advance("12h")
            office.send(run)
        assert office.do(inbox.count_unread, 9) == 3
        receiver.start()
        office.send(runs[-1])
        clock.advance("5m")
        office.courier.flush()

    assert sent(receiver) == runs
    assert [each.unread for each in office.do(inbox.messages, 9)] == [False] * 4


def test_a_message_that_is_always_refused_is_passed_but_not_by_its_notices(office, receiver, clock):
    receiver.script(*[500] * 10)
    refused, behind = office.post("refused"), office.post("behind")
    notice = office.post("refused:pushed", kind=MessageKind.NOTICE)

    for _ in range(10):
        clock.advance("5m")
        office.courier.flush()

    assert office.fate(refused) == ("retry_wait", "server-error", 10)
    assert (office.fate(behind), office.fate(notice)) == (
        ("accepted", None, 1),
        ("pending", None, 0),
    )


def test_a_clock_that_is_set_back_does_not_stop_a_channel(office, receiver, clock):
    receiver.script(502)
    office.send("before")
    clock.jump_to("2001-01-01T00:00:00Z")

    assert office.fate(office.send("after")) == ("accepted", None, 1)


def test_a_slow_channel_holds_up_neither_the_tick_nor_another_channel(office, receiver):
    receiver.script(HOLD)
    with Receiver() as other:
        office.configure(f'[channels.other]\nwebhook = "{other.url}"')
        slow, behind = office.post("slow"), office.post("behind")
        office.courier.tick()
        receiver.wait_for(1)

        office.post("quick", to="other")
        office.courier.tick()
        other.wait_for(1)

    assert office.fate(slow) == ("attempting", None, 1)
    assert office.fate(behind) == ("pending", None, 0)


def test_a_damaged_row_dies_alone(office):
    damaged, sound = office.post("damaged"), office.post("sound")
    damage = deliveries.update().where(deliveries.c.id == damaged).values(sender_kind="?")
    office.do(lambda tx: tx.execute(damage))

    office.courier.flush()

    assert office.fate(damaged) == ("dead", "corrupt", 0)
    assert office.fate(sound) == ("accepted", None, 1)


def test_an_incidents_revision_waits_for_the_one_before(office, receiver, clock):
    receiver.script(502)
    office.incident(1)
    resolved = office.incident(2)
    office.courier.flush()
    assert office.fate(resolved) == ("pending", None, 0)

    clock.advance("1s")
    office.courier.flush()

    assert sent(receiver, "revision") == [1, 1, 2]
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 2


def test_flush_can_be_limited_to_some_runs_and_what_is_ahead_of_them(office, receiver):
    office.post("elsewhere", to="chat")
    for run in ("ahead", "mine", "behind"):
        office.post(run)

    office.courier.flush([])
    office.courier.flush(["mine"])

    assert sent(receiver) == ["ahead", "mine"]


def test_flush_waits_for_an_attempt_that_a_tick_began(office):
    office.post("ahead")
    delivery = office.post()

    office.courier.tick()
    office.courier.flush(["run-1"])

    assert office.fate(delivery) == ("accepted", None, 1)


def test_messages_are_held_while_the_address_is_another(office, receiver):
    held = [office.post("a"), office.post("b")]
    office.configure(url=f"{receiver.url}/new")
    office.courier.flush()

    assert {office.fate(each) for each in held} == {("pending", "channel-changed", 0)}
    [notice] = office.do(inbox.messages, 5, kinds=[MessageKind.NOTICE])
    assert "`watchbill deliveries retry --channel ops`" in notice.text

    office.configure()
    office.courier.flush()
    assert [request.path for request in receiver.requests] == ["/hook"] * 2


def test_a_message_for_a_former_owner_is_suppressed(office, receiver):
    delivery = office.post()
    office.do(owners.pair, "someone")

    office.courier.flush()

    assert office.fate(delivery) == ("suppressed", "route-gone", 0)
    assert receiver.requests == []


def test_messages_wait_for_a_channel_that_is_missing(office, receiver, configure):
    early, late = office.post(), office.message("run-2")
    configure()
    office.do(outbox.post, office.instance.config.latest(), [late])

    office.courier.flush()
    assert {office.fate(early), office.fate(late.delivery_id)} == {
        ("pending", "channel-missing", 0)
    }

    office.configure()
    office.courier.flush()
    assert {office.fate(early), office.fate(late.delivery_id)} == {("accepted", None, 1)}
    assert len(receiver.requests) == 2


def test_a_halt_holds_messages_at_no_cost_and_is_audited_once(office, receiver):
    office.do(halt.engage, "drill")
    delivery = office.post()

    for _ in range(3):
        office.courier.tick()
    assert office.fate(delivery) == ("pending", "halted", 0)
    assert denials(office) == [f"halted, background, delivery {delivery}"]

    office.do(halt.lift)
    Courier(office.instance).tick()
    assert len(receiver.wait_for(1)) == 1


def test_a_deny_rule_holds_one_channel_until_it_is_removed(office):
    office.configure(DENY_OPS)
    denied, allowed = office.post(), office.post(to="chat")
    office.courier.flush()
    office.configure(DENY_OPS + DENY_OPS.replace("ops", "unrelated"))
    office.courier.flush()
    assert office.fate(denied) == ("pending", "denied-by-rule", 0)
    assert office.fate(allowed) == ("accepted", None, 1)
    assert len(denials(office)) == 1

    office.configure()
    office.courier.flush()

    assert office.fate(denied) == ("accepted", None, 1)


def test_couriers_that_race_send_each_message_once(office, receiver, home, clock):
    runs = [f"run-{number:02}" for number in range(15)]
    for run in runs:
        office.post(run)

    def flush():
        with closing(Instance.open(home.path, clock)) as instance:
            Courier(instance).flush()

    racers = [threading.Thread(target=flush) for _ in range(3)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()

    assert sorted(sent(receiver)) == runs


def test_an_attempt_that_outlived_its_lease_cannot_overwrite_the_next(office, receiver, clock):
    receiver.script(HOLD)
    delivery = office.post()
    office.courier.tick()
    receiver.wait_for(1)
    with Receiver() as moved:
        clock.advance("45s")
        Courier(office.instance).flush()
        office.configure(url=moved.url)
        office.retry(delivery)
        moved.script(HOLD)
        second = Courier(office.instance)
        second.tick()
        moved.wait_for(1)

        receiver.release()
        office.courier.stop()
        assert office.fate(delivery) == ("attempting", None, 1)
    second.stop()


def test_the_loop_sends_by_itself_and_stop_waits_for_the_send(office, receiver):
    receiver.script(HOLD)
    office.courier.start()
    first, second = office.post("first"), office.post("second")
    office.courier.wake()
    receiver.wait_for(1)

    threading.Timer(0.1, receiver.release).start()
    office.courier.stop()

    assert office.fate(first) == ("accepted", None, 1)
    assert office.fate(second) == ("pending", None, 0)


def test_stop_gives_up_on_a_send_after_the_grace(office, receiver):
    office.configure('[scheduler]\nshutdown_grace = "10ms"')
    receiver.script(HOLD)
    delivery = office.post()
    office.courier.start()
    receiver.wait_for(1)

    office.courier.stop()

    assert office.fate(delivery) == ("attempting", None, 1)
    office.configure()


def test_the_loop_outlives_a_locked_ledger(office, receiver, home, clock, monkeypatch):
    office.configure('[scheduler]\nduty_lease = "1s"')
    office.post()
    complained = threading.Event()
    monkeypatch.setattr("watchbill.delivery.courier.logger.warning", lambda *_: complained.set())

    with closing(Instance.open(home.path, clock)) as instance:
        courier = Courier(instance)
        with office.instance.ledger.write():
            courier.start()
            assert complained.wait(20)
        assert len(receiver.wait_for(1)) == 1
        courier.stop()


@pytest.mark.sqlite
def test_an_idle_tick_is_one_read(office):
    office.send()

    with traced(office.instance.ledger) as statements:
        office.courier.tick()

    assert [one.split()[0] for one in statements if "deliveries" in one] == ["SELECT"]


TICK_TWICE = """
import sys
from tests.support.statements import traced
from watchbill.delivery.courier import Courier
from tests.support.statements import traced
from watchbill.delivery.deadman import DeadMan
from tests.support.statements import traced
from watchbill.instance import Instance

instance = Instance.open()
Courier(instance).tick()
DeadMan(instance).ping()
print(sorted({"httpx2", "apprise"} & sys.modules.keys()), flush=True)
input()
Courier(instance).flush()
"""


def test_after_a_kill_mid_send_only_the_webhook_is_sent_again(office, receiver, clock):
    """The same process first shows that an idle tick loads no library for sending."""
    receiver.script(HOLD, HOLD)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", TICK_TWICE], **pipes) as process:
        try:
            assert process.stdout.readline() == "[]\n"
            clock.jump_to("2020-01-01T00:00:00Z")
            hook, chat = office.post(), office.post(to="chat")
            print(file=process.stdin, flush=True)
            receiver.wait_for(2)
        finally:
            process.kill()
    assert office.fate(hook) == office.fate(chat) == ("attempting", None, 1)

    clock.jump_to("2200-01-01T00:00:00Z")
    office.courier.tick()
    clock.advance("1s")
    office.courier.flush()

    assert office.fate(hook) == ("accepted", None, 2)
    assert office.fate(chat) == ("unknown", "interrupted", 1)
    ids = [request.headers.get("webhook-id", "") for request in receiver.requests]
    assert sorted(ids) == ["", f"msg_{hook}", f"msg_{hook}"]
