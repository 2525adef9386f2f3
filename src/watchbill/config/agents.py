"""The `[providers]` and `[presets]` tables: which models and agents exist."""

from pydantic import Field

from watchbill.records import Choice, Form, Name, VariableName


class Api(Choice):
    OPENAI = "openai"
    ANTHROPIC = "anthropic"


class Price(Form):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Provider(Form):
    base_url: str | None = None
    api: Api | None = None
    api_key_env: VariableName | None = None
    tool_calls: bool = True
    prices: dict[str, Price] = {}


class McpServer(Form):
    command: str
    args: tuple[str, ...] = ()
    pass_env: tuple[VariableName, ...] = ()


class Preset(Form):
    runner: str = "builtin"
    model: str | None = None
    instructions: str = ""
    mcp_servers: dict[Name, McpServer] = {}
