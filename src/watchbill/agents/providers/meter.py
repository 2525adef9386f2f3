"""Adding up a turn's tokens and cost, and holding them to its caps.

A request counts as unknown from just before it is sent until its usage is reported, so a turn that
is interrupted at any point is never recorded as cheaper than it was.
"""

from typing import Protocol

from watchbill.agents.journal import Journal, UsageEntry
from watchbill.agents.providers.prices import cost_of, is_priced
from watchbill.agents.turn import Turn, Usage
from watchbill.base.failures import Failed, FailureClass, Phase


class Tokens(Protocol):
    """What one request used. Cached tokens are part of the input."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class Meter:
    def __init__(self, turn: Turn, journal: Journal) -> None:
        self._turn = turn
        self._journal = journal
        self._requests = 0
        self._unreported = 0
        self._is_open = False
        self.reported = Usage()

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
        allowed = self._turn.max_output_tokens
        cap = self._turn.max_total_tokens or self._turn.ceiling.tokens
        return allowed if cap is None else min(allowed, cap - (self.reported.tokens or 0))

    def not_sent(self) -> None:
        self._requests -= 1
        self._settle(Usage())

    def refused(self) -> None:
        """The last request failed, and used no more than has been reported for it."""
        if self._is_open:
            self._settle(Usage(requests=1))

    def answered(self, used: Tokens) -> None:
        # Zeros stand where a server gave nothing, and no real prompt has no tokens.
        if used.input_tokens <= 0 or used.output_tokens < 0:
            return
        cost = cost_of(
            self._turn.agent.model,
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cache_read_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
        )
        usage = Usage(
            requests=1, input_tokens=used.input_tokens, output_tokens=used.output_tokens, cost=cost
        )
        self.reported += usage
        self._settle(usage)

    def _settle(self, usage: Usage) -> None:
        self._unreported -= 1
        self._is_open = False
        self._journal.write(UsageEntry(usage=usage))

    def check_caps(self, *, going_on: bool) -> None:
        """Fail a turn that is over a cap, or that needs another request and has no room for it."""
        caps = (
            ("token-cap", "max_total_tokens", self._turn.max_total_tokens, self.usage.tokens),
            ("cost-cap", "max_cost", self._turn.max_cost, self.usage.cost),
            ("token-cap", "max_total_tokens", self._turn.ceiling.tokens, self.reported.tokens),
            ("cost-cap", "max_cost", self._turn.ceiling.cost, self.reported.cost or 0),
        )
        for code, key, cap, used in caps:
            if cap is None:
                continue
            if used is None and going_on:
                raise _unmetered(key)
            if used is not None and (used >= cap if going_on else used > cap):
                message = f"The run used {used:,.10g} against its {key} of {cap:,.10g}."
                remedy = f"Raise {key} under [limits], or ask for less work."
                raise Failed(FailureClass.EXECUTION, Phase.MODEL, code, message, remedy)


def _unmetered(key: str) -> Failed:
    message = f"The provider did not report its usage, so {key} cannot be kept."
    remedy = f"Remove {key}, or use a server that reports usage."
    return Failed(FailureClass.PROVIDER, Phase.MODEL, "unreported-usage", message, remedy)
