"""The `[providers]` and `[presets]` tables: which models and agents exist."""

import os
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, Name, VariableName


class Api(Choice):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"
    BEDROCK = "bedrock"
    GOOGLE = "google"
    VERTEX = "vertex"


class Price(Form):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    """Left out, each of these two is the price of other input."""


def _check_base_url(text: str) -> str:
    # No message repeats the address, because a wrong one may hold a key.
    url = text.strip()
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or " " in url or not url.isprintable():
        raise ValueError('Give a whole web address, such as "http://127.0.0.1:8080/v1".')
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            "This address is stored in the ledger, so it cannot hold a user, a password or a "
            "query. Put the key in a variable, and name that in api_key_env."
        )
    return parts.geturl().rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")


def _check_cloud_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", name):
        raise ValueError('Give its id, of letters, digits and "-", such as "us-east-1".')
    return name


CloudName = Annotated[str, AfterValidator(_check_cloud_name)]


class Provider(Form):
    """A model server. For a built-in provider, a key that is left out keeps its built-in value."""

    base_url: Annotated[str, AfterValidator(_check_base_url)] | None = None
    api: Api | None = None
    api_key_env: VariableName | None = None
    tool_calls: bool = True
    json_schema: bool | None = None
    """Whether the server can hold a reply to a JSON Schema. Left out, it depends on the model."""
    stream: bool | None = None
    idle_timeout: Duration | None = None
    region: CloudName | None = None
    project: CloudName | None = None
    cloud_login: bool | None = None
    """Whether the login that AWS's or Google's own tools would use takes the place of a key."""
    prices: dict[str, Price] = {}


class McpServer(Form):
    command: str = Field(min_length=1)
    args: tuple[str, ...] = ()
    pass_env: tuple[VariableName, ...] = ()


def _check_program(text: str) -> str:
    program = os.path.expanduser(text.strip())  # noqa: PTH111  Path would drop a leading "./".
    if not (program and program.isprintable()) or ("/" in program and program[0] != "/"):
        raise ValueError('Give a name on PATH or a full path, such as "~/.local/bin/claude".')
    return program


class Preset(Form):
    runner: str = "builtin"
    model: str | None = None
    instructions: str = ""
    skills: tuple[Annotated[str, Field(pattern=r"^[^\x00]*\S[^\x00]*$", max_length=200)], ...] = ()
    """Names of folders under `skills` in the home, or paths."""
    thinking: bool | None = None
    mcp_servers: dict[Name, McpServer] = {}
    command: Annotated[str, AfterValidator(_check_program)] | None = None
    """The host's program, where it is not the usual one."""
    login: bool = False
    """Whether to use the host's own login in place of the provider's key."""
    queue: Name | None = None
    """Where the workers are that run its automations. None leaves them to the coordinator."""
