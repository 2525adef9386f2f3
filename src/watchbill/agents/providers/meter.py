"""Adding up a turn's tokens and cost, and holding them to its caps.

A request counts as unknown from just before it is sent until its usage is reported, so a turn that
is interrupted at any point is never recorded as cheaper than it was.
"""

from functools import cached_property
from typing import Protocol

from watchbill.agents import caps
from watchbill.agents.journal import Journal, UsageEntry
from watchbill.agents.providers.prices import cost_of, is_priced
from watchbill.agents.turn import Turn, Usage
from watchbill.base.failures import Failed, FailureClass, Phase

ENOUGH_FOR_AN_ACCOUNT_TOKENS = 1024


class Tokens(Protocol):
    """What one request used. Cached tokens are part of the input."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int


class Meter:
    def __init__(self, turn: Turn, journal: Journal) -> None:
        self._turn = turn
        self._journal = journal
        self._token_cap = turn.max_total_tokens or turn.ceiling.tokens
        self._cost_cap = turn.max_cost or turn.ceiling.cost
        self._requests = 0
        self._unreported = 0
        self._is_open = False
        self.reported = Usage()
        self.last = Usage()
        """The last answered request, as it was reported or else estimated."""
        self._estimated = turn.earlier_usage or Usage()

    @property
    def usage(self) -> Usage:
        if self._unreported:
            return Usage(requests=self._requests, input_tokens=None, output_tokens=None, cost=None)
        return self.reported.model_copy(update={"requests": self._requests})

    def check_setup(self) -> None:
        model = self._turn.agent.model
        if self._turn.max_cost is not None and not is_priced(model):
            message = f"The price of {model} is not known, so max_cost cannot be kept."
            remedy = "Give its price in the provider's prices table, and apply again."
            raise Failed(FailureClass.CONFIGURATION, Phase.SETUP, "unpriced-model", message, remedy)

    def begin_request(self) -> int:
        """Count a request, and return how many tokens it may write."""
        self._requests += 1
        self._unreported += 1
        self._is_open = True
        allowed, used = self._turn.max_output_tokens, self.reported + self._estimated
        if self._token_cap:
            allowed = min(allowed, self._token_cap - (used.tokens or 0))
        if self._cost_cap and self._output_price:
            affordable = int((self._cost_cap - (used.cost or 0)) / self._output_price)
            allowed = min(allowed, max(affordable, ENOUGH_FOR_AN_ACCOUNT_TOKENS))
        return allowed

    def not_sent(self) -> None:
        self._requests -= 1
        self._settle(Usage())

    def refused(self) -> None:
        """The last request failed, and used no more than has been reported for it."""
        if self._is_open:
            self._settle(Usage(requests=1))

    def answered(self, used: Tokens, billed: float | None = None) -> None:
        """`billed` is what the provider says it cost. Only a configured price outranks it."""
        # Zeros stand where a server gave nothing, and no real prompt has no tokens.
        if used.input_tokens <= 0 or used.output_tokens < 0:
            return
        cost = cost_of(
            self._turn.agent.model,
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cache_read_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
            cache_write_1h_tokens=used.cache_write_1h_tokens,
        )
        if billed is not None and self._turn.agent.model.price is None:
            cost = billed
        usage = Usage(
            requests=1, input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=cost
        )
        self.reported += usage
        self.last = usage
        self._settle(usage)

    def estimate(self, input_tokens: int, output_tokens: int) -> None:
        """Hold an answer that came without its usage to the caps. The record stays unknown."""
        if self._is_open:
            counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
            self.last = Usage(requests=1, cost=cost_of(self._turn.agent.model, **counts), **counts)
            self._estimated += self.last

    def _settle(self, usage: Usage) -> None:
        self._unreported -= 1
        self._is_open = False
        self._journal.write(UsageEntry(usage=usage))

    def gauges(self) -> list[caps.Gauge]:
        used, gauges = self.reported + self._estimated, []
        if self._token_cap:
            gauges.append(caps.of_tokens(used.tokens or 0, self._token_cap, self.last.tokens or 0))
        if self._cost_cap:
            gauges.append(caps.of_cost(used.cost or 0, self._cost_cap, self.last.cost or 0))
        return gauges

    def check_caps(self, *, going_on: bool) -> None:
        """Fail a turn that is over a cap, or that needs another request and has no room for it."""
        if going_on and self._turn.max_total_tokens and self.usage.tokens is None:
            raise _unmetered("max_total_tokens")
        if going_on and self._turn.max_cost and self.usage.cost is None:
            raise _unmetered("max_cost")
        for gauge in self.gauges():
            if gauge.used >= gauge.cap if going_on else gauge.used > gauge.cap:
                raise gauge.failure

    @cached_property
    def _output_price(self) -> float | None:
        return cost_of(self._turn.agent.model, input_tokens=0, output_tokens=1)


def _unmetered(key: str) -> Failed:
    message = f"The provider did not report its usage, so {key} cannot be kept."
    remedy = f"Remove {key}, or use a server that reports usage."
    return Failed(FailureClass.PROVIDER, Phase.MODEL, "unreported-usage", message, remedy)
