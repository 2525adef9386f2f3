"""The `[schedule]` table of an automation, or the line of text that stands for one.

A schedule is digested, so each value is kept in one spelling. Whether it is valid never depends
on today's date: what was stored can always be read again.
"""

from datetime import datetime, timedelta
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, key_error
from watchbill.base.userfiles import Source
from watchbill.schedule.cron import load_cron, parse_cron
from watchbill.schedule.phrases import understand
from watchbill.schedule.times import ALL_DAY, ActiveHours, parse_time
from watchbill.schedule.zones import load_zone, machine_zone, parse_zone

SHORTEST_INTERVAL = timedelta(seconds=1)


class Dst(Choice):
    """What a fixed-time cron job does when the clocks skip or repeat its time."""

    LITERAL = "literal"
    ONCE = "once"


def _spell_hours(value: object) -> str:
    return str(ActiveHours.parse(value))


class Schedule(Form):
    """When an automation is due: by `cron`, once `at` a time, or `every` so often."""

    cron: Annotated[str, BeforeValidator(parse_cron)] | None = None
    """Five fields, or an alias such as `@daily`."""
    # The zone is declared before the times, which are read in it.
    timezone: Annotated[str, BeforeValidator(parse_zone)] | None = None
    """An IANA name. Left out, `apply` stores the machine's."""
    dst: Dst = Field(default=None, validate_default=True)
    """For `cron`, when the clocks change: `once` (the default) or `literal`."""
    at: datetime | None = None
    """One slot, at this time."""
    every: Duration | None = None
    """A fixed interval of `1s` or more. `1d` is always 24 hours; `cron` keeps the local time."""
    anchor: datetime | None = None
    """The first slot of `every`. Left out, a new job runs as soon as it is applied."""
    starts: datetime | None = None
    """No slot falls before this time."""
    ends: datetime | None = None
    """No slot falls after this time."""
    active_hours: Annotated[str, BeforeValidator(_spell_hours)] | None = None
    """The part of each day that has slots. `22:00-06:00` includes 22:00, and not 06:00."""
    jitter: Duration | None = None
    """Delays every run by one fixed amount below this, even past `active_hours` or `ends`."""

    def resolved(self) -> Self:
        """This schedule with a zone, the machine's if it had none, and with every time in UTC."""
        if self.timezone is not None:
            return self
        with_zone = self.model_dump(mode="json") | {"timezone": machine_zone()}
        return Source("[schedule]").validate(type(self), with_zone)

    @property
    def zone(self) -> ZoneInfo:
        if self.timezone is None:
            raise ValueError("This schedule has no zone yet. Call resolved() first.")
        return load_zone(self.timezone)

    @property
    def hours(self) -> ActiveHours:
        return ActiveHours.parse(self.active_hours) if self.active_hours else ALL_DAY

    @field_validator("dst", mode="before")
    @classmethod
    def _once_unless_told(cls, value: object, info: ValidationInfo) -> object:
        if value is not None:
            return value
        return Dst.ONCE if info.data.get("cron") else Dst.LITERAL

    def is_active_at(self, moment: datetime) -> bool:
        return self.active_hours is None or self.hours.includes(moment.astimezone(self.zone))

    @field_validator("at", "anchor", "starts", "ends", mode="before")
    @classmethod
    def _read_time(cls, value: object, info: ValidationInfo) -> datetime | None:
        if value is None:
            return None
        timezone = info.data.get("timezone")
        zone = load_zone(timezone) if timezone else None
        return parse_time(value, zone, end_of_day=info.field_name == "ends")

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = [key for key in ("cron", "at", "every") if getattr(self, key) is not None]
        if not kinds:
            raise ValueError(
                'Say when it runs, with one of cron = "0 8 * * *", every = "1h" '
                'or at = "2027-03-01 08:00".'
            )
        if len(kinds) > 1:
            raise key_error(kinds[1], f"This cannot be combined with {kinds[0]}. Remove one.")
        if self.anchor and not self.every:
            raise key_error("anchor", "This belongs with every. Remove it, or use starts.")
        if self.dst is not Dst.LITERAL and not self.cron:
            raise key_error("dst", "This belongs with cron. Remove it.")
        if self.every and self.every < SHORTEST_INTERVAL:
            raise key_error("every", 'The shortest interval is one second. Use "1s" or more.')
        return self

    @model_validator(mode="after")
    def _check_it_can_fire(self) -> Self:
        for key in ("starts", "at", "anchor"):
            if _is_before(self.ends, getattr(self, key)):
                raise key_error("ends", f"This is before {key}, so nothing would run. Move it.")
        if _is_before(self.at, self.starts):
            raise key_error("starts", "This is after at, so nothing would run. Remove it.")
        if self.active_hours and self._is_never_active():
            problem = "The schedule's times are all outside these hours, so nothing would run."
            raise key_error("active_hours", f"{problem} Widen the hours, or change the times.")
        return self

    def _is_never_active(self) -> bool:
        if self.cron:
            return not load_cron(self.cron, self.hours).times_of_day
        if self.at and self.timezone:
            return not self.hours.includes(self.at.astimezone(self.zone))
        return False


def _as_table(value: object) -> object:
    if isinstance(value, str):
        return understand(value).keys
    if not isinstance(value, dict | Schedule):
        raise ValueError('Write text in quotes, such as "weekdays at 8:30", or a table.')
    if isinstance(value, dict) and "TZ=" in str(value.get("cron")).upper():
        if "timezone" in value:
            raise key_error("timezone", "The zone is also given in cron. Remove one.")
        return value | understand(value["cron"]).keys
    return value


WrittenSchedule = Annotated[Schedule, BeforeValidator(_as_table)]


def _is_before(one: datetime | None, other: datetime | None) -> bool:
    """A naive time and an aware one have no order until the schedule is resolved."""
    return one is not None and other is not None and one.tzinfo == other.tzinfo and one < other
