"""The `[providers]` and `[presets]` tables: which models and agents exist."""

import os
import re
import shlex
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watchbill.base.durations import Duration
from watchbill.base.records import Choice, Form, Name, VariableName, key_error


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
    """The server's address, with no user, password or query."""
    api: Api | None = None
    """`openai` (the default), `anthropic`, `google`, `vertex` or `bedrock`."""
    api_key_env: VariableName | None = None
    """The variable that holds the key. Without it, no key is sent."""
    tool_calls: bool = True
    """Whether its models can call tools."""
    json_schema: bool | None = None
    """Whether the server can hold a reply to a JSON Schema. Left out, it depends on the model."""
    stream: bool | None = None
    """`false` for a server that refuses to stream. Hosts always stream."""
    idle_timeout: Duration | None = None
    """How long a stream may be silent before it is asked for again. Default: 5m."""
    region: CloudName | None = None
    """Bedrock's (default `us-east-1`) or Vertex's (default `global`)."""
    project: CloudName | None = None
    """Vertex's project."""
    cloud_login: bool | None = None
    """In place of a key, use the login that `aws` or `gcloud` would."""
    prices: dict[str, Price] = {}
    """By model, US dollars for a million `input` and `output` tokens, and optionally `cached_input`
    and `cache_write`."""


class Transport(Choice):
    STDIO = "stdio"
    HTTP = "http"
    SSE = "sse"


def _as_transport(typed: object) -> object:
    is_http = re.fullmatch(r"streamable.?http", str(typed).strip(), re.IGNORECASE)
    return Transport.HTTP if is_http else typed


def _as_text(value: object) -> object:
    """A port or a switch is often written without quotes."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("This holds a NUL character. Remove it.")
    return str(value).lower() if isinstance(value, int | float) else value


def _check_server_url(text: str) -> str:
    url = text.strip()
    if not (re.match(r"(?i)https?://[^\s/]|\$\{", url) and url.isprintable()):
        raise ValueError('Give a whole web address, such as "https://example.com/mcp".')
    return url


Setting = Annotated[str, BeforeValidator(_as_text)]


class McpServer(Form):
    """A program to start, or an address. `${NAME}` in it is filled in each time that it is used."""

    type: Annotated[Transport, BeforeValidator(_as_transport)] | None = None
    """`stdio`, `http` or `sse`. Left out, a `url` is `http` unless it ends in `/sse`."""
    command: Annotated[Setting, AfterValidator(str.strip)] | None = None
    """A program to start for each run, outside the sandbox."""
    args: tuple[Setting, ...] = ()
    """Its arguments."""
    cwd: Setting | None = None
    """Its folder, in place of the workspace."""
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Setting] | None = None
    """Its variables, by value."""
    pass_env: tuple[VariableName, ...] = ()
    """Its variables, by name."""
    url: Annotated[str, AfterValidator(_check_server_url)] | None = None
    """A remote server, in place of `command`."""
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")], Setting] | None = None
    """Sent to `url`. There is no OAuth login, so give a token."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a command or a url.")
        if self.type and (self.type is Transport.STDIO) != bool(self.command):
            raise key_error("type", 'A command is "stdio", and a url is "http" or "sse".')
        if self.command and self.headers:
            raise key_error("headers", "These are for a url. A command gets env.")
        return self

    @property
    def as_command(self) -> str:
        """For reading, not for running."""
        return f"cd {shlex.quote(self.cwd or '.')}; {shlex.join([self.command or '', *self.args])}"

    @property
    def words(self) -> str:
        given = [f"{name}={text}" for name, text in (self.env or {}).items()]
        given += [f"{name}: {text}" for name, text in (self.headers or {}).items()]
        given += [f"in {self.cwd}"] if self.cwd else []
        start = self.url or " ".join([self.command or "", *self.args])
        return f"{start} ({', '.join(given)})" if given else start


def _check_program(text: str) -> str:
    program = os.path.expanduser(text.strip())  # noqa: PTH111  Path would drop a leading "./".
    if not (program and program.isprintable()) or ("/" in program and program[0] != "/"):
        raise ValueError('Give a name on PATH or a full path, such as "~/.local/bin/claude".')
    return program


class Preset(Form):
    runner: str = "builtin"
    """`builtin`, or a host: `dsh`, `claude-code` or `codex`."""
    model: str | None = None
    """`PROVIDER:MODEL`, in place of `default_model`."""
    instructions: str = ""
    """The system prompt. A host gets it after its own."""
    skills: tuple[Annotated[str, Field(pattern=r"^[^\x00]*\S[^\x00]*$", max_length=200)], ...] = ()
    """Folders with a `SKILL.md`, frozen by `apply` with their scripts and files (up to 1 MB
    compressed): paths, or names under the home's `skills/`."""
    thinking: bool | None = None
    """Whether a model that can reason first does so. Off by default for DeepSeek and Claude Code.
    A chat-completions server of your own is not told."""
    mcp_servers: dict[Name, McpServer] = {}
    mcp_config: str | None = Field(None, min_length=1)
    """An `.mcp.json` with more servers. A relative path starts from a job's workspace."""
    command: Annotated[str, AfterValidator(_check_program)] | None = None
    """The host's program: a name on `PATH`, or a full path."""
    login: bool = False
    """Use the host's own login in place of the provider's key."""
    queue: Name | None = None
    """The workers that run its automations."""
