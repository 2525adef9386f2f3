"""The `[backups]` table."""

from datetime import timedelta

from pydantic import Field

from watchbill.base.durations import Duration
from watchbill.base.records import Form


class Backups(Form):
    every: Duration = timedelta(days=1)
    keep: int = Field(3, ge=0, le=1000)
