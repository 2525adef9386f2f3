"""The calls of one reply, from when they are checked until the host has answered each.

A host's own tools are gated before the host sees the reply. Watchbill's are gated when the host
comes back for them, and are carried out with the arguments that the model gave.

A call that is refused or held reaches the host under a name that no tool has. The host answers that
it has no such tool, and the model is shown the reason in place of that.
"""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from watchbill.agents.answers import json_or_none
from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.hosts.wires import Answer, Call, Json, Result, Wire
from watchbill.agents.journal import Outcome
from watchbill.agents.tools.toolbox import Request
from watchbill.agents.turn_state import TurnState, unlisted
from watchbill.base.failures import Failed

_NOT_ASKED_FOR = "Error: The model has not asked for this call."


class Batch:
    def __init__(self, turn_state: TurnState, calls: Sequence[Call]) -> None:
        self._turn_state = turn_state
        self._toolbox = turn_state.toolbox
        self._calls = calls
        self._requests = [Request(call.name, call.arguments.strip() or "{}") for call in calls]
        self._unclaimed: list[int] = []
        self._recorded_at: dict[int, int] = {}
        self._performed: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self._calls)

    async def release(self, answer: Answer, wire: Wire) -> str:
        """The reply as the host may see it. Raises `Failed` if it may not see it at all."""
        self._performed = self._turn_state.check_calls(self._requests, answer.text)
        for number, call in enumerate(self._calls):
            if number not in self._performed and self._is_hosted_and_held(call):
                (self._performed[number],) = await self._toolbox.perform([self._requests[number]])
        if self._performed:
            self._disarm(answer, wire)
        hosted: list[int] = []
        for number, call in enumerate(self._calls):
            if number not in self._performed:
                is_hosted = self._toolbox.offered[call.name].call is None
                (hosted if is_hosted else self._unclaimed).append(number)
        places = await self._toolbox.release([self._requests[number] for number in hosted])
        self._recorded_at = dict(zip(hosted, places, strict=True))
        return wire.write(answer.events)

    def _is_hosted_and_held(self, call: Call) -> bool:
        return self._toolbox.offered[call.name].call is None and self._toolbox.holds(call.name)

    def _disarm(self, answer: Answer, wire: Wire) -> None:
        refused = {self._calls[number].name for number in self._performed}
        names = {
            name: "refused_" + re.sub(r"[^\w-]", "_", name, flags=re.A)[:56] for name in refused
        }
        wire.rename(answer.events, names)
        # A part of a reply that is no ordinary call cannot be renamed, and a host may act on it.
        for call, read in zip(self._calls, wire.read(answer.events).calls, strict=True):
            if read.name != names.get(call.name, call.name):
                raise unlisted(call.name)

    async def perform(self, wire_name: str, arguments: Json) -> str:
        """Carry out the waiting call that the host means."""
        waiting = [n for n in self._unclaimed if self._calls[n].name == wire_name]
        if not waiting:
            return _NOT_ASKED_FOR
        alike = (n for n in waiting if json_or_none(self._requests[n].arguments) == arguments)
        number = next(alike, waiting[0])
        self._unclaimed.remove(number)
        (self._performed[number],) = await self._toolbox.perform([self._requests[number]])
        return self._performed[number]

    def settle(self, results: Sequence[Result]) -> list[JsonValue]:
        """Record the host's results, and return what the model is to see in place of each.

        That is the host's result without secrets, or Watchbill's own as it was recorded, because
        hosts shorten what an MCP server returns.
        """
        numbers = {call.id: number for number, call in enumerate(self._calls)}
        ids_tell = len(numbers) == len(self) and numbers.keys() == {r.call_id for r in results}
        shown: list[JsonValue] = []
        for position, result in enumerate(results):
            number = numbers[result.call_id] if ids_tell else position
            if number in self._recorded_at:
                if refused := self._toolbox.refusals_in(result.text):
                    result.append(refused)
                self._toolbox.settle(self._recorded_at[number], result.text, self._outcome(result))
            elif number in self._unclaimed:
                self._toolbox.fail(self._requests[number], result.text)
            content = self._performed.get(number) or result.holder.get(result.key, "")
            shown.append(self._turn_state.secrets.redact(content))
        self._unclaimed = []
        return shown

    def _outcome(self, result: Result) -> Outcome:
        host = HOSTS[self._turn_state.turn.agent.runner]
        failed = host.has_failed(result.text, flagged=bool(result.holder.get("is_error")))
        return Outcome.ERROR if failed else Outcome.RETURNED

    def abandon(self, why: Failed) -> None:
        self._toolbox.refuse([self._requests[number] for number in self._unclaimed], why)
