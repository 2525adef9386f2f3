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
from watchbill.config.sandbox import Allowed, WrittenSandbox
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
    "workflow": {"model", "inputs", "workflow_version"},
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
    """1 to 64 letters of any script, digits, `_`, `-` or `.`. A Markdown file's name will do."""
    name: Line | None = None
    """The title of its messages, in place of the id."""
    prompt: Text | None = None
    """The task for a fresh agent, in up to 200,000 characters."""
    prompt_file: Line | None = None
    """A file that holds the prompt, relative to this one. `apply` reads it."""
    command: Text | None = None
    """A shell command, run with no model and outside the sandbox. Its output is delivered."""
    workflow: Line | None = None
    """A template's name such as `source-brief`, or `candidate:HASH` or `package:ID`."""
    routine: Name | None = None
    """A registered Python function."""
    message: Text | None = None
    """Fixed text to deliver, with no model."""

    workspace: Line = "."
    """The folder that it works in, relative to this file."""
    preset: Name = "default"
    """The runner, model and instructions."""
    queue: Name | None = None
    """The workers that run it, in place of the preset's."""
    model: Line | None = None
    """`PROVIDER:MODEL`, in place of the preset's."""
    tools: tuple[Line, ...] = Field((), max_length=200)
    """Exactly the tools that the agent gets."""
    hold: tuple[Line, ...] = Field((), max_length=200)
    """Those of its tools whose calls wait for your approval."""
    read_only: tuple[Line, ...] = Field((), max_length=200)
    """The MCP tools that change nothing, which a dry run may call."""
    mcp_config: Line | None = None
    """An `.mcp.json` that names MCP servers."""
    fetch_hosts: tuple[Line, ...] = Field((), max_length=200)
    """The hosts that `fetch_url` may reach."""
    pass_env: tuple[VariableName, ...] = Field((), max_length=200)
    """More variables for its commands, from `secrets.env` or the environment."""
    context: Text | None = None
    """A shell command whose output goes before the prompt. Empty output ends the run, with no model
    call."""
    context_ok_exit: ExitCodes = (0,)
    """Any other exit code fails the run. A closing `grep` wants `[0, 1]`."""
    ok_exit: ExitCodes = (0,)
    """The same, for `command`."""
    only_on_change: bool = False
    """End quietly if `context` or `command` prints what it did in the last successful run."""
    remember_last: bool = False
    """Give the agent its last answer that was neither empty nor suppressed."""
    output_schema: dict[str, JsonValue] | None = None
    """A JSON Schema that the answer must fit."""
    isolate: Isolation | None = None
    """`worktree` has the agent work on a branch, away from your checkout."""
    base: Line | None = None
    """Where the worktree starts, in place of `HEAD`. A remote's branch is fetched first."""
    setup: Text | None = None
    """A shell command that installs the worktree's dependencies."""
    verify: Text | None = None
    """A shell command that must pass after the agent."""
    protect: tuple[Pattern, ...] = Field((), max_length=200)
    """More files that the check depends on, as patterns like those of `.gitignore`."""
    land: Land | None = None
    """`merge` (the default), `push` or `pull-request`."""
    repo_instructions: bool = True
    """Give an agent that has tools the repository's `AGENTS.md` and `CLAUDE.md`."""
    sandbox: WrittenSandbox | None = None
    """A table of what it may reach, or `"off"`. Default: what `config.toml` has at `apply`.
    `"config"` is what it has at each run."""
    inputs: dict[str, JsonValue] = {}
    """A workflow's inputs."""
    workflow_version: Line | None = None
    """The hash that `show` gives, to stay with that version. The present one if left out."""
    routine_version: int | None = Field(None, ge=1, le=10**9)
    """The newest if left out. State it if only the daemon's process has the routine."""

    schedule: WrittenSchedule | None = None
    """Words, a cron expression or a table. `apply` needs this or `[on]`."""
    on: On | None = None
    misfire: Misfire = Misfire.LATEST
    """Which late slots run: `skip`, `latest` or `bounded-replay`."""
    replay_limit: int | None = Field(None, ge=1, le=1000)
    """How many slots `bounded-replay` makes up for. Default: 10."""
    overlap: Overlap | None = None
    """For a slot that comes during a run: `skip` (the default), `queue-one` (the newest waits) or
    `cancel-previous`. Events obey it only if you set it."""
    retry_safety: RetrySafety = RetrySafety.NEVER
    """`idempotent` says that running it twice does no harm."""
    max_retries: int = Field(0, ge=0, le=20)
    """How often a failed run may be tried again, up to 20."""
    retry_backoff: Duration = timedelta(seconds=5)
    """The wait before the first retry. It doubles, up to an hour."""
    limits: Limits = Field(default_factory=Limits)
    budget: BudgetChoice | None = None
    """A budget's name, such as `shared`, or a table of its own. `apply` needs one."""

    deliver_to: Name = INBOX
    """The channel for results."""
    approvals_to: Name | None = None
    """The channel for incidents, in place of the configuration's or `deliver_to`."""
    suppress_exact: tuple[Line, ...] = Field((), max_length=100)
    """Answers that are not delivered, such as `ALL_CLEAR`. Emphasis, quotes and a full stop are
    ignored."""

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
