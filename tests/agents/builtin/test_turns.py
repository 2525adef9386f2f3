import pytest

from tests.support.model_server import call, fail, hold, say
from watchbill.agents.journal import CallEntry, ReplyEntry, RequestEntry, ResultEntry, UsageEntry
from watchbill.agents.turn import Usage
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failed, FailureClass, Phase

LIST = ("list_files", {})
PRICED = {"prices": {"m": {"input": 1000, "output": 2000}}}
both_apis = pytest.mark.parametrize("api", ["openai", "anthropic"])


def write(name):
    return ("write_file", {"path": name, "content": "x"})


def written(bench):
    return sorted(path.name for path in bench.workspace.iterdir())


def kind(reply):
    return (reply.failure.failure_class, reply.failure.code)


@both_apis
def test_a_turn_reads_a_file_and_answers(bench, api):
    (bench.workspace / "a.txt").write_text("你好\n")
    reply = bench.run(
        call(("read_file", {"path": "a.txt"})),
        say("It greets."),
        tools=["read_file"],
        provider={"api": api, **PRICED},
        preset={"instructions": "Be brief."},
    )
    assert (reply.failure, reply.text, reply.prompt_sent) == (None, "It greets.", True)
    assert reply.usage == Usage(requests=2, input_tokens=20, output_tokens=10, cost=0.04)
    used = UsageEntry(usage=Usage(requests=1, input_tokens=10, output_tokens=5, cost=0.02))
    assert bench.journal() == [
        RequestEntry(instructions="Be brief.", text="Go."),
        used,
        ReplyEntry(),
        CallEntry(number=1, tool="read_file", arguments={"path": "a.txt"}, changing=False),
        ResultEntry(call=1, text="你好"),
        RequestEntry(),
        used,
        ReplyEntry(text="It greets."),
    ]
    assert [(c.tool, c.allowed, c.changing) for c in reply.tool_calls] == [
        ("read_file", True, False)
    ]
    first, second = bench.server.requests
    assert (first.tool_names, first["max_tokens"]) == (["read_file"], 512)
    assert second.text == "Be brief.\nGo.\n你好"
    assert bench.gated == ["read_file"]


def test_each_turn_starts_afresh_and_without_tools(bench):
    bench.run(say("one"), prompt="First.", tools=["shell"])
    bench.run(say("two"), prompt="Second.")
    assert bench.server.requests[1]["messages"] == [{"role": "user", "content": "Second."}]
    assert bench.server.requests[1].tool_names == []


def test_a_looping_model_stops_at_its_cap(bench):
    reply = bench.run(call(LIST), tools=["list_files"], max_tool_calls=3)
    assert kind(reply) == ("execution", "tool-cap")
    assert [each.allowed for each in reply.tool_calls] == [True, True, True, False, False]
    assert len(bench.server.requests) == reply.usage.requests == 5


def test_the_gate_is_asked_before_each_call_of_a_batch(bench):
    async def gate(tool):
        if written(bench):
            raise Failed(FailureClass.POLICY, Phase.TOOL, "denied", "No more.", "Ask.")

    bench.gate = gate
    reply = bench.run(call(write("a"), write("b"), write("c")), tools=["write_file"])
    assert kind(reply) == ("policy", "denied")
    assert written(bench) == ["a"]
    assert [each.allowed for each in reply.tool_calls] == [True, False, False]


@pytest.mark.parametrize(
    "arguments",
    ['{"path": ', "[1]", '{"path": NaN}', '{"path": "\\ud800"}', "[" * 5000, {}, {"path": 3}],
    ids=lambda arguments: str(arguments)[:20],
)
def test_bad_arguments_go_back_to_the_model_and_count(bench, arguments):
    reply = bench.run(call(("read_file", arguments)), tools=["read_file"], max_tool_calls=1)
    assert bench.server.requests[1].tool_results[0].startswith("Error: ")
    assert kind(reply) == ("execution", "tool-cap")
    assert reply.model_validate_json(reply.model_dump_json()) == reply


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"tools": ["read_file"], "provider": {"tool_calls": False}}, "no-tool-calls"),
        ({"tools": ["teleport"]}, "missing-tool"),
        ({"tools": ["read_file"], "workspace": "/no/such/folder"}, "missing-workspace"),
        ({"provider": {"api_key_env": "NOT_SET_ANYWHERE"}}, "missing-key"),
        ({"max_cost": 1}, "unpriced-model"),
        (
            {
                "model": "ollama:llama3",
                "output_schema": {"type": "object", "properties": {"a": {"$ref": "#"}}},
            },
            "unsupported-request",
        ),
    ],
)
def test_a_bad_setup_sends_nothing(bench, options, code):
    reply = bench.run(say("never"), **options)
    assert kind(reply) == ("configuration", code)
    assert (reply.prompt_sent, reply.usage, bench.server.requests) == (False, Usage(), [])


