"""A finding: one thing that the health report or `doctor` has to say."""

from watchbill.base.records import Record

MAX_OF_A_KIND = 20
"""How many findings with one code are listed. The counters cover them all."""


class Finding(Record):
    code: str
    message: str
    remedy: str
    subject: str | None = None
    """The automation, channel or variable that it is about."""
    needs_owner: bool = True
    """False for a remark, which leaves Watchbill ready."""
