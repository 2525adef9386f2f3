"""The `[backups]` table, and `prune_after`."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from watchbill.base.durations import Duration
from watchbill.base.records import Form


def _at_least_a_day(age: timedelta) -> timedelta:
    """Somebody who means six months may write 6m, and nothing brings pruned text back."""
    if age < timedelta(days=1):
        raise ValueError('Use a day or more, such as "90d".')
    return age


Retention = Annotated[Duration, AfterValidator(_at_least_a_day)]


class Backups(Form):
    every: Duration = timedelta(days=1)
    """How often the daemon checks the ledger and makes a backup."""
    keep: int = Field(3, ge=0, le=1000)
    """How many it keeps. With 0 it only checks."""
