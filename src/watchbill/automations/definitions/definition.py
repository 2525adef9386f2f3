"""A definition: everything that decides what an automation does, frozen under one digest."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.turn import Agent
from watchbill.automations.definitions.form import Isolation
from watchbill.automations.definitions.limits import FrozenLimits
from watchbill.automations.definitions.on import On
from watchbill.base.digests import canonical, derive_id, digest_bytes
from watchbill.base.durations import Duration
from watchbill.base.records import Record
from watchbill.config.automations import BudgetChoice, Land, Overlap, RetrySafety
from watchbill.config.policy import Action, Initiator, ResourceKind, SubjectKind
from watchbill.config.sandbox import SandboxChoice
from watchbill.delivery.routes import Route
from watchbill.policy.rules import Grant, Permission, Request, Subject
from watchbill.schedule import Misfire, Schedule

_DRESSING = " \t\r\n*_`\"'.!\u3002\uff01"


class AgentWork(Record):
    kind: Literal["agent"] = "agent"
    prompt: str
    agent: Agent
    requested_model: str | None = None
    """The model as the owner named it, kept so that drift of the configuration can be seen."""
    tools: tuple[str, ...] = ()
    hold: tuple[str, ...] | None = None
    read_only: tuple[str, ...] | None = None
    mcp_config: str | None = None
    """The file from which the agent has the servers that its preset does not define."""
    fetch_hosts: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    context: str | None = None
    context_ok_exit: tuple[int, ...] = (0,)
    only_on_change: bool = False
    remember_last: bool = False
    repeat_after: Duration | None = None
    """How long an answer that only repeats the remembered one is kept from the owner."""
    output_schema: dict[str, JsonValue] | None = None
    isolate: Isolation | None = None
    base: str | None = None
    setup: str | None = None
    verify: str | None = None
    protect: tuple[str, ...] | None = None
    land: Land | None = None
    repo_instructions: Literal[False] | None = None
    """Only turning them off is stored."""
    sandbox: SandboxChoice | None = None
    """None when nothing needs one, or config.toml decides at each run."""
    runbook: str | None = None
    """Stored for the feature that drives this work. Nothing else reads it."""

    @property
    def runs_commands(self) -> bool:
        """Whether a model can steer a process, or change the code that one runs."""
        has_commands = bool(self.verify or self.setup)
        return "shell" in self.tools or has_commands or self.agent.runner in HOSTS

    @property
    def changes_files(self) -> bool:
        host = HOSTS.get(self.agent.runner)
        writing = ("shell", "write_file", "edit_file", *(host.changing_tools if host else ()))
        has_tool = not {*map(str.lower, writing)}.isdisjoint(map(str.lower, self.tools))
        return has_tool or bool(self.isolate or self.verify)

    @property
    def needs_sandbox(self) -> bool:
        return self.runs_commands or bool(self.tools)

    @property
    def commands_outside(self) -> list[str]:
        """The owner's own, which run unconfined."""
        servers = (each.as_command for each in self.agent.mcp_servers.values() if each.command)
        return [*filter(None, [self.context]), *servers]


class PinnedWorkflow(Record):
    name: str
    hash: str
    max_calls: int
    inputs: dict[str, JsonValue]
    """The files that these name are read afresh for each run."""


class WorkflowWork(Record):
    kind: Literal["workflow"] = "workflow"
    workflow: PinnedWorkflow
    agent: Agent
    requested_model: str | None = None


class CommandWork(Record):
    kind: Literal["command"] = "command"
    command: str
    ok_exit: tuple[int, ...] = (0,)
    pass_env: tuple[str, ...] = ()
    only_on_change: bool = False

    @property
    def commands_outside(self) -> list[str]:
        return [self.command]


class MessageWork(Record):
    kind: Literal["message"] = "message"
    text: str


class RoutineWork(Record):
    kind: Literal["routine"] = "routine"
    routine: str
    version: int
    catalog_digest: str | None = None


Work = Annotated[
    AgentWork | WorkflowWork | CommandWork | MessageWork | RoutineWork, Field(discriminator="kind")
]


