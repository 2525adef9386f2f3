"""What counts as a finished job, on each runner."""

import json
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.support.model_server import call, fail, say
from watchbill.agents.turn import Ceiling

LIST = ("list_files", {})
CALL = json.dumps({"name": "list_files", "arguments": {}})


def code(reply):
    return reply.failure and reply.failure.code


def written(bench):
    return sorted(path.name for path in bench.workspace.iterdir() if path.is_file())


def told(bench):
    return bench.server.requests[-1].tool_results


def test_a_tool_that_is_not_listed_is_refused_and_the_run_goes_on(bench, runner):
    both = call(runner.command("touch b"), runner.write("a"))

    reply = bench.run(both, say("Wrote a."), tools=["write_file"])

    assert (reply.failure, reply.text, written(bench)) == (None, "Wrote a.", ["a"])
    assert [each.allowed for each in reply.tool_calls] == [False, True]
    assert bench.gated == ["write_file"]
    assert f"Your tools are: {runner.named('write_file')}." in told(bench)[0]


def test_refused_calls_count_toward_the_cap(bench):
    reply = bench.run(call(("shell", {})), tools=["list_files"], max_tool_calls=3)

    assert (code(reply), reply.usage.requests) == ("tool-cap", 5)


def test_the_model_is_warned_near_the_cap_and_gives_an_account_at_it(bench, runner):
    steps = [call(runner.command(f"touch {name}")) for name in "abc"]

    reply = bench.run(*steps, say("Made two of three."), tools=[runner.shell], max_tool_calls=2)

    assert (code(reply), reply.text) == ("tool-cap", "Made two of three.")
    assert written(bench) == ["a", "b"]
    first, warned, refused = told(bench)
    assert ("Finish soon" in first, "Finish soon" in warned) == (False, True)
    assert "Wrap up now" in refused
    assert ["Finish soon" in each.text for each in bench.journal("request")].count(True) == 1


@pytest.mark.parametrize(("answer", "expected"), [("Done.", None), ("BLOCKED: half", "tool-cap")])
def test_a_warned_model_may_still_finish(bench, answer, expected):
    reply = bench.run(call(LIST), say(answer), tools=["list_files"], max_tool_calls=1)

    assert (code(reply), reply.text) == (expected, answer)


def test_money_and_time_leave_room_for_an_account(bench):
    def account_when_told(usage, seconds):
        def step(request):
            bench.clock.advance(f"{seconds}s")
            return say("So far.") if "Wrap up now" in request.text else call(LIST, usage=usage)

        return step

    priced = {"prices": {"m": {"input": 10, "output": 10}}}
    options = {"tools": ["list_files"], "provider": priced, "ceiling": Ceiling(cost=2)}
    dear = bench.run(account_when_told((30_000, 0), 1), **options)
    bench.cancel.announce_limit(timedelta(minutes=30))
    slow = bench.run(account_when_told((10, 0), 100), **options)

    assert (code(dear), dear.text, dear.usage.cost < 2) == ("cost-cap", "So far.", True)
    assert (code(slow), slow.text, bench.cancel.seconds_left()) == ("deadline", "So far.", 0)


def test_a_ceiling_holds_by_estimate_when_usage_is_not_reported(bench):
    reply = bench.run(
        call(LIST, usage=None),
        prompt="word " * 800,
        tools=["list_files"],
        ceiling=Ceiling(tokens=4500),
    )

    assert (code(reply), reply.usage.requests, reply.usage.tokens) == ("token-cap", 5, None)


def test_an_answer_that_was_cut_off_fails_and_is_kept(bench, runner):
    reply = bench.run(say("It was a dark", finish="length"))

    assert (code(reply), reply.text, reply.cut_off) == ("output-cut-off", "It was a dark", True)
    assert len(bench.server.requests) == 1


