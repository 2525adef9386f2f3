"""What an agent may tell a runbook. None of it is believed where Watchbill can check."""

from typing import Any, Self

from pydantic import Field, JsonValue, model_validator

from watchbill.base.records import Choice, Form, Name, key_error
from watchbill.runbooks.model.contract import MAX_ITEMS, Names, Text, Texts

NO_OPTION = "none"


class Claim(Form):
    """A verification to run. Only one without a command takes `passed` and `evidence`."""

    id: Name
    passed: bool | None = None
    evidence: Text | None = Field(None, description="What you saw, and where the owner can look.")

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, data: Any) -> Any:
        return {"id": data} if isinstance(data, str) else data


class CriterionNote(Form):
    id: Name
    met: bool
    evidence: Text


class ExperimentStatus(Choice):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    RUNNING = "running"


class Experiment(Form):
    title: Text
    status: ExperimentStatus = Field(description="Whether it ran to its end, whatever it showed.")
    conclusion: Text | None = Field(None, description="What it showed.")


class Checkpoint(Form):
    milestone: Name | None = Field(
        None, description="The active milestone. Leave it out only to verify and close nothing."
    )
    outcome: Text
    next: Name | None = Field(None, description="The next milestone, while any is pending.")
    verifications: tuple[Claim, ...] = Field(
        (),
        max_length=MAX_ITEMS,
        description="Run beside the milestone's own. With neither, the required ones are run.",
    )
    criteria: tuple[CriterionNote, ...] = Field((), max_length=MAX_ITEMS)
    experiments: tuple[Experiment, ...] = Field((), max_length=MAX_ITEMS)
    changes: Texts = ()
    artifacts: Texts = ()
    deviations: Texts = ()
    risks: Texts = ()


class OptionRequest(Form):
    id: Name
    summary: Text
    plan: dict[str, JsonValue] = Field(
        {},
        description="The contract's keys that this option replaces, such as plan_summary and the"
        " whole list of milestones. Leave it out to keep the plan.",
    )
    reopen: Names = Field((), description="One verified milestone to do again, if all have ended.")


class Pause(Form):
    reason: Text
    blocked: bool = Field(False, description="True when something outside stops the work.")
    question: Text | None = None
    options: tuple[OptionRequest, ...] = Field((), max_length=10)
    recommendation: Name | None = Field(None, description="The id of the option that you advise.")

    @model_validator(mode="after")
    def _options_are_distinct(self) -> Self:
        ids = [option.id.casefold() for option in self.options]
        if NO_OPTION in ids or len(set(ids)) < len(ids):
            raise key_error("options", f"Give each option an id of its own, and not {NO_OPTION!r}.")
        if self.recommendation and self.recommendation.casefold() not in ids:
            raise key_error("recommendation", "Give the id of one of the options.")
        return self


class Finish(Form):
    summary: Text
    remaining_risks: Texts = ()


class Idea(Form):
    idea: Text


class Ending(Form):
    reason: Text | None = None
    failed: bool = False
