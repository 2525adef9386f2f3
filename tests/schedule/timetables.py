"""Short ways to write times and timetables in tests."""

from datetime import UTC, datetime

from watchbill.schedule import Schedule, Timetable


def utc(text):
    """A time with an offset, or else one in UTC."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def timetable(*, applied="2000-01-01", automation_id="job", **table):
    schedule = Schedule.model_validate({"timezone": "UTC"} | table)
    return Timetable(schedule, automation_id, utc(applied))
