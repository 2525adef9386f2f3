"""One turn: ask the model, carry out its calls, and ask again until it answers.

pydantic-ai speaks to the providers, one request at a time. The loop is here rather than in its
`Agent` so that nothing asks again unless a tool call was counted: a turn makes at most one request
more than its cap on calls. Everything is noted as it happens, so that a failure or a cancel at any
point leaves a true reply.
"""

import json

from pydantic import JsonValue
from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from watchbill.agents.builtin import provider_errors
from watchbill.agents.builtin.connections import Connection
from watchbill.agents.builtin.meter import Meter
from watchbill.agents.builtin.request import (
    check_schema_of,
    instructions_for,
    parameters_for,
    settings_for,
)
from watchbill.agents.output_schema import parse_output
from watchbill.agents.tools.tool import well_formed
from watchbill.agents.tools.toolbox import Request, Toolbox
from watchbill.agents.turn import Entry, Gate, Reply, Turn
from watchbill.cancel import CancelSignal
from watchbill.failures import Failed, FailureClass, Phase
from watchbill.home import Home
from watchbill.secrets import Secrets

MAX_QUOTED_CHARACTERS = 2000


class Conversation:
    def __init__(
        self,
        turn: Turn,
        connection: Connection,
        home: Home,
        secrets: Secrets,
        gate: Gate,
        cancel: CancelSignal,
    ) -> None:
        self._turn = turn
        self._connection = connection
        self._secrets = secrets
        self._cancel = cancel
        self._meter = Meter(turn)
        self._transcript: list[Entry] = []
        self._toolbox = Toolbox(turn, home, secrets, gate, cancel, self._note)
        self._instructions = instructions_for(turn)
        self._messages: list[ModelMessage] = []
        self._text = ""
        self._data: JsonValue = None
        self._cut_off = False

    async def hold(self) -> Reply:
        failure = None
        try:
            self._meter.check_setup()
            check_schema_of(self._turn)
            await self._cancel.guard(self._toolbox.open(), Phase.SETUP)
            await self._converse()
        except Failed as failed:
            failure = failed.failure
        except Exception as error:  # Even after a bug, the owner must learn what was done.
            failure = _unforeseen(self._quote(repr(error))).failure
        finally:
            await self._toolbox.close()
        usage = self._meter.usage
        return Reply(
            text=self._text,
            data=self._data,
            cut_off=self._cut_off,
            prompt_sent=usage.requests > 0,
            usage=usage,
            reported=self._meter.reported,
            tool_calls=tuple(self._toolbox.calls),
            transcript=tuple(self._transcript),
            failure=failure,
        )

    async def _converse(self) -> None:
        parameters = parameters_for(self._turn, self._toolbox.tools, self._connection.model.profile)
        prompt = well_formed(self._turn.prompt)
        self._note("system", self._instructions)
        self._note("user", prompt)
        self._meter.check_caps(going_on=True)
        parts: list[UserPromptPart] | list[ToolReturnPart] = [UserPromptPart(prompt)]
        while True:
            self._messages.append(ModelRequest(parts, instructions=self._instructions or None))
            self._cancel.check(Phase.MODEL)
            response = await self._cancel.guard(self._ask(parameters), Phase.MODEL)
            if not response.tool_calls:
                self._conclude(response)
                return
            parts = await self._use_tools(response.tool_calls)

    async def _ask(self, parameters: ModelRequestParameters) -> ModelResponse:
        settings = settings_for(self._turn, self._meter.begin_request())
        try:
            response = await self._connection.ask(self._messages, settings, parameters)
        except Exception as error:  # A server can send anything, and the SDKs trip over some of it.
            if not provider_errors.was_sent(error):
                self._meter.not_sent()
            elif provider_errors.was_refused(error):
                self._meter.refused()
            said = self._quote(str(error))
            raise provider_errors.explain(error, self._turn.agent.model, said) from error
        self._meter.answered(response.usage)
        self._messages.append(response)
        self._cut_off = response.finish_reason == "length"
        self._note("assistant", well_formed(response.text or ""))
        self._check_finish(response)
        return response

    def _check_finish(self, response: ModelResponse) -> None:
        model = self._turn.agent.model
        if response.finish_reason == "content_filter":
            message = f"{model} declined to answer, or its provider's filter stopped it."
            remedy = "Reword the prompt, or look at what its context brought in."
            raise Failed(FailureClass.PROVIDER, Phase.MODEL, "content-filter", message, remedy)
        if response.finish_reason == "error" or response.state != "complete":
            message = f"{model} broke off before it had finished its reply."
            remedy = "Try again later. Set max_retries to have Watchbill do so."
            raise Failed(
                FailureClass.PROVIDER, Phase.MODEL, "broken-off", message, remedy, retryable=True
            )

    async def _use_tools(self, calls: list[ToolCallPart]) -> list[ToolReturnPart]:
        requests = [Request(call.tool_name, _arguments_text(call)) for call in calls]
        try:
            if self._cut_off:  # The arguments may be half of what was meant.
                raise _out_of_tokens("in the middle of a tool call")
            self._meter.check_caps(going_on=True)
        except Failed as failed:
            self._toolbox.refuse(requests, failed)
            raise
        results = await self._toolbox.perform(requests)
        return [
            ToolReturnPart(call.tool_name, result, call.tool_call_id)
            for call, result in zip(calls, results, strict=True)
        ]

    def _conclude(self, response: ModelResponse) -> None:
        self._text = well_formed(response.text or "")
        self._meter.check_caps(going_on=False)
        if not self._text.strip():
            if self._cut_off:
                raise _out_of_tokens("before the answer began")
            raise provider_errors.empty_reply(self._turn.agent.model)
        if self._turn.output_schema is not None:
            if self._cut_off:
                raise _out_of_tokens("before the JSON was complete")
            self._data = parse_output(self._text, self._turn.output_schema)
            self._text = json.dumps(self._data, ensure_ascii=False)

    def _quote(self, error_text: str) -> str:
        return well_formed(self._secrets.redact(error_text))[:MAX_QUOTED_CHARACTERS]

    def _note(self, role: str, text: str) -> None:
        if text:
            self._transcript.append(Entry(role=role, text=text))


def _arguments_text(call: ToolCallPart) -> str:
    if isinstance(call.args, str):
        return call.args.strip() or "{}"
    return json.dumps(call.args or {}, ensure_ascii=False)


def _unforeseen(said: str) -> Failed:
    message = f"The runner met an error that it does not know: {said}"
    remedy = "Check the run's tool calls, and report the error if it recurs."
    return Failed(FailureClass.INFRASTRUCTURE, Phase.WORK, "runner-error", message, remedy)


def _out_of_tokens(when: str) -> Failed:
    message = f"The limit on output tokens was reached {when}."
    remedy = "Raise max_output_tokens under [limits]. A model's reasoning counts toward it."
    return Failed(FailureClass.EXECUTION, Phase.OUTPUT, "output-cut-off", message, remedy)
