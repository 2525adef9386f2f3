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
    """How soon another daemon takes over from a dead one."""
    task_lease: Lease = timedelta(seconds=30)
    """How soon a dead process's run is marked `unknown`."""
    misfire_grace: Duration = timedelta(seconds=60)
    """A slot that is found later than this is late."""
    shutdown_grace: Duration = timedelta(seconds=10)
    """For running work after Ctrl-C or SIGTERM. A second signal skips it."""
    cancel_grace: Duration = timedelta(seconds=5)
    """For work to obey a stop signal, after which it is `unknown`."""
    max_concurrency: int = Field(4, ge=1, le=1000)
    """Scheduled runs at once, workers' included. `watchbill run` is not counted."""
    max_catch_up: int = Field(100, ge=1, le=1000)
    """Late slots taken up in one tick."""
    max_waiting_events: int = Field(1000, ge=1, le=10_000)
    """Events that may wait for one automation."""

    @property
    def lock_timeout(self) -> timedelta:
        """Shorter than any lease, so that waiting for the lock never costs one."""
        return min(self.duty_lease, self.task_lease) / 3

    @property
    def renew_every(self) -> timedelta:
        return min(self.duty_lease, self.task_lease) / 3
