"""How automations run: the terms that an automation's file and `config.toml` have in common."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag

from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, Name, VariableName
from watchbill.config.delivery import INBOX
from watchbill.config.policy import Budget, BudgetScope
from watchbill.schedule import Misfire


class Land(Choice):
    MERGE = "merge"
    PUSH = "push"
    PULL_REQUEST = "pull-request"


class Overlap(Choice):
    SKIP = "skip"
    QUEUE_ONE = "queue-one"
    CANCEL_PREVIOUS = "cancel-previous"


class RetrySafety(Choice):
    NEVER = "never"
    IDEMPOTENT = "idempotent"


class Limits(Form):
    """The `[limits]` table. What is left out depends on the work, and is filled in by `apply`."""

    timeout: Duration | None = None
    """For one attempt, with its commands. Default: 30m with tools or a command, else 10m."""
    max_tool_calls: int | None = Field(None, ge=0, le=10_000)
    """Refused calls count too. Default: 100."""
    max_output_tokens: int | None = Field(None, ge=1, le=1_000_000)
    """For each reply, reasoning included. Default: the model's maximum, or 8,192 if unknown."""
    max_total_tokens: int | None = Field(None, ge=1, le=10**10)
    """For the whole run. Default: 2,000,000 for a free or unpriced model."""
    max_cost: float | None = Field(None, gt=0, le=10**6)
    """For the whole run, in US dollars. Default: 2, where the price is known."""
    default_caps: bool = True
    """`false` gives it neither of those two defaults."""


def _budget_kind(value: Any) -> str:
    return "<name>" if isinstance(value, str) else "<own>"


BudgetChoice = Annotated[
    Annotated[Name, Tag("<name>")] | Annotated[Budget, Tag("<own>")], Discriminator(_budget_kind)
]
"""The name of a budget in `config.toml`, or a budget of the automation's own."""


def _check_exact(name: str) -> str:
    if "*" in name:
        raise ValueError("Name each tool. A pattern works only in an automation's file.")
    return name


ToolName = Annotated[str, AfterValidator(_check_exact)]


class Proposals(Form):
    """The `[proposals]` table: everything about a proposed automation that no model may choose."""

    model: str | None = None
    tools: tuple[ToolName, ...] = ()
    """The tools that an agent may ask for."""
    fetch_hosts: tuple[str, ...] = ()
    pass_env: tuple[VariableName, ...] = ()
    limits: Limits = Field(default_factory=Limits)
    misfire: Misfire = Misfire.LATEST
    replay_limit: int | None = Field(None, ge=1, le=1000)
    overlap: Overlap | None = None
    budget: Name = "proposals"
    """The budget that they are charged to."""
    deliver_to: Name = INBOX
    expire_after: Duration = timedelta(hours=24)
    """How long a proposal waits for you."""


class Heartbeat(Form):
    """The `[heartbeat]` table."""

    checklist: Path
    """A Markdown file of up to 64 KiB, relative to the home. Its folder is the workspace."""
    every: Duration = timedelta(minutes=30)
    """How often to go through it."""
    active_hours: str | None = None
    timezone: str | None = None
    preset: Name = "default"
    model: str | None = None
    tools: tuple[ToolName, ...] = ()
    fetch_hosts: tuple[str, ...] = ()
    context: str | None = None
    context_ok_exit: tuple[int, ...] = (0,)
    pass_env: tuple[VariableName, ...] = ()
    limits: Limits = Field(default_factory=Limits)
    budget: BudgetChoice = Field(default_factory=lambda: Budget(runs=48, per="1d"))
    """Default: 48 runs a day."""
    deliver_to: Name = INBOX


SHARED_BUDGET = "shared"
PREVIEW_BUDGET = "previews"
TRIAL_BUDGET = "trials"
PACKAGE_BUDGET = "packages"


def built_in_budgets() -> dict[str, Budget]:
    """The budgets that exist without configuration. A table of the same name replaces each."""
    return {
        SHARED_BUDGET: Budget(runs=24, per="1d"),
        "proposals": Budget(runs=8, per="1d", scope=BudgetScope.WORKSPACE),
        PREVIEW_BUDGET: Budget(runs=20, per="1d", scope=BudgetScope.WORKSPACE),
        TRIAL_BUDGET: Budget(runs=20, per="1d", scope=BudgetScope.WORKSPACE),
        PACKAGE_BUDGET: Budget(runs=20, per="1d", scope=BudgetScope.WORKSPACE),
    }
