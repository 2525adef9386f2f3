"""The relay against what real hosts and providers do only when they go wrong."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, fail, raw, say
from watchbill.agents.hosts.wires import chat, messages, responses

BASH = call(("Bash", {"command": "true"}))
SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}


@pytest.fixture
def bench(bench, tmp_path, monkeypatch):
    program = tmp_path / "unruly"
    script = Path(__file__).with_name("unruly_host.py")
    program.write_text(f"#!{Path(sys.executable).resolve()} -IS\n{script.read_text()}")
    monkeypatch.setenv("PATH", str(Path(sys.executable).resolve().parent), prepend=os.pathsep)
    program.chmod(0o700)
    bench.use_runner("claude-code", command=str(program), model="anthropic:m", api="anthropic")
    return bench


def events(*each):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in each)
    return raw(text, headers={"Content-Type": "text/event-stream"})


@pytest.mark.parametrize(
    ("deed", "code", "said", "requests", "sent"),
    [
        ("repeat", "host-out-of-turn", "repeated a request", 1, True),
        ("crash", "host-stopped", "Out of cheese.", 1, True),
        ("refuse", "host-not-started", "Unknown option.", 0, False),
        ("claim", "host-bypassed", "All done.", 0, True),
    ],
)
def test_a_host_that_misbehaves_fails_the_turn(bench, deed, code, said, requests, sent):
    reply = bench.run(BASH, prompt=deed, tools=["Bash"])
    assert (reply.failure.code, reply.prompt_sent, reply.text) == (code, sent, "")
    assert said in reply.failure.message
    assert [request.tool_names for request in bench.server.requests] == [["Bash"]] * requests


def test_the_relay_needs_its_pass_and_makes_no_call_that_the_model_did_not(bench):
    assert bench.run(say("ok"), prompt="trespass", tools=["write_file"]).failure is None
    (request,) = bench.server.requests
    assert request.prompt.startswith("403 ")
    assert "has not asked for this call" in request.prompt
    assert not (bench.workspace / "a").exists()
    assert "x-watchbill-pass" not in request.headers


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (fail(429, code="insufficient_quota"), "no-credit"),
        (fail(429, code="project_spend_limit_exceeded"), "no-credit"),
        (raw(json.dumps({"error": SPEND_CAP}), 429), "no-credit"),
        (raw("<html>", headers={"Content-Type": "text/html"}), "malformed-reply"),
        (events({"type": "message_start", "message": {}}), "broken-off"),
        (events({"type": "error", "error": {"type": "rate_limit_error"}}), "rate-limited"),
    ],
)
def test_a_bad_stream_is_a_typed_failure(bench, step, code):
    assert bench.run(step, prompt="ask").failure.code == code


@pytest.mark.parametrize(
    ("options", "code", "remedy"),
    [
        ({"preset": {"command": "/no/such/claude"}}, "missing-host", "Install the host"),
        ({"provider": {"api_key_env": "NOT_SET_ANYWHERE"}}, "missing-key", "login = true"),
    ],
)
def test_a_bad_setup_starts_nothing(bench, options, code, remedy):
    reply = bench.run(say("never"), prompt="ask", **options)
    assert (reply.failure.code, reply.prompt_sent) == (code, False)
    assert remedy in reply.failure.remedy


def test_calls_that_share_an_index_are_counted_apart_and_renumbered_for_the_host():
    fragments = [
        {"index": 0, "id": "a", "function": {"name": "read", "arguments": "{"}},
        {"index": 0, "function": {"name": "bash", "arguments": "}"}},
        {"index": 0, "id": "b", "function": {"name": "bash", "arguments": "{}"}},
    ]
    stream = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in fragments]
    calls = chat.read(stream).calls
    assert [(each.name, each.arguments) for each in calls] == [("read", "{}"), ("bash", "{}")]
    assert [(each["index"], each["function"].get("name")) for each in fragments] == [
        (0, "read"),
        (0, None),
        (1, "bash"),
    ]


def test_an_unknown_part_of_a_reply_counts_as_a_call():
    item = {"type": "response.output_item.done", "item": {"type": "local_shell_call"}}
    block = {"type": "server_tool_use", "name": "Bash"}
    start = {"type": "content_block_start", "index": 0, "content_block": block}
    assert [each.name for each in responses.read([item]).calls] == ["local_shell_call"]
    assert [each.name for each in messages.read([start]).calls] == ["server_tool_use"]


def test_cached_tokens_count_as_input():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    stream = [{"type": "message_start", "message": {"usage": usage}}, {"type": "message_stop"}]
    used = messages.read(stream).used
    assert (used.input_tokens, used.cache_read_tokens, used.cache_write_tokens) == (321, 20, 300)