@pytest.mark.parametrize("step", [say("", finish="length"), call(write("a"), finish="length")])
def test_a_cut_off_without_an_answer_fails_and_calls_nothing(bench, step):
    reply = bench.run(step, tools=["write_file"])
    assert kind(reply) == ("execution", "output-cut-off")
    assert (reply.cut_off, written(bench)) == (True, [])


def test_the_token_cap_shortens_the_last_request_and_ends_the_turn(bench):
    reply = bench.run(call(LIST), tools=["list_files"], max_total_tokens=30)
    assert kind(reply) == ("execution", "token-cap")
    assert [request["max_tokens"] for request in bench.server.requests] == [30, 15]
    assert [each.allowed for each in reply.tool_calls] == [True, False]


@pytest.mark.parametrize(("cap", "code"), [(0.02, None), (0.019, "cost-cap")])
def test_an_answer_may_meet_the_cost_cap_but_not_pass_it(bench, cap, code):
    reply = bench.run(say("Dear."), max_cost=cap, provider=PRICED)
    assert (reply.failure and reply.failure.code, reply.text) == (code, "Dear.")


def test_unreported_usage_stays_unknown(bench):
    reply = bench.run(call(LIST, usage=None), say("ok"), tools=["list_files"], provider=PRICED)
    assert reply.usage == Usage(requests=2, input_tokens=None, output_tokens=None, cost=None)
    assert (reply.failure, reply.reported.tokens) == (None, 15)


def test_a_cap_that_cannot_be_measured_stops_the_turn(bench):
    reply = bench.run(call(LIST, usage=None), tools=["list_files"], max_total_tokens=1000)
    assert (reply.failure.code, len(bench.server.requests)) == ("unreported-usage", 1)


def test_cost_comes_from_the_price_list_only_for_the_listed_vendor(bench):
    step = say("ok", usage=(100_000, 0))
    assert bench.run(step, model="openai:gpt-4o").usage.cost == pytest.approx(0.25)
    assert bench.run(step, model="lab:gpt-4o").usage.cost is None


@pytest.mark.parametrize("status", [429, 500])
def test_a_failure_keeps_what_was_done_before_it(bench, status):
    reply = bench.run(call(write("a")), fail(status), tools=["write_file"])
    assert (reply.usage.requests, reply.usage.tokens, reply.reported.tokens) == (2, 15, 15)
    assert [(each.changing, each.result) for each in reply.tool_calls] == [
        (True, "Wrote 1 bytes to a.")
    ]


def test_a_cancel_during_a_request_keeps_the_record_and_leaves_usage_unknown(bench):
    bench.server.script(call(write("a")), hold())
    running = bench.start(tools=["write_file"])
    bench.server.wait_for_requests(2)
    bench.cancel.set(CancelReason.DEADLINE)
    reply = running.result(10)
    assert (*kind(reply), reply.failure.phase) == ("timeout", "deadline", "model")
    assert (reply.prompt_sent, reply.usage.tokens, reply.reported.tokens) == (True, None, 15)
    assert (len(reply.tool_calls), len(bench.journal("request"))) == (1, 2)


def test_a_gate_that_breaks_denies_and_the_record_is_kept(bench):
    async def gate(tool):
        raise OSError("disk full")

    bench.gate = gate
    reply = bench.run(call(write("a")), tools=["write_file"])
    assert (kind(reply), written(bench)) == (("infrastructure", "runner-error"), [])
    assert (reply.prompt_sent, reply.usage.tokens) == (True, 15)


def test_a_cancel_beforehand_sends_nothing(bench):
    bench.cancel.set(CancelReason.HALT)
    reply = bench.run(say("never"))
    assert (kind(reply), reply.prompt_sent) == (("cancelled", "halted"), False)
    assert bench.server.requests == []


def test_a_halt_while_the_gate_decides_stops_the_call(bench):
    async def gate(tool):
        bench.cancel.set(CancelReason.HALT)

    bench.gate = gate
    reply = bench.run(call(write("a")), tools=["write_file"])
    assert (kind(reply), written(bench)) == (("cancelled", "halted"), [])


@pytest.mark.slow
def test_two_hundred_turns_are_in_flight_together_each_with_its_own_key(bench):
    bench.secrets = {f"KEY_{n}": f"key-{n}" for n in range(200)}
    bench.server.script(hold(lambda request: say(request.headers["Authorization"])))
    running = [bench.start(provider={"api_key_env": name}) for name in bench.secrets]
    bench.server.wait_for_requests(200)
    bench.server.release()
    assert [each.result(30).text for each in running] == [f"Bearer key-{n}" for n in range(200)]
