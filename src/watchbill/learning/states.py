"""Every state that learning keeps, and every legal move between them."""

from enum import StrEnum

from watchbill.base.records import Choice
from watchbill.ledger.lifecycle import Lifecycle


class Verdict(Choice):
    """What the owner can say of a run."""

    ACHIEVED = "achieved"
    PARTIAL = "partial"
    NOT_ACHIEVED = "not-achieved"
    WITHDRAW = "withdraw"


class Objective(StrEnum):
    """What a run's verdicts come to."""

    ACHIEVED = "achieved"
    PARTIAL = "partial"
    NOT_ACHIEVED = "not-achieved"
    UNKNOWN = "unknown"


class RuleState(StrEnum):
    ACTIVE = "active"
    RETIRED = "retired"


RULE = Lifecycle({RuleState.ACTIVE: {RuleState.RETIRED}})


class SignalKind(StrEnum):
    CHOICE = "choice"
    FEEDBACK = "feedback"


class PreferenceState(StrEnum):
    OBSERVED = "observed"
    ACTIVE = "active"
    ROLLED_BACK = "rolled-back"


PREFERENCE = Lifecycle(
    {
        PreferenceState.OBSERVED: {PreferenceState.ACTIVE, PreferenceState.ROLLED_BACK},
        PreferenceState.ACTIVE: {PreferenceState.ROLLED_BACK},
        PreferenceState.ROLLED_BACK: {PreferenceState.OBSERVED},
    }
)


class PromotionState(StrEnum):
    DEFINED = "defined"
    SHADOW = "shadow"
    CANARY = "canary"
    PROMOTED = "promoted"
    ROLLED_BACK = "rolled-back"


PROMOTION = Lifecycle(
    {
        PromotionState.DEFINED: {PromotionState.SHADOW, PromotionState.ROLLED_BACK},
        PromotionState.SHADOW: {PromotionState.CANARY, PromotionState.ROLLED_BACK},
        PromotionState.CANARY: {PromotionState.PROMOTED, PromotionState.ROLLED_BACK},
        PromotionState.PROMOTED: {PromotionState.ROLLED_BACK},
    }
)


class GoalState(StrEnum):
    PAUSED = "paused"
    CLOSED = "closed"


class ResponseState(StrEnum):
    """What became of one batch of a goal's events."""

    WAITING = "waiting"
    RUNNING = "running"
    REMINDED = "reminded"
    DRAFTED = "unverified-draft"
    FAILED = "failed"
    STOPPED = "stopped"
    UNKNOWN = "unknown"


_UNFINISHED = {ResponseState.FAILED, ResponseState.STOPPED, ResponseState.UNKNOWN}

RESPONSE = Lifecycle(
    {
        ResponseState.WAITING: {ResponseState.RUNNING, ResponseState.REMINDED, *_UNFINISHED},
        ResponseState.RUNNING: {ResponseState.DRAFTED, *_UNFINISHED},
    }
)
