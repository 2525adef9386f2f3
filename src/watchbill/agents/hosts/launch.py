"""What it takes to start a host for one turn."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from watchbill.agents.hosts.catalog import HOSTS, Host
from watchbill.agents.hosts.wires import Wire
from watchbill.agents.tools.tool import Tool
from watchbill.agents.turn import Agent, Turn
from watchbill.base.digests import derive_id
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.processes import Completed
from watchbill.base.secrets import Secrets
from watchbill.sandbox import toolchains
from watchbill.sandbox.reach import Rule
from watchbill.sandbox.session import Sandbox

SERVER_NAME = "watchbill"
TOOL_PREFIX = f"mcp__{SERVER_NAME}__"
PASS_HEADER = "x-watchbill-pass"
PLACEHOLDER_KEY = "unused"

PATIENCE_SECONDS = 20 * 24 * 3600
"""For each of a host's own timeouts, since the run's deadline rules. JavaScript allows 24 days."""
CONTEXT_TOKENS = 100_000_000
"""So large that no host shortens or refuses a conversation. The provider says what is too long."""
CHECK_VERSION = "Check that the host is a version that docs/reference/models.md names."

_KEPT_OUTPUT_BYTES = 64 * 1024
_LONGEST_NAME = 64 - len(TOOL_PREFIX)
_NETWORK_VARIABLES = (
    *("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"),
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"),
)


@dataclass(frozen=True)
class Access:
    """Where the relay is, and the pass that shuts other processes out of it."""

    port: int
    password: str = field(repr=False)

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def base_url(self) -> str:
        return f"{self.origin}/v1"

    @property
    def mcp_url(self) -> str:
        return f"{self.origin}/mcp"

    @property
    def headers(self) -> dict[str, str]:
        return {PASS_HEADER: self.password}


@dataclass(frozen=True)
class Stage:
    turn: Turn
    program: str
    relay: Access
    sandbox: Sandbox
    folder: Path
    """Private and empty, and removed after the turn."""
    holds_login: bool = False
    """Whether the host must find and send the owner's stored login."""

    @property
    def is_confined(self) -> bool:
        """If so, a host's own sandbox is turned off: it adds nothing, and cannot start in ours."""
        return self.sandbox.reach.confined

    @property
    def installation(self) -> list[Rule]:
        """What the host's program needs to read."""
        return list(toolchains.programs(Path(self.program)))

    @property
    def host_tools(self) -> list[str]:
        host = HOSTS[self.turn.agent.runner]
        return list(filter(None, map(host.own_name, self.turn.tools)))

    @property
    def uses_mcp(self) -> bool:
        return len(self.host_tools) < len(self.turn.tools)


@dataclass(frozen=True)
class Launch:
    """A command that reads a prompt from its input. Nothing secret goes among its arguments."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    before_prompt: str = ""


class Launcher(Protocol):
    """What the module of each host provides."""

    def default_program(self, agent: Agent) -> str: ...

    def wire_for(self, agent: Agent) -> Wire: ...

    async def launch(self, stage: Stage) -> Launch: ...


@asynccontextmanager
async def started(
    launcher: Launcher, stage: Stage, prompt: str, secrets: Secrets
) -> AsyncIterator[asyncio.Task[Completed]]:
    """The host's process, whose whole tree is gone when the block has been left."""
    process = asyncio.create_task(_run_host(launcher, stage, prompt, secrets))
    try:
        yield process
    finally:
        process.cancel()
        await asyncio.shield(asyncio.gather(process, return_exceptions=True))


async def _run_host(launcher: Launcher, stage: Stage, prompt: str, secrets: Secrets) -> Completed:
    launch = await launcher.launch(stage)
    direct = (
        {} if stage.is_confined else dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")
    )
    prompt_file = stage.folder / "prompt.txt"
    prompt_file.write_bytes((launch.before_prompt + prompt).encode())
    with prompt_file.open("rb") as typed:
        return await stage.sandbox.run(
            launch.argv,
            run_id=stage.turn.run_id,
            env={**secrets.passed(stage.turn.pass_env), **launch.env, **direct},
            max_bytes=_KEPT_OUTPUT_BYTES,
            secrets=secrets,
            keep_end=True,
            stdin=typed,
            rules=stage.installation,
            ports=[stage.relay.port],
        )


def wire_name(host: Host, tool: Tool) -> str:
    """What the model sees. The name is so plain that no host changes it."""
    if own := host.own_name(tool.name):
        return own
    name = tool.name.removeprefix("mcp__")
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if plain != name or len(plain) > _LONGEST_NAME:
        plain = f"{plain[: _LONGEST_NAME - 9]}_{derive_id(tool.name)[:8]}"
    return TOOL_PREFIX + plain


def find_program(agent: Agent, launcher: Launcher) -> str:
    wanted = agent.command or launcher.default_program(agent)
    if (found := shutil.which(wanted)) is None:
        raise no_program(agent, f"{wanted} is not a program here.")
    return str(Path(found).absolute())


def no_program(agent: Agent, problem: str, how: str = "Install the host") -> Failed:
    message = f"{HOSTS[agent.runner].title} cannot be started: {problem}"
    remedy = f"{how}, or give its full path as the preset's command and apply again."
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, "missing-host", message, remedy)


def login_environment(*names: str) -> dict[str, str]:
    """What a host needs to find its login by those variables, and to renew it."""
    return {name: os.environ[name] for name in (*names, *_NETWORK_VARIABLES) if name in os.environ}
