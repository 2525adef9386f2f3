"""How near a turn is to its caps, and what the model is told about that.

Near a cap the model is warned, and may still finish. Once calls no longer fit under it they are
refused, the model has one reply left for its account, and the turn fails whatever that says.
"""

from dataclasses import dataclass

from watchbill.base.cancel import CancelReason, stopped
from watchbill.base.failures import Failed, FailureClass, Phase

LONGEST_TIME_FOR_AN_ACCOUNT_SECONDS = 120

WRAP_UP = (
    "Wrap up now: call no more tools, and give the owner an account of what you did and of what is"
    " left to do."
)


@dataclass(frozen=True)
class Gauge:
    what: str
    """The cap, as the model is told of it."""
    used: float
    cap: float
    reserve: float
    """How much must be left for the turn to go on making calls."""
    failure: Failed

    @property
    def is_near(self) -> bool:
        return self.cap - self.used <= max(self.cap / 10, 3 * self.reserve)

    @property
    def is_met(self) -> bool:
        return self.cap - self.used < self.reserve

    @property
    def warning(self) -> str:
        return (
            f"[Watchbill: this run has used {self.used / self.cap:.0%} of its {self.what}. Finish"
            " soon. If you must leave the job unfinished, begin your answer with BLOCKED: and say"
            " what is done and what is left.]"
        )


def of_calls(used: int, cap: int) -> Gauge:
    message = f"The model tried to go beyond its cap on tool calls, which is {cap}."
    remedy = "Raise max_tool_calls under [limits], or ask for less work."
    failure = Failed(FailureClass.EXECUTION, Phase.TOOL, "tool-cap", message, remedy)
    return Gauge(f"{cap} tool calls", used, cap, 0, failure)


def of_time(seconds: float, left: float) -> Gauge:
    reserve = min(seconds / 10, LONGEST_TIME_FOR_AN_ACCOUNT_SECONDS)
    failure = stopped(CancelReason.DEADLINE, Phase.MODEL)
    return Gauge("time", seconds - left, seconds, reserve, failure)


def of_tokens(used: float, cap: float, last_request: float) -> Gauge:
    message = f"The run used {used:,.0f} tokens, and its limit is {cap:,.0f}."
    failure = _spent("token-cap", "max_total_tokens", message)
    return Gauge("tokens", used, cap, max(last_request, cap / 20), failure)


def of_cost(used: float, cap: float, last_request: float) -> Gauge:
    message = f"The run cost ${used:,.6g}, and its limit is ${cap:,.6g}."
    failure = _spent("cost-cap", "max_cost", message)
    return Gauge("money", used, cap, max(last_request, cap / 20), failure)


def _spent(code: str, key: str, message: str) -> Failed:
    remedy = f"Raise {key} under [limits], within its budget, or ask for less work."
    return Failed(FailureClass.EXECUTION, Phase.MODEL, code, message, remedy)
