"""The `[[rules]]` and `[budgets]` tables."""

from datetime import timedelta
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from watchbill.base.durations import AmbiguousUnit, format_duration, parse_duration
from watchbill.base.records import Choice, Form
from watchbill.schedule.zones import parse_zone

MONTH = "month"


class Effect(Choice):
    ALLOW = "allow"
    DENY = "deny"


class SubjectKind(Choice):
    ANY = "*"
    AUTOMATION = "automation"
    AGENT = "agent"
    SYSTEM = "system"


class Action(Choice):
    ANY = "*"
    RUN = "run"
    CALL = "call"
    SEND = "send"
    READ = "read"
    PROPOSE = "propose"
    PREVIEW = "preview"
    PROBE = "probe"
    REPAIR = "repair"
    PREPARE = "prepare"


class ResourceKind(Choice):
    ANY = "*"
    AUTOMATION = "automation"
    TOOL = "tool"
    CHANNEL = "channel"
    STEP = "step"
    GOAL = "goal"


class Initiator(Choice):
    ANY = "*"
    FOREGROUND = "foreground"
    BACKGROUND = "background"


def _check_workspace(pattern: str) -> str:
    if not pattern.startswith(("/", "*")):
        raise ValueError("Give an absolute path. It may hold `*`.")
    return pattern.rstrip("/") or "/"


Pattern = Annotated[str, AfterValidator(str.strip)]


class SubjectPattern(Form):
    kind: SubjectKind = SubjectKind.ANY
    id: Pattern = "*"
    workspace: Annotated[Pattern, AfterValidator(_check_workspace)] = "*"


class ResourcePattern(Form):
    kind: ResourceKind = ResourceKind.ANY
    id: Pattern = "*"


class Rule(Form):
    effect: Effect
    """`allow` or `deny`."""
    subject: SubjectPattern = Field(default_factory=SubjectPattern)
    """A table of `kind` (`automation`, `agent` or `system`), `id` and `workspace`. An agent's id is
    its preset."""
    actions: tuple[Action, ...] = Field((Action.ANY,), min_length=1)
    """Any of `run`, `preview`, `call`, `send`, `read`, `propose`, `probe`, `repair` and
    `prepare`."""
    resource: ResourcePattern = Field(default_factory=ResourcePattern)
    """A table of `kind` (`automation`, `tool`, `channel`, `step` or `goal`) and `id`."""
    initiators: tuple[Initiator, ...] = Field((Initiator.ANY,), min_length=1)
    """`foreground` when someone is waiting for it, or `background`."""


def _parse_period(value: object) -> str:
    return _period(format_duration(value) if isinstance(value, timedelta) else str(value))


@lru_cache(maxsize=32)  # Nearly every stored definition has one.
def _period(typed: str) -> str:
    text = typed.strip().lower()
    if text.replace(" ", "") in (MONTH, "1month", "1mo", "monthly"):
        return MONTH
    try:
        return format_duration(parse_duration(typed if text[:1].isdigit() else f"1{typed}"))
    except AmbiguousUnit:
        raise ValueError('"M" could mean minutes or months. Write "month", or "1min".') from None
    except ValueError:
        raise ValueError('Write a period such as "1h", "1d", "1w" or "month".') from None


class BudgetScope(Choice):
    GLOBAL = "global"
    WORKSPACE = "workspace"
    SUBJECT = "subject"


class Budget(Form):
    runs: int = Field(ge=0, le=10**12)
    """Runs in each period."""
    tokens: int | None = Field(None, ge=0, le=10**15)
    """Tokens in each period."""
    cost: float | None = Field(None, ge=0, le=10**9)
    """US dollars in each period."""
    per: Annotated[str, BeforeValidator(_parse_period)]
    """A duration, or `month`. Days, weeks (from Monday) and months follow the calendar."""
    timezone: Annotated[str, AfterValidator(parse_zone)] | None = None
    """Of that calendar, in place of the schedule's."""
    scope: BudgetScope = BudgetScope.GLOBAL
    """Who shares one counter: `global`, `workspace` or `subject`."""

    def __str__(self) -> str:
        caps = [f"{self.runs:,} run{'' if self.runs == 1 else 's'}"]
        if self.tokens is not None:
            caps.append(f"{self.tokens:,} tokens")
        if self.cost is not None:
            caps.append(f"${self.cost:g}")
        return f"{', '.join(caps)} per {self.per}"
