"""The `[goals]` table: when an event is answered, and whether with a draft."""

from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from watchbill.base.durations import Duration
from watchbill.base.records import Form
from watchbill.config.automations import BudgetChoice
from watchbill.config.policy import Budget
from watchbill.schedule.times import ALL_DAY, ActiveHours
from watchbill.schedule.zones import parse_zone


class Preparation(Form):
    """Having this table is what lets an event cause a model call."""

    model: str | None = None
    budget: BudgetChoice = Field(default_factory=lambda: Budget(runs=5, per="1d"))
    timeout: Duration | None = None
    max_output_tokens: int | None = Field(None, ge=1, le=1_000_000)
    max_total_tokens: int | None = Field(None, ge=1, le=10**10)
    max_cost: float | None = Field(None, gt=0, le=10**6)


class Goals(Form):
    merge_window: Duration = timedelta(seconds=30)
    """Events this soon after the first get one answer."""
    cooldown: Duration = timedelta(minutes=15)
    """The least time between two answers for one goal."""
    quiet_hours: str | None = None
    """Answers wait until these end, as in `22:00-07:00`."""
    timezone: Annotated[str, BeforeValidator(parse_zone)] | None = None
    """Of the quiet hours, in place of the machine's."""
    preparation: Preparation | None = None
    """With this table, an event brings a draft. It takes `model`, `budget` (5 runs a day),
    `timeout`, `max_output_tokens`, `max_total_tokens` and `max_cost`."""

    @field_validator("quiet_hours")
    @classmethod
    def _leave_some_hours(cls, typed: str | None) -> str | None:
        if typed is not None and ActiveHours.parse(typed) == ALL_DAY:
            raise ValueError("This is the whole day, so no event would be answered. Shorten it.")
        return typed
