"""The `[runbooks]` table: everything about a runbook that no model may choose."""

from datetime import timedelta

from watchbill.base.durations import Duration
from watchbill.base.records import Form, Name, VariableName
from watchbill.config.delivery import INBOX


class Runbooks(Form):
    deliver_to: Name = INBOX
    """The channel for notices of milestones, pauses and completion."""
    notification_tools: tuple[str, ...] = ()
    """A host's tools that carry notices when no outside channel does. They work while paused."""
    reading_tools: tuple[str, ...] = ()
    """More tools that change nothing, and so may be used while paused."""
    pass_env: tuple[VariableName, ...] = ()
    """Variables that checks get, beside the minimal environment."""
    check_timeout: Duration = timedelta(minutes=10)
    """The deadline of a check that has none of its own."""
    settle_timeout: Duration = timedelta(seconds=30)
    """How long finishing waits for jobs and subagents."""
    approve_within: Duration = timedelta(hours=24)
    """How long a request for approval waits for you."""

    @property
    def spared(self) -> list[str]:
        """The owner's own additions to the tools that work during a pause."""
        return [*self.notification_tools, *self.reading_tools]
