"""One turn of a host, as the relay sees it.

The host may ask the model once at the start, and once more after each batch of calls, with their
results. Any other request would be a retry, a subagent or a side conversation, and ends the turn.
The first reply without calls is the answer. What the host itself prints is never believed.
"""

import asyncio
import json
import signal
from dataclasses import replace

from pydantic import JsonValue

from watchbill.agents.hosts.batch import Batch
from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.hosts.launch import CHECK_VERSION
from watchbill.agents.hosts.login import KEY_HEADERS, StoredLogin
from watchbill.agents.hosts.relay import ModelQuestion, Question, Relay, ToolQuestion
from watchbill.agents.hosts.upstream import Upstream
from watchbill.agents.hosts.wires import Answer, Json, Result
from watchbill.agents.providers.reply_limits import Room
from watchbill.agents.providers.retries import until_answered
from watchbill.agents.turn_state import TurnState
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.processes import Completed

_LAST_WORDS = 1000
_KILLED = 128 + signal.SIGKILL
"""By the kernel for want of memory, say. That is no fault of the configuration."""


class Conversation:
    def __init__(
        self,
        turn_state: TurnState,
        upstream: Upstream,
        relay: Relay,
        process: asyncio.Task[Completed],
        login: StoredLogin | None,
    ) -> None:
        self._turn_state = turn_state
        self._agent = turn_state.turn.agent
        self._host = HOSTS[self._agent.runner]
        self._upstream = upstream
        self._wire = upstream.wire
        self._relay_server = relay
        self._process = process
        self._login = login
        self._batch = Batch(turn_state, ())
        self._results: list[JsonValue] = []
        self._answers: list[Answer] = []
        self._begun = False

    async def converse(self) -> None:
        try:
            while True:
                phase = Phase.TOOL if self._begun else Phase.SETUP
                question = await self._turn_state.cancel.guard(self._next_question(), phase)
                if isinstance(question, ToolQuestion):
                    result = await self._batch.perform(question.wire_name, question.arguments)
                    question.answer(result)
                elif await self._relay(question):
                    return
        except Failed as failed:
            self._batch.abandon(failed)
            raise

    async def _next_question(self) -> Question:
        if question := await self._relay_server.next_question(self._process):
            return question
        raise self._ended_early(self._process.result())

    async def _relay(self, question: ModelQuestion) -> bool:
        """Pass one request on and its reply back. Returns whether that reply was the answer."""
        turn_state = self._turn_state
        request, results = self._amend(question.body)
        headers = await self._headers_of(question)
        if not self._begun:
            self._begun = True
            turn_state.begin()

        async def ask(output_tokens: int) -> tuple[Answer, str]:
            for place, text in turn_state.window.replaced.items():
                results[place].holder[results[place].key] = text
            if not self._agent.login or (self._host.login and self._host.login.limits_output):
                self._wire.limit(request, output_tokens)
            answer, stream = await self._upstream.ask(
                turn_state, request, headers, question.query, Room(output_tokens)
            )
            turn_state.hear(answer.text, answer.ending)
            return answer, stream

        answer, stream = await until_answered(turn_state, ask)
        self._answers.append(replace(answer, events=()))
        if answer.calls:
            self._batch = Batch(turn_state, answer.calls)
            stream = await self._batch.release(answer, self._wire)
        else:
            await turn_state.conclude(answer.text)
        question.answer(stream)
        return not answer.calls

    def _amend(self, body: bytes) -> tuple[Json, list[Result]]:
        offered = self._turn_state.toolbox.offered
        try:
            request: Json = json.loads(body)
            results = self._wire.results(request)
            self._wire.restore(request, self._answers)
            present = self._wire.restrict(request, offered)
            if self._turn_state.instructions:
                self._wire.instruct(request, self._turn_state.instructions)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._out_of_turn("sent a request that cannot be read") from error
        seen = len(self._results)
        if not request.get("stream") or len(results) != seen + len(self._batch):
            raise self._out_of_turn("repeated a request, or began a conversation of its own")
        self._results += self._batch.settle(results[seen:])
        if missing := [tool.name for name, tool in offered.items() if name not in present]:
            raise self._missing(missing)
        for result, content in zip(results, self._results, strict=True):
            result.holder[result.key] = content
        new = [result.text for result in results[seen:]]
        if new and (warning := self._turn_state.take_results(new)):
            results[-1].append(warning)
            self._results[-1] = results[-1].holder[results[-1].key]
        return request, results

    async def _headers_of(self, question: ModelQuestion) -> dict[str, str]:
        headers = {n: value for n, value in question.headers.items() if n not in KEY_HEADERS}
        if self._login:
            headers |= await self._turn_state.cancel.guard(self._login.headers(), Phase.SETUP)
        return headers

    def _ended_early(self, ended: Completed) -> Failed:
        printed = self._turn_state.secrets.redact(f"{ended.stderr.strip()}\n{ended.stdout}")
        said = f"{printed.strip()[-_LAST_WORDS:]} {self._turn_state.toolbox.refusals_in(printed)}"
        when = "in the middle of the run" if self._begun else "without asking Watchbill"
        message = f"{self._host.title} exited with code {ended.exit_code} {when}. {said}".strip()
        if self._begun or ended.exit_code == _KILLED:
            remedy = "Check what the run's calls may have changed, and why the host stopped."
            return Failed(FailureClass.EXECUTION, Phase.TOOL, "host-stopped", message, remedy)
        if ended.exit_code == 0:
            self._turn_state.meter.begin_request()  # It may have found another way to a model.
            remedy = f"Check whether managed settings give the host an address. {CHECK_VERSION}"
            return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "host-bypassed", message, remedy)
        remedy = f"Read what the host printed in the run's result. {CHECK_VERSION}"
        return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "host-not-started", message, remedy)

    def _out_of_turn(self, act: str) -> Failed:
        message = f"{self._host.title} {act}. It was not sent on."
        remedy = f"Ask for less work, in case the conversation grew too long. {CHECK_VERSION}"
        return Failed(FailureClass.INFRASTRUCTURE, Phase.MODEL, "host-out-of-turn", message, remedy)

    def _missing(self, names: list[str]) -> Failed:
        if self._begun:
            return self._out_of_turn("sent a request without the run's tools")
        message = f"Listed, but not offered by {self._host.title}: {', '.join(sorted(names))}."
        remedy = f"Fix tools, or use a model for which the host has them. {CHECK_VERSION}"
        return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "missing-tool", message, remedy)
