"""What vendors add to the common protocols, on the built-in runner and through the relay."""

import gzip
import json

import pytest

from tests.support.hosts import HOSTS, account, seat
from tests.support.model_server import amended, busy, call, hold, raw, say, trickle
from tests.support.model_server.replies import PROTOCOLS
from tests.support.model_server.steps import Raw

__all__ = ["account"]

SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
REASONING = {
    "type": "reasoning.text",
    "text": "Let me look.",
    "signature": "signed",
    "format": "anthropic-claude-v1",
    "index": 0,
}


def on(*hosts):
    hosted = [pytest.param(name, marks=pytest.mark.hosts) for name in hosts]
    return pytest.mark.parametrize("runner", ["builtin", *hosted], indirect=True)


@pytest.fixture
def runner(request, bench, account):
    if request.param != "builtin":
        seat(bench, HOSTS[request.param])
    return request.param


def listing(runner):
    return call(("list_files" if runner == "builtin" else "mcp__watchbill__list_files", {}))


@on("dsh")
def test_geminis_chat_completions_get_their_signature_back_and_charge_for_thinking(bench, runner):
    def thinks(body):
        body["choices"][0]["message"]["tool_calls"][0]["extra_content"] = SIGNATURE
        body["usage"]["total_tokens"] += 1000

    address = bench.server.url + "beta/openai" if runner == "builtin" else bench.server.url[:-3]
    bench.provider = {"base_url": address, "api_key_env": "LAB_KEY"}
    steps = amended(listing(runner), thinks), say("ok")
    reply = bench.run(*steps, model="google:gemini-3-flash-preview", tools=["list_files"])
    assert reply.usage.cost == pytest.approx((20 * 0.5 + 1010 * 3) / 1e6)
    (calls,) = filter(None, (each.get("tool_calls") for each in bench.server.requests[1].history))
    assert calls[0]["extra_content"] == SIGNATURE


@on("dsh")
def test_openrouter_gets_its_reasoning_back_says_the_cost_and_moderates(bench, runner):
    def reasons(body):
        body["provider"] = "Anthropic"
        body["choices"][0]["message"]["reasoning_details"] = [REASONING]
        body["usage"]["cost"] = 0.125

    flagged = busy(403, code=403, metadata={"reasons": ["violence"], "flagged_input": "..."})
    steps = amended(listing(runner), reasons), flagged
    reply = bench.run(*steps, model="openrouter:anthropic/claude-sonnet-4.5", tools=["list_files"])
    assert (reply.failure.code, reply.usage.cost) == ("content-filter", 0.125)
    (message,) = (each for each in bench.server.requests[1].history if each.get("tool_calls"))
    (returned,) = message["reasoning_details"]
    assert returned.items() >= REASONING.items()


@on("dsh")
def test_azures_reasoning_models_are_not_sent_max_tokens(bench, runner):
    assert bench.run(say("ok"), model="azure:o4-mini", max_output_tokens=777).text == "ok"
    (request,) = bench.server.requests
    assert (request["max_completion_tokens"], "max_tokens" in request) == (777, False)


@on("claude-code")
def test_a_cache_write_for_an_hour_has_its_own_price(bench, runner):
    def caches(body):
        lives = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}
        body["usage"] |= {"cache_creation_input_tokens": 3000, "cache_creation": lives}

    reply = bench.run(amended(say("ok"), caches), model="anthropic:claude-sonnet-5")
    assert reply.usage.cost == pytest.approx((10 * 2 + 1000 * 2.5 + 2000 * 4 + 5 * 10) / 1e6)


@on("codex")
def test_openais_cache_is_priced_by_the_list_or_by_the_owner(bench, runner):
    def caches(body):
        body["usage"]["input_tokens_details"] = {"cached_tokens": 1000, "cache_write_tokens": 2000}

    step, model = amended(say("ok", (3010, 5)), caches), "openai:gpt-6.3-astra"
    listed = bench.run(step, model=model).usage.cost
    assert listed == pytest.approx((10 * 8 + 1000 * 0.4 + 2000 * 10 + 5 * 40) / 1e6)
    own = {"prices": {"gpt-6.3-astra": {"input": 2, "output": 3, "cached_input": 1}}}
    assert bench.run(step, model=model, provider=own).usage.cost == pytest.approx(5035 / 1e6)


@on("dsh", "claude-code", "codex")
def test_a_stream_that_stalls_breaks_or_stops_short_is_asked_for_again(bench, runner):
    half = [trickle(say("Half of it", None), 3, then) for then in ("stall", "drop", "end")]
    nothing = raw(": keep-alive\n\n", headers={"Content-Type": "text/event-stream"})
    reply = bench.run(hold(), nothing, *half, say("Whole."), provider={"idle_timeout": "500ms"})
    assert (reply.failure, reply.text, reply.usage.tokens) == (None, "Whole.", 15)
    assert all(request["stream"] for request in bench.server.requests)


@on("claude-code")
def test_what_a_broken_stream_had_reported_is_paid_for(bench, runner):
    broken = trickle(say("Half of it", (700, 9)), 3, "drop")
    assert bench.run(broken, say("Whole."), provider={"api": "anthropic"}).usage.tokens == 715


@on("dsh")
def test_an_endless_reply_is_given_up_however_it_is_packed(bench, runner):
    endless = trickle(say("x" * 200_000), 2, "repeat")
    kind = {"Content-Type": "text/event-stream", "Content-Encoding": "gzip"}
    packed = Raw(200, gzip.compress((b":" + b" " * 50_000 + b"\n\n") * 200, 1), kind)
    for step in (endless, packed):
        reply = bench.run(step)
        assert (reply.failure.code, reply.usage.tokens) == ("reply-too-large", None)
    assert len(bench.server.requests) == 2


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_server_that_cannot_stream_still_works(bench, api):
    def whole(request):
        return raw(json.dumps(PROTOCOLS[request.path](say("ok"), request, 1)))

    assert bench.run(whole, provider={"api": api}, max_output_tokens=64_000).text == "ok"
    reply = bench.run(say("ok"), provider={"api": api, "stream": False}, max_output_tokens=64_000)
    assert (reply.failure, reply.text) == (None, "ok")
    assert [bool(request.get("stream")) for request in bench.server.requests] == [True, False]