def test_a_run_whose_every_call_failed_fails_but_an_exit_code_is_a_result(bench, runner):
    own = {
        "dsh": ("read", {"file_path": "gone"}),
        "claude-code": ("Read", {"file_path": str(bench.workspace / "gone")}),
        "codex": ("view_image", {"path": "gone.png"}),
    }
    calls = [(runner.named("read_file"), {"path": "gone"}), (runner.shell, {"nonsense": 1})]
    tools = ["read_file", runner.shell]
    if runner.host:
        calls.append(own[runner.host.runner])
        tools.append(calls[-1][0])

    failed = bench.run(*map(call, calls), say("ALL_CLEAR"), tools=tools)
    exited = bench.run(call(runner.command("echo Error: no; exit 3")), say("Red."), tools=tools)

    assert (code(failed), failed.text) == ("tools-failed", "ALL_CLEAR"), failed.tool_calls
    assert exited.failure is None


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("BLOCKED: no access", "blocked"),
        ("\n**BLOCKED:** no access", "blocked"),
        ("<think>Hm.</think>BLOCKED：没有权限", "blocked"),
        ("Blocked: 3 issues. Open: 9.", None),
        ("Issue 4 is marked\nBLOCKED: by Ann", None),
        (f"<tool_call>\n{CALL}\n</tool_call>", "tool-call-as-text"),
        (f"I will look.\n<tool_call>{CALL}", "tool-call-as-text"),
        ("<function=list_files>\n</function>", "tool-call-as-text"),
        (f"```json\n{CALL}\n```", "tool-call-as-text"),
        (f"The parser drops `<tool_call>{CALL}`.", None),
        (f"It logged:\n```\n<tool_call>{CALL}\n```\nThat is the bug.", None),
        ('{"name": "Ann", "arguments": 3}', None),
    ],
)
def test_an_answer_may_show_that_the_job_was_not_done(bench, answer, expected):
    assert code(bench.run(say(answer), tools=["list_files"])) == expected


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("Let me think.</think>Two disks are full.", "Two disks are full."),
        ("The `</think>` tag leaks.", "The `</think>` tag leaks."),
        ('{"tag": "a </think>"}', '{"tag": "a </think>"}'),
    ],
)
def test_reasoning_is_not_the_answer(bench, said, answer):
    assert bench.run(say(said)).text == answer


def test_a_report_beside_the_last_call_outlives_an_empty_reply(bench, runner):
    reply = bench.run(call(runner.write("a"), text="Two disks."), say(""), tools=["write_file"])

    assert (reply.failure, reply.text) == (None, "Two disks.")


def test_an_empty_reply_fails_only_where_there_is_no_work_to_show(bench):
    write = call(("write_file", {"path": "a", "content": "x"}))

    wrote = bench.run(write, say(""), tools=["write_file"])
    looked = bench.run(call(LIST), say(""), tools=["list_files"])

    assert (wrote.failure, len(wrote.cautions), code(looked)) == (None, 1, "empty-reply")


def test_a_long_run_drops_old_results_when_the_provider_has_no_room(bench, runner):
    (bench.workspace / "big").write_text("line of text\n" * 1500)
    read = call((runner.named("read_file"), {"path": "big"}))

    def small_model(request):
        if len("".join(request.tool_results)) > 90_000:
            return fail(400, "prompt is too long: 30000 tokens > 25000 maximum")
        return read if len(request.tool_results) < 7 else say("Read it all.")

    reply = bench.run(small_model, tools=["read_file"])

    assert (reply.failure, len(reply.tool_calls)) == (None, 7)
    assert told(bench)[0].startswith("[This result was dropped")
    assert told(bench)[-1].startswith("line of text")
    assert {note.code for note in bench.journal("note")} == {"results-dropped"}


def test_a_known_context_is_kept_to_in_a_few_large_steps(bench):
    (bench.workspace / "big").write_text("line of text\n" * 1900)
    steps = [call(("read_file", {"path": "big"}))] * 50

    reply = bench.run(
        *steps,
        say("Done."),
        model="openai:gpt-4o",
        tools=["read_file"],
        max_tool_calls=100,
        max_output_tokens=100_000,
    )

    sent = [request.tool_results for request in bench.server.requests]
    rewrites = sum(now[: len(before)] != before for before, now in pairwise(sent))
    assert (reply.failure, rewrites) == (None, len(bench.journal("note")))
    assert 1 <= rewrites <= 5
    assert all(len(r.text) / 4 + r.output_limit <= 128_100 for r in bench.server.requests)


def test_a_reply_is_shortened_for_a_server_with_a_small_context(bench):
    def small_server(request):
        said = "The maximum context length is 4096 tokens, and max_tokens is too large."
        return fail(400, said) if request.output_limit > 4000 else say("Fits.")

    reply = bench.run(small_server, max_output_tokens=8192)

    assert (reply.text, bench.server.requests[-1].output_limit) == ("Fits.", 2048)


def test_a_result_that_alone_is_too_long_loses_its_middle_and_the_owner_is_told(bench):
    (bench.workspace / "big").write_text("START " + "x" * 20_000 + " END")

    def tiny_model(request):
        if len(request.text) > 8000:
            return fail(400, code="context_length_exceeded")
        return say("Fine.") if request.tool_results else call(("read_file", {"path": "big"}))

    reply = bench.run(tiny_model, tools=["read_file"])

    assert (reply.failure, len(reply.cautions)) == (None, 1)
    assert (told(bench)[0][:5], told(bench)[0][-3:]) == ("START", "END")
