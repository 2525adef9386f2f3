"""The calls of one reply, from when they are checked until the host has answered each.

A host's own tools are gated before the host sees the reply. Watchbill's are gated when the host
comes back for them, and are carried out with the arguments that the model gave.
"""

import json
from collections.abc import Sequence

from pydantic import JsonValue

from watchbill.agents.hosts.wires import Call, Json, Result
from watchbill.agents.tools.toolbox import Request
from watchbill.agents.turn_state import TurnState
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

    async def release(self) -> None:
        """Raises `Failed` unless the host may see these calls."""
        self._turn_state.check_calls(self._requests)
        hosted: list[int] = []
        for number, call in enumerate(self._calls):
            is_hosted = self._toolbox.offered[call.name].call is None
            (hosted if is_hosted else self._unclaimed).append(number)
        places = await self._toolbox.release([self._requests[number] for number in hosted])
        self._recorded_at = dict(zip(hosted, places, strict=True))

    async def perform(self, wire_name: str, arguments: Json) -> str:
        """Carry out the waiting call that the host means."""
        waiting = [n for n in self._unclaimed if self._calls[n].name == wire_name]
        if not waiting:
            return _NOT_ASKED_FOR
        alike = (n for n in waiting if _parsed(self._requests[n].arguments) == arguments)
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
                self._toolbox.settle(self._recorded_at[number], result.text)
            elif number in self._unclaimed:
                self._toolbox.refuse([self._requests[number]], self._turn_state.quote(result.text))
            content = self._performed.get(number) or result.holder.get(result.key, "")
            shown.append(self._turn_state.secrets.redact(content))
        self._unclaimed = []
        return shown

    def abandon(self, why: Failed) -> None:
        self._toolbox.refuse([self._requests[number] for number in self._unclaimed], why)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
