"""The runner seam: what goes into one agent turn, and what comes out.

A runner knows nothing of the ledger. It starts a fresh agent with exactly the turn's tools, has the
journal admit each call, never repeats one, and reports every foreseen failure in its reply,
together with whatever was used and done up to then.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import InstanceOf, JsonValue, field_validator

from watchbill.base.cancel import CancelSignal
from watchbill.base.durations import Duration
from watchbill.base.failures import Failure
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.config.agents import McpServer, Price
from watchbill.sandbox.reach import Reach

if TYPE_CHECKING:
    from watchbill.agents.journal import Journal

UNFINISHED = "The run ended before this call returned."
NOT_RETURNED_YET = "This call has not returned yet."


class Model(Record):
    """A model with everything that is needed to reach it, bar the key's value."""

    provider: str
    name: str
    api: str
    base_url: str | None = None
    api_key_env: str | None = None
    tool_calls: bool = True
    json_schema: bool | None = None
    """Whether the server can hold a reply to a JSON Schema. None leaves it to the model library."""
    price: Price | None = None
    stream: bool | None = None
    idle_timeout: Duration | None = None
    region: str | None = None
    project: str | None = None
    cloud_login: bool | None = None

    @property
    def embedded(self) -> bool:
        """Whether Watchbill serves this model itself, at an address that is not known yet."""
        return self.base_url is None

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


class SkillFile(Record):
    path: str
    """It begins with the skill's name."""
    packed: str
    """Its content, compressed and in base64."""
    runs: bool


class Agent(Record):
    """A preset as it was resolved at one moment. Later changes of configuration leave it alone."""

    preset: str
    runner: str
    model: Model
    instructions: str = ""
    skill_files: tuple[SkillFile, ...] | None = None
    thinking: bool | None = None
    """Whether a model that can reason before it answers should. None leaves it to the runner."""
    mcp_servers: dict[str, McpServer] = {}
    command: str | None = None
    """The host's program. None leaves it to the runner."""
    login: bool = False
    """Whether the host's own login stands in for a key."""
    queue: str | None = None
    """Where its automations run, unless they name a queue of their own."""
    extra_tools: tuple[str, ...] = ()
    """Tools that this runner always adds."""
    weaker: tuple[str, ...] = ()
    """One sentence for each guarantee that this runner or model cannot give in full."""


class Ceiling(Record):
    """What a run may use where its owner set no cap. Usage that is not reported is estimated."""

    tokens: int | None = None
    cost: float | None = None


class Turn(Record):
    run_id: str
    agent: Agent
    prompt: str
    workspace: Path
    reach: InstanceOf[Reach] | None = None
    """What its tools and its host may reach. None is the workspace, as by default."""
    tools: tuple[str, ...] = ()
    hold: tuple[str, ...] = ()
    """Those of them whose calls are recorded, and not made."""
    read_only: tuple[str, ...] = ()
    """Those of MCP servers that change nothing, by the owner's word."""
    made_before: frozenset[str] = frozenset()
    """The fingerprints of the changing calls of a run that this one continues."""
    outward: tuple[str, ...] = ()
    """The tools that could change something beyond the workspace."""
    notes: dict[str, str] = {}
    """By name, what earlier runs kept with `remember`."""
    fetch_hosts: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    max_tool_calls: int = 0
    max_output_tokens: int = 512
    max_total_tokens: int | None = None
    max_cost: float | None = None
    ceiling: Ceiling = Ceiling()
    output_schema: dict[str, JsonValue] | None = None
    may_block_in_json: bool = False
    """Whether it was told how to give up within its schema."""
    follows_work: bool = False
    """Whether earlier turns of the same run would be lost with this one."""
    earlier_calls: int = 0
    earlier_usage: "Usage | None" = None
    """What earlier turns have used of the same caps."""


class Usage(Record):
    """What a provider reported. None means unknown, which is not zero."""

    requests: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0
    """In US dollars."""

    @field_validator("input_tokens", "output_tokens", "cost")
    @classmethod
    def _believable(cls, figure: float | None) -> float | None:
        """A figure that no run can have used is as good as none, and could overflow a total."""
        return figure if figure is not None and 0 <= figure <= 10**10 else None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        figures = ((name, mine, getattr(other, name)) for name, mine in self)
        return Usage.model_validate(
            {name: None if None in (mine, its) else mine + its for name, mine, its in figures}
        )


class ToolCall(Record):
    tool: str
    arguments: JsonValue
    allowed: bool
    changing: bool
    """Whether the tool can change anything outside the conversation."""
    held: bool = False
    """Whether it was recorded in place of being made."""
    result: str = ""

    @property
    def may_have_changed(self) -> bool:
        return self.allowed and self.changing and not self.held

    @property
    def has_returned(self) -> bool:
        return self.result not in (UNFINISHED, NOT_RETURNED_YET)


class Reply(Record):
    text: str = ""
    data: JsonValue = None
    """The validated value, when the turn had an output schema. `text` is then its JSON."""
    cut_off: bool = False
    """Whether the output-token limit ended the text."""
    aside: str = ""
    """What the model wrote beside its last calls, where that is not the text."""
    cautions: tuple[str, ...] = ()
    """What the owner should know before trusting the text."""
    prompt_sent: bool = False
    """False only when it is certain that no request reached the provider."""
    usage: Usage = Usage()
    reported: Usage = Usage()
    """The sum over only those requests that reported usage: a floor when `usage` is unknown."""
    tool_calls: tuple[ToolCall, ...] = ()
    failure: Failure | None = None


class Runner(Protocol):
    async def prepare(self, agent: Agent) -> None:
        """Do slow set-up that sends no prompt, such as a download. May raise `Failed`."""

    async def run(
        self, turn: Turn, secrets: Secrets, journal: "Journal", cancel: CancelSignal
    ) -> Reply:
        """Perform the turn. A cancel ends it promptly, with no child process left."""

    async def close(self) -> None:
        """Stop whatever was kept warm between turns."""
