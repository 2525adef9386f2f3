"""The contract: what a runbook is for, its plan, and what counts as success."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from watchbill.base.durations import Duration
from watchbill.base.errors import suggest
from watchbill.base.records import Form, Name, key_error
from watchbill.changes.checks.patterns import Pattern

MAX_ITEMS = 200
MAX_TEXT = 10_000
LONGEST_CHECK = timedelta(hours=24)


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("Remove the NUL character.")
    return text


Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT),
    AfterValidator(_check_text),
]
Texts = Annotated[tuple[Text, ...], Field(max_length=MAX_ITEMS)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_ITEMS)]
Patterns = Annotated[tuple[Pattern, ...], Field(max_length=MAX_ITEMS)]


class Criterion(Form):
    id: Name
    description: Text
    required: bool = True
    verification: Name | None = None

    @property
    def proof(self) -> str:
        """The id that its evidence is filed under. With no verification, that is its own."""
        return self.verification or self.id


class Milestone(Form):
    id: Name
    title: Text
    expected_outcome: Text
    verifications: Names = ()

    @property
    def promise(self) -> tuple[str, str, frozenset[str]]:
        """All of it but the title, which can be reworded without undoing the work."""
        return self.id, self.expected_outcome, frozenset(self.verifications)


class Verification(Form):
    id: Name
    description: Text
    command: Text | None = None
    """None leaves it to the agent's statement."""
    protect: Patterns = ()
    inputs: Patterns = ()
    """Files that the check depends on though git ignores them."""
    timeout: Duration | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.command and (self.protect or self.inputs or self.timeout):
            raise key_error("command", "protect, inputs and timeout need a command. Add one.")
        if self.timeout and self.timeout > LONGEST_CHECK:
            raise key_error("timeout", "Use 24h or less.")
        return self


class Contract(Form):
    run_id: Name
    title: Text
    desired_effect: Text
    plan_summary: Text
    success_criteria: tuple[Criterion, ...] = Field((), max_length=MAX_ITEMS)
    milestones: tuple[Milestone, ...] = Field((), max_length=MAX_ITEMS)
    verifications: tuple[Verification, ...] = Field((), max_length=MAX_ITEMS)
    required_verification_ids: Names = ()
    constraints: Texts = ()
    non_goals: Texts = ()
    verification_strategy: Texts = ()
    resource_boundaries: Texts = ()
    decisions: Texts = ()
    notification_enabled: bool = True

    @property
    def proofs(self) -> dict[str, Verification]:
        """The verifications by id, and a statement for each criterion that names none."""
        found = {each.id: each for each in self.verifications}
        for each in self.success_criteria:
            if each.verification is None:
                found[each.id] = Verification(id=each.id, description=each.description)
        return found

    @property
    def required_proofs(self) -> list[Verification]:
        """All that must have passed before the runbook can finish."""
        wanted = {each.proof for each in self.success_criteria if each.required}
        wanted.update(self.required_verification_ids)
        return [each for each in self.proofs.values() if each.id in wanted]

    def milestone(self, milestone_id: str) -> Milestone:
        return next(each for each in self.milestones if each.id == milestone_id)

    @model_validator(mode="after")
    def _ids_are_unique(self) -> Self:
        declared = Counter(each.id.casefold() for each in self.milestones)
        proven = Counter(each.id.casefold() for each in self.success_criteria + self.verifications)
        for each in self.milestones + self.success_criteria + self.verifications:
            if max(declared[each.id.casefold()], proven[each.id.casefold()]) > 1:
                raise ValueError(f"The id {each.id!r} is used twice. Rename one.")
        return self

    @model_validator(mode="after")
    def _ids_refer_to_something(self) -> Self:
        known = [each.id for each in self.verifications]
        references = [("required_verification_ids", id_) for id_ in self.required_verification_ids]
        for criterion in self.success_criteria:
            if criterion.verification:
                references.append((f"success_criteria.{criterion.id}", criterion.verification))
        for milestone in self.milestones:
            references += [(f"milestones.{milestone.id}", id_) for id_ in milestone.verifications]
        for key, id_ in references:
            if id_ not in known:
                raise key_error(key, f"There is no verification {id_!r}. {suggest(id_, known)}")
        return self

    @model_validator(mode="after")
    def _can_be_proven(self) -> Self:
        if not self.milestones:
            raise key_error("milestones", "Give at least one milestone.")
        if not self.required_proofs:
            problem = "Nothing is required, so any result would count as success."
            raise key_error("success_criteria", f"{problem} Require a criterion or a verification.")
        return self
