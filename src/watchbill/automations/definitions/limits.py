"""The limits that are frozen into a definition: the owner's, and a default for each of the rest."""

from datetime import timedelta

from watchbill.agents.providers.prices import cost_of
from watchbill.agents.providers.sizes import USUAL_REPLY_TOKENS, reply_tokens
from watchbill.agents.turn import Ceiling, Model
from watchbill.base.durations import Duration
from watchbill.base.records import Record
from watchbill.config.automations import Limits

TIME_WITH_TOOLS = timedelta(minutes=30)
TIME_WITHOUT_TOOLS = timedelta(minutes=10)
TOOL_CALLS = 100
CEILING_COST = 2.0
CEILING_TOKENS = 2_000_000


class FrozenLimits(Record):
    timeout: Duration
    max_tool_calls: int
    max_output_tokens: int
    max_total_tokens: int | None = None
    max_cost: float | None = None
    ceiling: Ceiling | None = None
    """The default for whichever of those two caps suits the model, unless the owner set it."""

    @property
    def most_tokens(self) -> int | None:
        return self.max_total_tokens or (self.ceiling.tokens if self.ceiling else None)

    @property
    def most_cost(self) -> float | None:
        return self.max_cost or (self.ceiling.cost if self.ceiling else None)


def freeze(
    given: Limits, model: Model | None, *, has_tools: bool, is_command: bool = False
) -> FrozenLimits:
    calls = TOOL_CALLS if has_tools else 0
    reply = reply_tokens(model) if model else USUAL_REPLY_TOKENS
    return FrozenLimits(
        timeout=given.timeout
        or (TIME_WITH_TOOLS if has_tools or is_command else TIME_WITHOUT_TOOLS),
        max_tool_calls=calls if given.max_tool_calls is None else given.max_tool_calls,
        max_output_tokens=given.max_output_tokens or reply,
        max_total_tokens=given.max_total_tokens,
        max_cost=given.max_cost,
        ceiling=_ceiling(given, model) if model and given.default_caps else None,
    )


def _ceiling(given: Limits, model: Model) -> Ceiling | None:
    """No sum of money would ever stop a model that is free, so it is held to tokens too."""
    if cost_of(model, input_tokens=1, output_tokens=1):
        return None if given.max_cost else Ceiling(cost=CEILING_COST)
    return None if given.max_total_tokens else Ceiling(tokens=CEILING_TOKENS)
