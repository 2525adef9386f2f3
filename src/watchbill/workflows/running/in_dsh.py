"""Running a candidate's package for DSH: its very bytes, on the real engine, in a new DSH home.

DSH's model is a relay on loopback. The calling agent is played here, and calls the tool once. The
prompt of each subagent goes to the run's own model as any call does, so that it is journalled,
metered and capped, and DSH holds no key. No model can steer DSH, so it needs no sandbox of ours.
"""

import asyncio
import json
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from watchbill.agents.hosts import dsh
from watchbill.agents.hosts.launch import CHECK_VERSION, Stage, find_program, started
from watchbill.agents.hosts.relay import ModelQuestion, Relay
from watchbill.agents.hosts.wires import chat
from watchbill.agents.turn import Agent, Model, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.files import write_files
from watchbill.base.processes import Completed
from watchbill.sandbox.reach import Reach
from watchbill.sandbox.session import Sandbox
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import Answer, Call, Check, Host, NoAnswer, Result
from watchbill.workflows.results.records import Coverage
from watchbill.workflows.running.calls import ModelAccess

_ANSWER_TOOL = "structured_output"
_NO_ANSWER = "The model gave no answer that fits the schema."
"""As `runtime.mjs` has it."""
_PATCH = "cordis.patch.yml"
_LAST_WORDS = 1000
_RELAYED = Model(provider="watchbill", name="relayed", api="openai", base_url="http://127.0.0.1")


class DshRun:
    def __init__(
        self, package: Mapping[str, bytes], host: Host, access: ModelAccess, cancel: CancelSignal
    ) -> None:
        self.checks: list[Check] = []
        self._package = package
        self._about = json.loads(package["workflow.json"])
        self._host = host
        self._access = access
        self._cancel = cancel
        self._asked = Counter[str]()
        self._unanswered: list[Answer] = []

    async def execute(self, run_id: str, inputs: Json) -> tuple[Result, Coverage]:
        own = self._access.agent
        command = own.command if own.runner == "dsh" else None
        agent = Agent(preset=own.preset, runner="dsh", model=_RELAYED, command=command)
        program, relay = find_program(agent, dsh), Relay(chat.PATH, {})
        with tempfile.TemporaryDirectory() as workspace:
            turn = Turn(run_id=run_id, agent=agent, prompt="Run it.", workspace=Path(workspace))
            async with Sandbox(Reach.unconfined(turn.workspace)) as sandbox, relay.open() as access:
                stage = Stage(turn, program, access, sandbox, await sandbox.open())
                home = Path((await dsh.launch(stage)).env["DSH_HOME"])
                await asyncio.to_thread(self._install, home)
                async with started(dsh, stage, turn.prompt, self._access.secrets) as process:
                    said = await self._converse(relay, process, inputs)
                return self._outcome(home, said)

    def _install(self, home: Path) -> None:
        """Every profile finds a package in this folder, and lays the home's patch over its own."""
        name = json.loads(self._package["package.json"])["name"]
        write_files(home / "node_modules" / name, self._package)
        write_files(home, {_PATCH: self._package[_PATCH]})

    async def _converse(self, relay: Relay, process: asyncio.Task[Completed], inputs: Json) -> str:
        """Answer DSH until the tool has returned or DSH has ended. Returns what it said then."""
        while question := await self._cancel.guard(relay.next_question(process), Phase.WORK):
            assert isinstance(question, ModelQuestion)
            request = json.loads(question.body)
            tools = {
                each["function"]["name"]: each["function"] for each in request.get("tools", ())
            }
            if _ANSWER_TOOL in tools:
                question.answer(await self._answer(request, tools[_ANSWER_TOOL]["parameters"]))
            elif results := chat.results(request):
                return results[-1].text
            else:
                question.answer(_calling(self._about["tool"], inputs))
        ended = process.result()
        return f"It exited with code {ended.exit_code}. {ended.stderr.strip()}"

    async def _answer(self, request: Json, schema: Json) -> str:
        content = next(each["content"] for each in request["messages"] if each["role"] == "user")
        prompt = content if isinstance(content, str) else content[0]["text"]
        tasks = [each for each in self._about["tasks"] if prompt.endswith(f"\n{each['prompt']}")]
        task = max(tasks, key=lambda each: each["maxOutputTokens"])
        self._asked[task["name"]] += 1
        label = f"{task['name']} {self._asked[task['name']]}"
        answer = await self._host.ask(Call(label, prompt, schema, task["maxOutputTokens"]))
        if answer.error is None:
            return _calling(_ANSWER_TOOL, answer.value)
        self._unanswered.append(answer)
        return _reply({"content": "There is no answer."}, "stop")

    def _outcome(self, home: Path, said: str) -> tuple[Result, Coverage]:
        """As the package recorded it, since DSH shortens a long result for its model."""
        stored = next(home.glob("workflows/*/runs/*/result.json"), None)
        if stored is None:
            message = f"DeepSeek Harness did not run the package: {said[-_LAST_WORDS:]}"
            kind = FailureClass.CONFIGURATION
            raise Failed(kind, Phase.SETUP, "host-not-started", message, CHECK_VERSION)
        record = json.loads(stored.read_bytes())
        self.checks += [Check(each["name"], tuple(each["problems"])) for each in record["checks"]]
        failure = record["failure"]
        if record["business_status"] is not None:
            message = failure["message"] if failure else ""
            result = Result(record["business_status"], record["value"], message)
            return result, self._with_causes(Coverage.model_validate(record["coverage"]))
        if failure["code"] == NoAnswer.ending and not all(a.answered for a in self._unanswered):
            raise NoAnswer(failure["message"])
        words = failure["code"], failure["message"], failure["remedy"]
        raise Failed(FailureClass.EXECUTION, Phase.WORK, *words)

    def _with_causes(self, coverage: Coverage) -> Coverage:
        """The engine tells a script only that a call gave nothing. Here it is known why."""
        causes = " ".join(dict.fromkeys(str(each.error) for each in self._unanswered))
        gaps = (g.but(reason=causes) if g.reason == _NO_ANSWER else g for g in coverage.missing)
        return coverage.but(missing=tuple(gaps))


def _calling(tool: str, arguments: Json) -> str:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": "call_1", "type": "function", "function": function}
    return _reply({"tool_calls": [call]}, "tool_calls")


def _reply(delta: Json, ending: str) -> str:
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": ending}
    return chat.write([{"id": "reply", "object": "chat.completion.chunk", "choices": [choice]}])
