"""What the charts need worked out."""

from collections import Counter
from datetime import datetime, timedelta

from watchbill.automations.runs.history import Run
from watchbill.automations.views.timeline import CELL, Lane, Timeline
from watchbill.base.phrases import words

_LABEL_EVERY_HOURS = 6
_ROOM_FOR_A_LABEL = timedelta(hours=3.5)


def hour_marks(timeline: Timeline) -> list[datetime]:
    """Round local hours, but for those whose label would touch `now` or an edge."""
    first, last = timeline.start + _ROOM_FOR_A_LABEL / 2, timeline.end - _ROOM_FOR_A_LABEL / 2
    step = CELL / 2  # Every zone's offset is a whole number of quarters of an hour.
    moments = (timeline.start + n * step for n in range((timeline.end - timeline.start) // step))
    return [
        moment
        for moment in map(datetime.astimezone, moments)
        if (moment.hour % _LABEL_EVERY_HOURS, moment.minute) == (0, 0)
        and first <= moment <= last
        and abs(moment - timeline.now) >= _ROOM_FOR_A_LABEL
    ]


def lane_words(lane: Lane) -> str:
    """A lane for someone who cannot see it."""
    counts: Counter[str] = Counter()
    for cell in lane.cells:
        counts[cell.status] += cell.count
    return ", ".join(f"{number} {words(status)}" for status, number in counts.items()) or "No runs"


def length_of(run: Run) -> timedelta:
    return run.ended_at - run.started_at if run.started_at and run.ended_at else timedelta()
