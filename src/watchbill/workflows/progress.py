"""What a run tells whoever is watching it."""

from collections.abc import Callable
from enum import StrEnum

from watchbill.records import Record


class Stage(StrEnum):
    LOADING = "loading"
    PREPARING = "preparing"
    ASKING = "asking"
    ANSWERED = "answered"
    CLEANING = "cleaning"
    WRITING = "writing"
    """The terminal decision has been made."""
    DONE = "done"


class Event(Record):
    stage: Stage
    label: str = ""
    """Which call, while asking and when answered."""
    problem: str = ""


Listener = Callable[[Event], None]
