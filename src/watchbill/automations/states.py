"""Every state that an automation and its work can be in, and every legal move between them."""

from enum import StrEnum

from watchbill.base.phrases import words
from watchbill.ledger.lifecycle import Lifecycle


class AutomationState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    DELETED = "deleted"


AUTOMATION = Lifecycle(
    {
        AutomationState.ACTIVE: {AutomationState.PAUSED, AutomationState.DELETED},
        AutomationState.PAUSED: {AutomationState.ACTIVE, AutomationState.DELETED},
        AutomationState.DELETED: {AutomationState.ACTIVE},
    }
)


class TaskState(StrEnum):
    """A task's row is deleted in the transaction that writes its run or skips its occurrence."""

    QUEUED = "queued"
    CLAIMED = "claimed"
    RUNNING = "running"


TASK = Lifecycle(
    {
        TaskState.QUEUED: {TaskState.CLAIMED, TaskState.RUNNING},
        TaskState.CLAIMED: {TaskState.RUNNING, TaskState.QUEUED},
        TaskState.RUNNING: {TaskState.QUEUED},
    }
)


class RunStatus(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


class CircuitState(StrEnum):
    OPEN = "open"
    HALF_OPEN = "half-open"
    PROBING = "probing"
    CLOSED = "closed"


CIRCUIT = Lifecycle(
    {
        CircuitState.OPEN: {CircuitState.HALF_OPEN},
        CircuitState.HALF_OPEN: {CircuitState.PROBING, CircuitState.OPEN},
        CircuitState.PROBING: {CircuitState.CLOSED, CircuitState.OPEN},
        CircuitState.CLOSED: {CircuitState.OPEN},
    }
)


class IncidentState(StrEnum):
    OPEN = "open"
    RECOVERING = "recovering"
    RESOLVED = "resolved"


INCIDENT = Lifecycle(
    {
        IncidentState.OPEN: {IncidentState.OPEN, IncidentState.RECOVERING, IncidentState.RESOLVED},
        IncidentState.RECOVERING: {IncidentState.OPEN, IncidentState.RESOLVED},
        IncidentState.RESOLVED: {IncidentState.OPEN},
    }
)


class Trigger(StrEnum):
    SCHEDULE = "schedule"
    MANUAL = "manual"
    PROBE = "probe"
    AGENT = "agent"
    SYSTEM = "system"
    EVENT = "event"
    RUNBOOK = "runbook"
    BACKFILL = "backfill"


class SourceKind(StrEnum):
    """The keys of `[on]` that bring events."""

    WEBHOOK = "webhook"
    POLL = "poll"
    FILES = "files"
    AFTER = "after"


class Mode(StrEnum):
    PRODUCTION = "production"
    PREVIEW = "preview"
    DIRECT = "direct"
    """Work of no automation, such as a brief. It has no tools, and answers whoever asked."""
    DRY_RUN = "dry-run"
    """With its tools, on a copy that is thrown away. Calls that could reach beyond it are held."""

    @property
    def has_tools(self) -> bool:
        return self in (Mode.PRODUCTION, Mode.DRY_RUN)

    @property
    def is_practice(self) -> bool:
        return self in (Mode.PREVIEW, Mode.DRY_RUN)


class Skip(StrEnum):
    """Why an occurrence got no run. A check before dispatch may give a reason of its own."""

    MISFIRE = "misfire"
    OVERLAP = "overlap"
    COALESCED = "coalesced"
    SUPERSEDED = "superseded"
    HALTED = "halted"
    PAUSED = "paused"
    DELETED = "deleted"
    RESCHEDULED = "rescheduled"
    RESTORED = "restored"
    ABANDONED = "abandoned"
    BACKFILLED = "backfilled"
    CIRCUIT_OPEN = "circuit-open"
    UNAVAILABLE = "routine-unavailable"
    UNREADABLE = "definition-unreadable"
    CHANGE_WAITING = "change-waiting"


_SKIP_WORDS = {
    Skip.MISFIRE: (
        "No daemon was awake at that time, and the misfire policy let it go.",
        'Keep `watchbill serve` running, or set misfire = "bounded-replay".',
    ),
    Skip.OVERLAP: (
        "An earlier run was still going or waiting.",
        'Wait for it or cancel it (`watchbill history` shows it), or set overlap = "queue-one".',
    ),
    Skip.COALESCED: ("A newer run took its place in the queue.", ""),
    Skip.SUPERSEDED: ("A newer run replaced it before it started.", ""),
    Skip.HALTED: ("Watchbill was halted.", "Run `watchbill unhalt` when it is safe."),
    Skip.PAUSED: ("The automation was paused before it started.", ""),
    Skip.DELETED: ("The automation was deleted before it started.", ""),
    Skip.RESCHEDULED: ("The schedule was changed before it started.", ""),
    Skip.RESTORED: (
        "A backup from before that time was restored, so it may have run already.",
        "Use `watchbill run {id}` if you know that it did not.",
    ),
    Skip.ABANDONED: ("The process that asked for it ended before it started.", "Run it again."),
    Skip.BACKFILLED: ("A backfill ran it first.", ""),
    Skip.CIRCUIT_OPEN: (
        "The automation was stopped by a failure that needs the owner.",
        "Fix the cause that `watchbill why {id}` names, then run `watchbill probe {id}`.",
    ),
    Skip.UNAVAILABLE: (
        "The process that had to run it lacks that version of the routine.",
        "Register the routine there, or apply the automation again to pin the present version.",
    ),
    Skip.CHANGE_WAITING: (
        "Its last change was still waiting for a decision.",
        "Approve or reject that: `watchbill pending` shows it.",
    ),
    Skip.UNREADABLE: ("Its stored definition is damaged.", "Apply its file again."),
}


def explain_skip(reason: str, automation_id: str) -> tuple[str, str]:
    """The cause in words, and the remedy where there is one."""
    if reason not in _SKIP_WORDS:
        return f"It was held back: {words(reason)}.", ""
    cause, remedy = _SKIP_WORDS[Skip(reason)]
    return cause, remedy.format(id=automation_id)
