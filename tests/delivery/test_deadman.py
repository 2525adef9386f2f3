import logging
import threading

from tests.support.receiver import HOLD
from watchbill.delivery.deadman import DeadMan


def pings_in_flight():
    return [thread for thread in threading.enumerate() if thread.name == "dead-man"]


def ping_and_wait(dead_man):
    dead_man.ping()
    for thread in pings_in_flight():
        thread.join()


def test_it_pings_at_most_once_a_minute(instance, configure, receiver, clock):
    configure(f'dead_man_url = "{receiver.url}"')
    dead_man = DeadMan(instance)
    counts = []

    for step in ("1s", "59s", "1s", "1s"):
        clock.advance(step)
        ping_and_wait(dead_man)
        counts.append(len(receiver.requests))

    assert counts == [1, 1, 2, 2]
    assert receiver.requests[0].method == "GET"


def test_it_is_silent_until_an_address_is_set(instance, configure, receiver, caplog):
    dead_man = DeadMan(instance)
    ping_and_wait(dead_man)
    assert caplog.text == ""

    configure(f'dead_man_url = "{receiver.url}"')
    ping_and_wait(dead_man)

    assert len(receiver.requests) == 1


def test_it_does_not_wait_for_the_monitor(instance, configure, receiver):
    configure(f'dead_man_url = "{receiver.url}"')
    receiver.script(HOLD)

    DeadMan(instance).ping()

    receiver.wait_for(1)
    [request] = pings_in_flight()
    receiver.release()
    request.join()


def test_a_failing_monitor_is_logged_once_without_its_address(
    instance, configure, receiver, clock, caplog
):
    caplog.set_level(logging.DEBUG)
    configure(f'dead_man_url = "{receiver.url}/PRIVATE"')
    receiver.script(500, 500)
    dead_man = DeadMan(instance)

    for _ in range(2):
        ping_and_wait(dead_man)
        clock.advance("1m")

    assert caplog.text.count("server-error") == 1
    assert "PRIVATE" not in caplog.text
