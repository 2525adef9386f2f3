"""One part of the answer to `why`."""

from datetime import datetime

from watchbill.base.records import Record


class Reason(Record):
    code: str
    message: str
    remedy: str = ""
    at: datetime | None = None