@lru_cache(maxsize=256)
def _first_seen(value: Hashable) -> Hashable:
    return value


_SHARED = AfterValidator(_first_seen)
"""Equal values become one object, which is quick to compare and saves memory."""


class Definition(Record):
    id: str
    name: str | None = None
    workspace: str
    preset: str
    work: Work
    queue: str | None = None
    """Whose workers run it. None leaves it to the process that claims it."""
    schedule: Annotated[Schedule, _SHARED] | None = None
    on: On | None = None
    misfire: Misfire
    replay_limit: int
    overlap: Overlap
    skips_events: Literal[True] | None = None
    """Set when the owner wrote `overlap = "skip"`, which by default is for slots only."""
    retry_safety: RetrySafety
    max_retries: int
    retry_backoff: Duration
    limits: Annotated[FrozenLimits, _SHARED]
    budget: BudgetChoice | None = None
    route: Annotated[Route, _SHARED]
    notice_route: Annotated[Route, _SHARED]
    suppress_exact: tuple[str, ...] = ()
    request: Request | None = None
    """For a direct run: what policy is asked. It needs no grant; a halt or a deny rule stops it."""

    @property
    def subject(self) -> Subject:
        if self.request:
            return self.request.subject
        return Subject(SubjectKind.AUTOMATION, self.id, self.workspace)

    @property
    def tools(self) -> tuple[str, ...]:
        return self.work.tools if self.work.kind == "agent" else ()

    @property
    def has_verbatim_output(self) -> bool:
        """A program's output and JSON are not Markdown, so each `*` and `_` in them counts."""
        if self.work.kind == "agent":
            return self.work.output_schema is not None
        return self.work.kind in ("command", "routine")

    @property
    def events_obey_overlap(self) -> bool:
        return bool(self.skips_events) or self.overlap is not Overlap.SKIP

    @property
    def commands_outside(self) -> list[str]:
        """The owner's own, which run unconfined."""
        polls = [self.on.poll] if self.on and self.on.poll else []
        return [*getattr(self.work, "commands_outside", ()), *polls]

    @property
    def is_idempotent_routine(self) -> bool:
        return isinstance(self.work, RoutineWork) and self.retry_safety is RetrySafety.IDEMPOTENT

    @property
    def agent(self) -> Agent | None:
        return self.work.agent if isinstance(self.work, AgentWork | WorkflowWork) else None

    def is_silence_marker(self, output: str) -> bool:
        return any(is_marker(output, each) for each in self.suppress_exact)

    def setup_digest(self) -> str:
        """Equal for definitions that need the same of the configuration and of the machine."""
        work = self.work.model_dump_json(include={"agent", "requested_model", "sandbox"})
        if isinstance(self.work, AgentWork) and self.work.runs_commands:
            work += " commands"
        shared_budget = self.budget if isinstance(self.budget, str) else str(self.budget is None)
        routes = (self.route.authority, self.notice_route.authority)
        return derive_id(work, shared_budget, self.queue or "", *routes)

    def grant(self, *initiators: Initiator) -> Grant:
        """Leave to run this automation with exactly its tools."""
        permissions = {Permission(Action.CALL, ResourceKind.TOOL, tool) for tool in self.tools}
        permissions.add(Permission(Action.RUN, ResourceKind.AUTOMATION, self.id))
        permissions.add(Permission(Action.PREVIEW, ResourceKind.AUTOMATION, self.id))
        return Grant(self.subject, frozenset(permissions), frozenset(initiators))


@dataclass(frozen=True)
class Sealed:
    """A definition with the bytes that are stored for it, and their digest."""

    definition: Definition
    body: str
    digest: str


def seal(definition: Definition) -> Sealed:
    body = canonical(definition.model_dump(mode="json", exclude_none=True))
    return Sealed(definition, body.decode(), digest_bytes(body))


def is_marker(output: str, marker: str) -> bool:
    """Models dress a marker in emphasis, code marks, quotes and a full stop."""
    return (output.strip(_DRESSING) or output.strip()) == (marker.strip(_DRESSING) or marker)
