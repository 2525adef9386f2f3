"""Sending one request until it is answered, whichever runner makes it.

Only the request is repeated. Nothing of a failed try reaches a tool, a host or the conversation, so
no call is ever made twice. A failed try costs what its provider reported for it, which is usually
nothing. Giving up raises the last failure, whose `retry_after` lets the scheduler put the run off.
"""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from watchbill.agents.journal import WaitEntry
from watchbill.agents.turn_state import TurnState
from watchbill.base.failures import Failed, Phase

T = TypeVar("T")

FIRST_WAIT_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30
PATIENCE_AT_THE_START_SECONDS = 120
"""A turn that has made no call has nothing to lose, and would only use up its time."""
PATIENCE_WITHOUT_A_DEADLINE_SECONDS = 30 * 60


async def until_answered(turn_state: TurnState, ask: Callable[[int], Awaitable[T]]) -> T:
    """`ask` makes one try, and is given the number of tokens that the reply may have."""
    cancel, meter = turn_state.cancel, turn_state.meter
    began, patience, waited = cancel.clock.monotonic(), _patience(turn_state), 0.0
    backoff = FIRST_WAIT_SECONDS
    while True:
        cancel.check(Phase.MODEL)
        output_tokens = await turn_state.begin_request()
        sent = turn_state.window.tokens
        try:
            answer = await cancel.guard(ask(output_tokens), Phase.MODEL)
            await turn_state.require_whole_prompt(sent)
            return answer
        except Failed as failed:
            failure = failed.failure
            if turn_state.window.shrink_after(failure):
                meter.refused()
                continue
            if failure.retryable:
                meter.refused()
            if failure.retry_after is None:
                raise
            # Spread out, so that runs which failed together do not all come back together.
            wait = max(failure.retry_after, backoff * random.uniform(0.75, 1))
            if max(waited, cancel.clock.monotonic() - began) + wait >= patience:
                raise
        meter.check_caps(going_on=True)
        turn_state.journal.write(WaitEntry(seconds=round(wait, 1), reason=failure.message))
        await cancel.guard(cancel.clock.sleep(wait), Phase.MODEL)
        waited += wait
        backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)


def _patience(turn_state: TurnState) -> float:
    left = turn_state.cancel.seconds_left()
    if left is None:
        left = PATIENCE_WITHOUT_A_DEADLINE_SECONDS
    has_begun = turn_state.turn.follows_work or turn_state.toolbox.calls
    return left if has_begun else min(left, PATIENCE_AT_THE_START_SECONDS)
