"""What every runner guarantees, shown on the built-in one and on each real host."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.model_server import busy, call, drop, hold, say
from tests.support.trees import TREE, started, survivors
from watchbill.agents.turn import Usage
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failed, FailureClass, Phase

pytestmark = pytest.mark.hosts

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PRICE = {"input": 1000, "output": 2000}


def kind(reply):
    assert reply.failure is not None, reply.text
    return reply.failure.failure_class, reply.failure.code


def written(bench):
    return sorted(path.name for path in bench.workspace.iterdir() if path.is_file())


def descendants(pid=None):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


def test_a_turn_uses_exactly_its_tools_and_accounts_for_everything(bench, runner):
    (bench.workspace / "a.txt").write_text("你好\n")
    reply = bench.run(
        call((runner.named("read_file"), {"path": "a.txt"})),
        call(runner.command("echo made > b.txt; echo $((6 * 7))")),
        say("It greets."),
        prompt="Read a.txt. 谢谢",
        tools=["read_file", runner.shell],
        provider={"prices": {bench.model.partition(":")[2]: PRICE}},
        preset={"instructions": "Be {{brief}}."},
    )
    assert (reply.failure, reply.text, reply.prompt_sent) == (None, "It greets.", True)
    assert reply.usage == Usage(requests=3, input_tokens=30, output_tokens=15, cost=0.06)
    assert bench.gated == ["read_file", runner.shell]
    read, ran = reply.tool_calls
    assert (read.tool, read.allowed, read.changing) == ("read_file", True, False)
    assert (ran.tool, ran.allowed, ran.changing) == (runner.shell, True, True)
    assert (read.result, "42" in ran.result, written(bench)) == ("你好", True, ["a.txt", "b.txt"])
    asking = ["request", "usage", "reply"]
    assert [entry.kind for entry in bench.journal()] == 2 * [*asking, "call", "result"] + asking
    for request in bench.server.requests:
        assert set(request.tool_names) == {runner.named("read_file"), runner.shell}
        assert request.output_limit == 512
        assert request.text.count("Be {{brief}}.") == request.text.count("Read a.txt. 谢谢") == 1
        assert "lab-key-123456" in str(request.headers)
    assert "你好" in bench.server.requests[1].tool_results[0]


def test_a_placeholder_reaches_no_file_and_notes_are_taken(bench, runner):
    reply = bench.run(
        call(runner.command("echo 'KEY=[redacted LAB_KEY]' > .env"), runner.command("touch b")),
        call((runner.named("remember"), {"name": "env", "text": "Leave it."})),
        say("Left as it was."),
        tools=["remember", runner.shell],
    )
    assert (kind(reply), written(bench)) == (("execution", "tools-failed"), [])
    assert "stands for a secret" in bench.server.requests[1].tool_results[0]
    assert bench.journal("result")[-1].text == "Noted as 'env'."


def test_each_turn_is_a_fresh_agent_with_no_tools(bench, runner):
    bench.run(say("Remember kumquats."), prompt="Think of a fruit.", tools=[runner.shell])
    assert bench.run(say("None."), prompt="Which fruit?").text == "None."
    _, second = bench.server.requests
    assert second.tool_names == []
    assert "kumquats" not in second.text
    assert "Think of" not in second.text


def test_a_listed_tool_that_is_missing_fails_before_anything_is_sent(bench, runner):
    reply = bench.run(say("never"), tools=["teleport"])
    assert (kind(reply), reply.prompt_sent) == (("configuration", "missing-tool"), False)
    assert bench.server.requests == []


def test_parallel_calls_cannot_pass_the_cap(bench, runner):
    def touch(*names):
        return call(*(runner.command(f"touch {name}") for name in names))

    reply = bench.run(touch("a", "b"), touch("c", "d"), tools=[runner.shell], max_tool_calls=3)
    assert (kind(reply), written(bench)) == (("execution", "tool-cap"), ["a", "b"])
    assert [each.allowed for each in reply.tool_calls] == [True, True] + [False] * 4
    assert len(bench.server.requests) == reply.usage.requests == 3


def test_the_token_cap_shortens_the_last_request_and_ends_the_turn(bench, runner):
    steps = call(runner.write("a")), call(runner.write("b"))
    reply = bench.run(*steps, tools=["write_file"], max_total_tokens=30)
    assert (kind(reply), written(bench)) == (("execution", "token-cap"), ["a"])
    assert [request.output_limit for request in bench.server.requests] == [30, 15]


@pytest.mark.parametrize("tool", ["own", "watchbill's"])
def test_a_denial_by_the_gate_stops_the_call_and_the_turn(bench, runner, tool):
    async def gate(tool):
        if written(bench):
            raise Failed(FailureClass.POLICY, Phase.TOOL, "denied", "No more.", "Ask.")

    bench.gate = gate
    second = runner.command("touch b") if tool == "own" else runner.write("b")
    reply = bench.run(call(runner.write("a")), call(second), tools=["write_file", runner.shell])
    assert (kind(reply), written(bench)) == (("policy", "denied"), ["a"])
    assert [each.allowed for each in reply.tool_calls] == [True, False]


def test_a_halt_while_the_gate_decides_stops_the_call(bench, runner):
    async def gate(tool):
        bench.cancel.set(CancelReason.HALT)

    bench.gate = gate
    reply = bench.run(call(runner.command("touch a")), tools=[runner.shell])
    assert (kind(reply), written(bench)) == (("cancelled", "halted"), [])


def test_the_deadline_ends_a_turn_that_waits_for_the_model(bench, runner):
    bench.server.script(hold())
    running = bench.start()
    bench.server.wait_for_requests(1)
    processes = descendants()
    bench.cancel.set(CancelReason.DEADLINE)
    reply = running.result(20)
    assert (*kind(reply), reply.failure.phase) == ("timeout", "deadline", "model")
    assert (reply.prompt_sent, reply.usage.tokens, survivors(processes)) == (True, None, [])


def test_a_cancel_ends_the_whole_tree_of_processes(bench, runner):
    bench.server.script(call(runner.command(f"{TREE}; sleep 60")))
    running = bench.start(tools=[runner.shell])
    started(bench.workspace)
    processes = descendants()
    bench.cancel.set(CancelReason.OWNER)
    reply = running.result(20)
    assert (*kind(reply), reply.failure.phase) == ("cancelled", "cancelled", "tool")
    assert len(processes) > 3
    assert survivors(processes) == []
    assert [(each.allowed, each.changing) for each in reply.tool_calls] == [(True, True)]


def test_no_process_outlives_a_daemon_that_is_killed(bench, runner):
    bench.server.script(call(runner.command(f"{TREE}; sleep 60")))
    program = [sys.executable, Path(__file__).with_name("one_turn.py")]
    with subprocess.Popen(program, stdin=subprocess.PIPE, text=True) as daemon:
        try:
            daemon.stdin.write(bench.turn(tools=[runner.shell], reach=None).model_dump_json())
            daemon.stdin.close()
            started(bench.workspace)
            processes = descendants(daemon.pid)
        finally:
            daemon.kill()
    assert len(processes) > 3
    assert survivors(processes, patience=20) == []


def test_commands_carry_the_marker_and_get_no_key(bench, runner, monkeypatch):
    monkeypatch.setenv("LAB_KEY", bench.secrets["LAB_KEY"])
    monkeypatch.setenv("UNLISTED", "private")
    monkeypatch.setenv("COLOUR", "teal")
    steps = call(runner.command("env > seen")), say("Done.")
    assert bench.run(*steps, tools=[runner.shell], pass_env=["COLOUR"]).failure is None
    seen = (bench.workspace / "seen").read_text()
    assert {"WATCHBILL_RUN=run-1", "COLOUR=teal"} <= set(seen.splitlines())
    assert "lab-key" not in seen
    assert "UNLISTED" not in seen


def test_a_secret_in_a_result_reaches_neither_the_model_nor_the_record(bench, runner):
    (bench.workspace / "notes").write_text(bench.secrets["LAB_KEY"])
    reply = bench.run(call(runner.command("cat notes")), say("Done."), tools=[runner.shell])
    assert "[redacted LAB_KEY]" in bench.server.requests[1].tool_results[0]
    assert "lab-key" not in reply.model_dump_json()


def test_output_is_held_to_the_schema_without_a_second_try(bench, runner):
    good = bench.run(say('{"n": 3}'), output_schema=SCHEMA)
    bad = bench.run(say('{"n": "three"}'), output_schema=SCHEMA)
    assert (good.failure, good.data) == (None, {"n": 3})
    assert (kind(bad), bad.data) == (("execution", "invalid-output"), None)
    assert ['"required": ["n"]' in each.text for each in bench.server.requests] == [True, True]


def test_a_passing_error_repeats_the_request_and_a_refusal_ends_the_turn(bench, runner):
    listing = call((runner.named("list_files"), {}))
    steps = drop(), listing, busy(429, {"Retry-After": "2"}), busy(401), say("never")
    reply = bench.run(*steps, tools=["list_files"])
    assert (kind(reply), reply.failure.retryable) == (("configuration", "rejected-key"), False)
    assert (len(reply.tool_calls), reply.usage.tokens, bench.clock.sleeps[1:]) == (1, 15, [2])
    first, again, second, second_again = bench.server.requests
    assert (first, second) == (again, second_again)


@pytest.mark.parametrize("prompt", ["/compact now", "!cat a.txt; see @a.txt and $a."])
def test_a_prompt_stays_text(bench, runner, prompt):
    (bench.workspace / "a.txt").write_text("kumquats")
    assert bench.run(say("ok"), prompt=prompt).text == "ok"
    (request,) = bench.server.requests
    assert prompt in request.text
    assert "kumquats" not in request.text
