"""The contract: what a runbook is for, its plan, and what counts as success."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from watchbill.base.durations import Duration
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
    """Its name."""
    description: Text
    """What it shows."""
    command: Text | None = None
    """Run by `/bin/sh` in the workspace. Without one, the verification is the agent's statement."""
    protect: Patterns = ()
    """Patterns for more files that the check depends on. Each must match a file."""
    inputs: Patterns = ()
    """Files that git ignores and the check reads. A change to one makes it run again."""
    timeout: Duration | None = None
    """Up to 24 hours, in place of `check_timeout`."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.command and (self.protect or self.inputs or self.timeout):
            raise key_error("command", "protect, inputs and timeout need a command. Add one.")
        if self.timeout and self.timeout > LONGEST_CHECK:
            raise key_error("timeout", "Use 24h or less.")
        return self


class Contract(Form):
    run_id: Name
    """The name of the draft's folder."""
    title: Text
    """A short name for the task."""
    desired_effect: Text
    """What is true once it is done."""
    plan_summary: Text
    """How to get there."""
    success_criteria: tuple[Criterion, ...] = Field((), max_length=MAX_ITEMS)
    """Each has `id`, `description`, `required` (true if left out) and a `verification`. One with
    none rests on the agent's statement."""
    milestones: tuple[Milestone, ...] = Field((), max_length=MAX_ITEMS)
    """Each has `id`, `title`, `expected_outcome`, and optionally the `verifications` that close
    it."""
    verifications: tuple[Verification, ...] = Field((), max_length=MAX_ITEMS)
    required_verification_ids: Names = ()
    """What must pass to finish, beside the verifications of required criteria."""
    constraints: Texts = ()
    """Rules for the agent. No program enforces these or the next four lists."""
    non_goals: Texts = ()
    """What to leave alone."""
    verification_strategy: Texts = ()
    """How to test the work."""
    resource_boundaries: Texts = ()
    """What it may use."""
    decisions: Texts = ()
    """What is already settled."""
    notification_enabled: bool = True
    """Whether you get notices."""

    @property
    def all_verifications(self) -> list[Verification]:
        """Those that are defined, and a statement for each that is only named."""
        defined = {each.id for each in self.verifications}
        named = dict.fromkeys(self.required_verification_ids, "It has no definition.")
        for milestone in self.milestones:
            named |= dict.fromkeys(milestone.verifications, milestone.expected_outcome)
        for each in self.success_criteria:
            if each.verification:
                named[each.verification] = each.description
        stated = [Verification(id=k, description=v) for k, v in named.items() if k not in defined]
        return [*self.verifications, *stated]

    @property
    def proofs(self) -> dict[str, Verification]:
        """The verifications by id, and a statement for each criterion that names none."""
        found = {each.id: each for each in self.all_verifications}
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
    def _ids_are_spelt_one_way(self) -> Self:
        """Or a slip of the shift key would put a statement in the place of a command."""
        spelt: dict[str, str] = {}
        for id_ in self.proofs:
            if spelt.setdefault(id_.casefold(), id_) != id_:
                problem = f"There is no verification {id_!r}. Write {spelt[id_.casefold()]!r}."
                raise key_error("verifications", problem)
        return self

    @model_validator(mode="after")
    def _can_be_proven(self) -> Self:
        if not self.milestones:
            raise key_error("milestones", "Give at least one milestone.")
        if not self.required_proofs:
            problem = "Nothing is required, so any result would count as success."
            raise key_error("success_criteria", f"{problem} Require a criterion or a verification.")
        return self
