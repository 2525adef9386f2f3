"""Repeating a request. tests/agents/hosts/test_conformance.py has the same for the real hosts."""

import json
from datetime import timedelta

import pytest

from tests.support.model_server import busy, call, drop, fail, raw, say
from watchbill.base.cancel import CancelReason, CancelSignal

LIST = call(("list_files", {}))
SIX_O_CLOCK = 1_803_880_800
"""Where the test's clock stands."""
DAILY_QUOTA = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_rate_limit_after_the_fifth_call_repeats_the_request_and_no_call(bench, api):
    steps = *[LIST] * 5, busy(429, {"Retry-After": "2"}), say("Done.")
    reply = bench.run(*steps, tools=["list_files"], provider={"api": api})
    assert (reply.failure, reply.text, len(reply.tool_calls)) == (None, "Done.", 5)
    assert bench.clock.sleeps == [2]
    assert bench.server.requests[5] == bench.server.requests[6]


def test_failed_tries_cost_nothing_and_leave_a_cap_measurable(bench):
    steps = busy(500), drop(), LIST, say("Half", None, "error"), busy(529), say("Done.")
    prices = {"prices": {"m": {"input": 1000, "output": 2000}}}
    reply = bench.run(*steps, tools=["list_files"], provider=prices, max_cost=2)
    assert (reply.failure, reply.usage.tokens, reply.usage.cost) == (None, 30, 0.04)
    assert "Half" not in bench.server.requests[-1].text


@pytest.mark.parametrize("step", [busy(400), busy(401), busy(404), fail(500)])
def test_a_refusal_is_not_repeated(bench, step):
    assert bench.run(step, say("never")).failure.retry_after is None
    assert len(bench.server.requests) == 1


@pytest.mark.parametrize(("calls", "patience"), [([], 120), ([LIST], 400)])
def test_waits_grow_and_end_inside_the_time_limit_or_sooner_with_nothing_to_lose(
    bench, calls, patience
):
    bench.cancel.announce_limit(timedelta(seconds=400))
    failure = bench.run(*calls, busy(), tools=["list_files"]).failure
    assert (failure.code, failure.retry_after) == ("provider-error", 0)
    waits = bench.clock.sleeps
    assert waits[:6] == sorted(waits[:6])
    assert patience - 30 < sum(waits) < patience


@pytest.mark.parametrize(
    ("step", "hours"),
    [
        (busy(429, {"Retry-After": "10800"}), 3),
        (busy(429, {"Retry-After": "Mon, 01 Mar 2027 09:00:00 GMT"}), 3),
        (busy(429, {"Retry-After-Ms": "10800000", "Retry-After": "1"}), 3),
        (busy(429, {"Retry-After": "1e999"}), 32 * 24),
        (busy(429, type="usage_limit_reached", resets_in_seconds=10800), 3),
        (busy(429, type="usage_limit_reached", resets_at=SIX_O_CLOCK + 10800), 3),
        (busy(429, details=[{"retryDelay": "10800s"}]), 3),
        (raw(json.dumps([{"error": {"details": DAILY_QUOTA}}]), 429), 2),
        (
            busy(
                429,
                {
                    "Anthropic-Ratelimit-Unified-Status": "rejected",
                    "Anthropic-Ratelimit-Unified-Reset": str(SIX_O_CLOCK + 10800),
                    "X-Should-Retry": "false",
                },
            ),
            3,
        ),
    ],
)
def test_a_long_wait_is_reported_at_once(bench, step, hours):
    failure = bench.run(step).failure
    assert (failure.code, failure.retry_after) == ("rate-limited", hours * 3600)
    assert bench.clock.sleeps == []


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "Mon, 01 Jan 1990 00:00:00 GMT"])
def test_a_senseless_wait_gets_the_usual_backoff(bench, value):
    assert bench.run(busy(429, {"Retry-After": value}), say("ok")).text == "ok"
    assert 0 < sum(bench.clock.sleeps) <= 0.5


def test_a_cancel_ends_a_wait(bench):
    bench.cancel = CancelSignal()
    bench.server.script(busy(429, {"Retry-After": "100"}))
    running = bench.start()
    bench.server.wait_for_requests(1)
    bench.cancel.set(CancelReason.HALT)
    assert running.result(30).failure.code == "halted"
