"""One turn: ask the model, carry out its calls, and ask again until it answers.

pydantic-ai speaks to the providers, one request at a time. The loop is here rather than in its
`Agent` so that nothing asks again unless a tool call was counted: a turn gets at most two answers
more than its cap on calls.
"""

import json
from functools import partial

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from watchbill.agents.builtin import provider_errors
from watchbill.agents.builtin.connections import Connection
from watchbill.agents.builtin.request import parameters_for, settings_for
from watchbill.agents.providers.provider_failures import BROKEN_OFF_REASONS, provider_failure
from watchbill.agents.providers.reply_limits import Room
from watchbill.agents.providers.retries import until_answered
from watchbill.agents.providers.vendors import vendor_of
from watchbill.agents.tools.toolbox import Request
from watchbill.agents.turn import Model
from watchbill.agents.turn_state import Ending, TurnState
from watchbill.base.failures import Phase
from watchbill.config.agents import Api


class Conversation:
    def __init__(self, turn_state: TurnState, connection: Connection) -> None:
        self._turn_state = turn_state
        self._turn = turn_state.turn
        self._connection = connection
        self._messages: list[ModelMessage] = []
        self._results: list[ToolReturnPart] = []

    async def converse(self) -> None:
        turn_state = self._turn_state
        cancel, toolbox = turn_state.cancel, turn_state.toolbox
        await cancel.guard(toolbox.open(), Phase.SETUP)
        parameters = parameters_for(self._turn, toolbox.tools, self._connection.model.profile)
        turn_state.begin()
        instructions = turn_state.instructions or None
        parts: list[UserPromptPart] | list[ToolReturnPart] = [UserPromptPart(turn_state.prompt)]
        while True:
            self._messages.append(ModelRequest(parts, instructions=instructions))
            response = await until_answered(turn_state, partial(self._ask, parameters))
            self._messages.append(response)
            if not response.tool_calls:
                await turn_state.conclude(response.text or "")
                return
            parts = await self._use_tools(response.tool_calls, response.text or "")

    async def _ask(self, parameters: ModelRequestParameters, output_tokens: int) -> ModelResponse:
        meter = self._turn_state.meter
        for place, text in self._turn_state.window.replaced.items():
            self._results[place].content = text
        settings = settings_for(self._turn, output_tokens)
        model, room = self._turn.agent.model, Room(output_tokens)
        try:
            response = await self._connection.ask(
                self._messages, settings, parameters, room, on_break=partial(self._count, room)
            )
        except Exception as error:  # A server can send anything, and the SDKs trip over some of it.
            if room.is_exceeded:
                raise provider_failure("reply-too-large", model, f"over {room}") from error
            if not provider_errors.was_sent(error):
                meter.not_sent()
            elif provider_errors.was_refused(error):
                meter.refused()
            said = self._turn_state.quote(provider_errors.words_of(error))
            now = self._turn_state.cancel.clock.now()
            raise provider_errors.explain(error, model, said, now) from error
        self._count(room, response.usage)
        self._turn_state.hear(response.text or "", _ending_of(response, model))
        return response

    def _count(self, room: Room, usage: RequestUsage) -> None:
        if not room.is_exceeded:  # Then far more was written than has been reported.
            is_billed = vendor_of(self._turn.agent.model) == "openrouter" and usage.cost is not None
            self._turn_state.meter.answered(usage, float(usage.cost or 0) if is_billed else None)

    async def _use_tools(self, calls: list[ToolCallPart], said: str) -> list[ToolReturnPart]:
        turn_state = self._turn_state
        requests = [Request(call.tool_name, _arguments_text(call)) for call in calls]
        refused = turn_state.check_calls(requests, said)
        allowed = [each for place, each in enumerate(requests) if place not in refused]
        made = iter(await turn_state.toolbox.perform(allowed))
        results = [refused.get(place) or next(made) for place in range(len(calls))]
        results[-1] += turn_state.take_results(results)
        parts = [
            ToolReturnPart(call.tool_name, result, call.tool_call_id)
            for call, result in zip(calls, results, strict=True)
        ]
        self._results += parts
        return parts


def _ending_of(response: ModelResponse, model: Model) -> Ending:
    if response.finish_reason == "content_filter":
        return Ending.FILTERED
    # The library drops a reason that it does not know, as DeepSeek's for an overloaded server.
    as_sent = (response.provider_details or {}).get("finish_reason")
    gave_up = response.finish_reason == "error" or as_sent in BROKEN_OFF_REASONS
    # Of Bedrock's streams alone, the library does not notice one that ends too soon.
    ended_early = response.state != "complete" or (model.api == Api.BEDROCK and not as_sent)
    if gave_up or ended_early:
        return Ending.BROKEN_OFF
    return Ending.CUT_OFF if response.finish_reason == "length" else Ending.COMPLETE


def _arguments_text(call: ToolCallPart) -> str:
    if isinstance(call.args, str):
        return call.args.strip() or "{}"
    return json.dumps(call.args or {}, ensure_ascii=False)
