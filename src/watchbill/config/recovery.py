"""The `[recovery.NAME]` tables. There are none by default."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, Name, key_error
from watchbill.config.automations import BudgetChoice
from watchbill.config.delivery import INBOX
from watchbill.schedule import Schedule

LONGEST_NAME = 55


class JobState(Choice):
    PAUSED = "paused"
    PREVIEW = "preview"
    ACTIVE = "active"


class RecoveryJob(Form):
    state: JobState
    """`paused`, `preview` or `active`."""
    nonce: Name
    """A name that no other job has. It ties the job to its preview."""
    workspace: Path
    """The folder that it looks after, relative to the home."""
    preset: Name = "default"
    deliver_to: Name = INBOX
    schedule: Schedule
    budget: BudgetChoice | None = None
    max_step_duration: Duration = timedelta(seconds=10)
    """A step that takes longer is undone."""
    retire_guidance: bool = False
    """Retire advice that does not help."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.budget is None and self.state is not JobState.PAUSED:
            problem = 'Only a paused job may lack one. Add: budget = {runs = 200, per = "1d"}'
            raise key_error("budget", problem)
        if self.max_step_duration > timedelta(minutes=10):
            raise key_error("max_step_duration", 'This is over the limit. Use "10m" or less.')
        return self


def _check_jobs(jobs: dict[str, RecoveryJob]) -> dict[str, RecoveryJob]:
    first_with: dict[str, str] = {}
    for name, job in jobs.items():
        if len(name) > LONGEST_NAME:
            raise key_error(name, f"Use a name of at most {LONGEST_NAME} characters.")
        if first_with.setdefault(job.nonce, name) != name:
            raise key_error(f"{name}.nonce", f"{first_with[job.nonce]} has this too. Change one.")
    return jobs


RecoveryJobs = Annotated[
    dict[Name, RecoveryJob], Field(max_length=100), AfterValidator(_check_jobs)
]
