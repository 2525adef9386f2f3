"""How a run ended, and what to do about it, in words."""

from watchbill.automations.receipts import CONTEXT_EMPTY, CONTEXT_UNCHANGED, REPEATED
from watchbill.automations.runs.history import Run
from watchbill.automations.states import Mode

_QUIET_SUCCESSES = {
    CONTEXT_EMPTY: "The context command printed nothing, so no model was called.",
    CONTEXT_UNCHANGED: "The context had not changed, so no model was called.",
    REPEATED: "It had the same to report as last time, so nothing was sent.",
}


def outcome_words(run: Run) -> str:
    """What there is to say about how a run ended, beyond its status."""
    diagnostic = run.diagnostic
    return (diagnostic.message or _QUIET_SUCCESSES.get(diagnostic.code, "")) if diagnostic else ""


def remedy_words(run: Run) -> str:
    """A run's remedy, with its own id in any command that it names."""
    if run.diagnostic is None:
        return ""
    remedy, again = run.diagnostic.remedy, "watchbill run --continue RUN"
    has_open_event = run.event and run.mode is Mode.PRODUCTION and run.diagnostic.failure_class
    if has_open_event and again not in remedy:
        remedy = f"{remedy} To go on with its event: `{again}`".lstrip()
    return remedy.replace(" RUN", f" {run.run_id[:8]}")
