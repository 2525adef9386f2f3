"""An automation as its owner writes it. `resolve` turns it into a definition."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from watchbill.automations.definitions.on import On
from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, Name, VariableName, key_error
from watchbill.changes.checks.patterns import Pattern
from watchbill.config.automations import BudgetChoice, Land, Limits, Overlap, RetrySafety
from watchbill.config.delivery import INBOX
from watchbill.config.sandbox import Allowed, SandboxChoice
from watchbill.schedule import Misfire, Schedule, WrittenSchedule


class Isolation(Choice):
    WORKTREE = "worktree"


def _check_text(text: str) -> str:
    if not text.strip():
        raise ValueError("This is empty. Write something, or remove the key.")
    if "\0" in text:
        raise ValueError("This holds a NUL character. Remove it.")
    return text.strip()


Text = Annotated[str, Field(max_length=200_000), AfterValidator(_check_text)]
Line = Annotated[str, Field(max_length=1000), AfterValidator(_check_text)]
ExitCodes = Annotated[tuple[Annotated[int, Field(ge=0, le=255)], ...], Field(min_length=1)]

_KEYS_BY_WORK = {
    "prompt": {
        "model",
        "tools",
        "hold",
        "read_only",
        "mcp_config",
        "fetch_hosts",
        "pass_env",
        "context",
        "context_ok_exit",
        "only_on_change",
        "remember_last",
        "output_schema",
        "isolate",
        "base",
        "setup",
        "verify",
        "protect",
        "land",
        "repo_instructions",
        "sandbox",
    },
    "command": {"ok_exit", "pass_env", "only_on_change"},
    "workflow": {"model", "inputs"},
    "routine": {"routine_version"},
    "message": set[str](),
}
_KEYS_BY_WORK["prompt_file"] = _KEYS_BY_WORK["prompt"]
KINDS_OF_WORK = frozenset(_KEYS_BY_WORK)


_TABLES: dict[str, type[Form]] = {
    "schedule": Schedule,
    "on": On,
    "limits": Limits,
    "sandbox": Allowed,
}


class AutomationForm(Form):
    id: Name
    name: Line | None = None
    prompt: Text | None = None
    prompt_file: Line | None = None
    command: Text | None = None
    workflow: Line | None = None
    routine: Name | None = None
    message: Text | None = None

    workspace: Line = "."
    preset: Name = "default"
    queue: Name | None = None
    model: Line | None = None
    tools: tuple[Line, ...] = Field((), max_length=200)
    hold: tuple[Line, ...] = Field((), max_length=200)
    read_only: tuple[Line, ...] = Field((), max_length=200)
    mcp_config: Line | None = None
    fetch_hosts: tuple[Line, ...] = Field((), max_length=200)
    pass_env: tuple[VariableName, ...] = Field((), max_length=200)
    context: Text | None = None
    context_ok_exit: ExitCodes = (0,)
    ok_exit: ExitCodes = (0,)
    only_on_change: bool = False
    remember_last: bool = False
    output_schema: dict[str, JsonValue] | None = None
    isolate: Isolation | None = None
    base: Line | None = None
    setup: Text | None = None
    verify: Text | None = None
    protect: tuple[Pattern, ...] = Field((), max_length=200)
    land: Land | None = None
    repo_instructions: bool = True
    sandbox: SandboxChoice | None = None
    inputs: dict[str, JsonValue] = {}
    routine_version: int | None = Field(None, ge=1, le=10**9)

    schedule: WrittenSchedule | None = None
    on: On | None = None
    misfire: Misfire = Misfire.LATEST
    replay_limit: int | None = Field(None, ge=1, le=1000)
    overlap: Overlap | None = None
    retry_safety: RetrySafety = RetrySafety.NEVER
    max_retries: int = Field(0, ge=0, le=20)
    retry_backoff: Duration = timedelta(seconds=5)
    limits: Limits = Field(default_factory=Limits)
    budget: BudgetChoice | None = None

    deliver_to: Name = INBOX
    approvals_to: Name | None = None
    suppress_exact: tuple[Line, ...] = Field((), max_length=100)

    @classmethod
    def hint_for(cls, unknown_key: str) -> str:
        if unknown_key == "timezone":
            return 'It belongs under [schedule], or after its words: "daily Europe/Berlin".'
        for table, form in _TABLES.items():
            if unknown_key in form.model_fields:
                return f"It belongs under [{table}]."
        return super().hint_for(unknown_key)

    @model_validator(mode="after")
    def _one_kind_of_work(self) -> Self:
        kinds = [kind for kind in _KEYS_BY_WORK if getattr(self, kind) is not None]
        if not kinds:
            raise ValueError(f"Say what it does, with one of: {', '.join(_KEYS_BY_WORK)}.")
        if len(kinds) > 1:
            raise key_error(kinds[1], f"This cannot be combined with {kinds[0]}. Remove one.")
        for key in sorted(set().union(*_KEYS_BY_WORK.values()) - _KEYS_BY_WORK[kinds[0]]):
            if getattr(self, key) and key in self.model_fields_set:
                raise key_error(key, f"This has no effect on a {kinds[0]}. Remove it.")
        return self

    @model_validator(mode="after")
    def _options_have_what_they_need(self) -> Self:
        if self.only_on_change and not (self.context or self.command):
            raise key_error("only_on_change", "This compares the output of context. Add context.")
        for key in ("base", "setup", "land"):
            if getattr(self, key) and not self.isolate:
                raise key_error(key, 'This is for a worktree. Add isolate = "worktree".')
        if self.protect and not self.verify:
            raise key_error("protect", "This names the files of a check. Add verify.")
        if self.workflow and self.limits.max_output_tokens:
            problem = "A workflow's spec fixes this for each call. Use max_total_tokens."
            raise key_error("limits.max_output_tokens", problem)
        if self.replay_limit and self.misfire is not Misfire.BOUNDED_REPLAY:
            raise key_error("replay_limit", 'This needs misfire = "bounded-replay". Add that.')
        return self
