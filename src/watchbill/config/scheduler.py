"""The `[scheduler]` table."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from watchbill.base.durations import Duration
from watchbill.base.records import Form


def _at_least_a_second(lease: timedelta) -> timedelta:
    if lease < timedelta(seconds=1):
        raise ValueError("A lease must be at least 1s, or it would lapse between two renewals.")
    return lease


Lease = Annotated[Duration, AfterValidator(_at_least_a_second)]


class Scheduler(Form):
    duty_lease: Lease = timedelta(seconds=15)
    task_lease: Lease = timedelta(seconds=30)
    misfire_grace: Duration = timedelta(seconds=60)
    shutdown_grace: Duration = timedelta(seconds=10)
    cancel_grace: Duration = timedelta(seconds=5)
    max_concurrency: int = Field(4, ge=1, le=1000)
    max_catch_up: int = Field(100, ge=1, le=1000)
    max_waiting_events: int = Field(1000, ge=1, le=10_000)
    """For each automation."""

    @property
    def lock_timeout(self) -> timedelta:
        """Shorter than any lease, so that waiting for the lock never costs one."""
        return min(self.duty_lease, self.task_lease) / 3

    @property
    def renew_every(self) -> timedelta:
        return min(self.duty_lease, self.task_lease) / 3
