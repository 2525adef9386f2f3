"""A drive as the ledger has it: what the owner ordered, and how far it has come."""

from datetime import datetime, timedelta

from pydantic import Field

from watchbill.base.durations import Duration
from watchbill.base.records import Form, Name, Record, VariableName


class Orders(Form):
    """What the owner's command fixes. No model chooses any of it."""

    preset: Name = "default"
    tools: tuple[str, ...] = ()
    """None named means the runner's usual ones for work on files, with a shell."""
    fetch_hosts: tuple[str, ...] = ()
    pass_env: tuple[VariableName, ...] = ()
    budget: Name | None = None
    """One from `config.toml`, in place of the three totals."""
    max_turns: int = Field(20, ge=1, le=10_000)
    max_tokens: int | None = Field(None, ge=1000, le=10**10)
    max_cost: float | None = Field(None, ge=0.01, le=10**6)
    turn_limit: Duration = timedelta(minutes=30)
    max_tool_calls: int = Field(200, ge=1, le=10_000)
    max_output_tokens: int | None = Field(None, ge=1, le=1_000_000)


class Drive(Record):
    orders: Orders
    automation_id: str
    is_on: bool = True
    turn: str | None = None
    """The run that was last queued, until what came of it has been dealt with."""
    last_turn: str | None = None
    """The run that ended last."""
    turns: int = 0
    """How many have reached the model."""
    mark: str | None = None
    """A digest of the progress before that turn."""
    idle: int = 0
    """How many turns in a row have made no progress."""
    not_before: datetime | None = None
    attended_until: datetime | None = None
    """Until then, the next turn is left to the command that ran the last."""
    allowances: int = 1
    """How many times the owner has granted the totals."""
    asking_for_more: str | None = None
    """The decision whose answer grants them once more."""
    drafted_at: int | None = None
    """The runbook's generation when a turn was last asked to draft a revision."""
    branch: str | None = None
    """Where the worktree's work was left."""
