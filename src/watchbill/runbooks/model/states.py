"""Every state that a runbook can be in, and every legal move between them."""

from enum import StrEnum

from watchbill.ledger.lifecycle import Lifecycle


class State(StrEnum):
    DEFINING = "defining"
    EXECUTING = "executing"
    AWAITING_INSTRUCTION = "awaiting_instruction"
    BLOCKED = "blocked"
    FINISHING = "finishing"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    FAILED = "failed"

    @property
    def words(self) -> str:
        return self.replace("_", " ")


PAUSED = frozenset({State.AWAITING_INSTRUCTION, State.BLOCKED})
ABANDONED = frozenset({State.CANCELLED, State.FAILED})
ENDED = ABANDONED | {State.COMPLETED}

RUNBOOK = Lifecycle(
    {
        State.DEFINING: {State.DEFINING, State.EXECUTING, *ABANDONED},
        State.EXECUTING: {State.EXECUTING, State.FINISHING, *PAUSED, *ABANDONED},
        State.AWAITING_INSTRUCTION: {State.AWAITING_INSTRUCTION, State.EXECUTING, *ABANDONED},
        State.BLOCKED: {State.BLOCKED, State.EXECUTING, *ABANDONED},
        State.FINISHING: {State.EXECUTING, State.COMPLETED, *ABANDONED},
    }
)
