"""From the names in a definition to a frozen agent. Nothing here loads a model library."""

from collections.abc import Iterable, Iterator, Sequence

from watchbill.agents import skills
from watchbill.agents.hosts.catalog import HOSTS, Host
from watchbill.agents.providers.catalog import BUILTIN_PROVIDERS, settings_of
from watchbill.agents.providers.prices import is_priced
from watchbill.agents.runners import RUNNER_NAMES
from watchbill.agents.schemas.output_schema import check_output_schema
from watchbill.agents.tools import BUILTIN_TOOLS, split_mcp_name
from watchbill.agents.tools.mcp_variables import require_no_secrets
from watchbill.agents.turn import Agent, Model
from watchbill.base.errors import BadInput, suggest
from watchbill.config import Config
from watchbill.config.agents import Api, Preset, Price, Provider
from watchbill.sandbox.allowed_hosts import parse_host

__all__ = ["CAP_CAUTION", "check_output_schema", "check_tools", "is_priced", "resolve_agent"]

LONGEST_MODEL_NAME = 1000
CAP_CAUTION = "A cap on total tokens or cost is checked between requests, so one can overshoot it."
"""For the owner of a run that has such a cap, whatever its agent."""

UNCONFINED_SERVERS = "MCP servers are not confined to the workspace."

_FREE = Price(input=0, output=0)


def resolve_agent(config: Config, *, preset: str = "default", model: str | None = None) -> Agent:
    """Freeze a preset and a model. Whether the key is set matters only when the agent runs."""
    presets = {"default": Preset(), **config.presets}
    preset = _find("preset", preset, presets, "Presets are [presets.NAME] tables in config.toml.")
    settings = presets[preset]
    typed = settings.runner.strip().replace("_", "-").replace(" ", "-")
    runner = _find("runner", typed, RUNNER_NAMES, f"Fix [presets.{preset}].")
    host = HOSTS.get(runner)
    choices = (model, settings.model, config.default_model)
    chosen = next((choice for choice in choices if choice is not None), None)
    resolved = _resolve_model(config, _embedded_default() if chosen is None else chosen)
    if runner == "dsh" and resolved.api == Api.GOOGLE:
        chat = {"api": Api.OPENAI.value, "base_url": f"{resolved.base_url}/v1beta/openai"}
        resolved = resolved.model_copy(update=chat)
    _check_host(host, preset, settings, resolved)
    for name, server in settings.mcp_servers.items():
        require_no_secrets(name, server)
    if settings.login and host and host.login:
        resolved = _logged_in(resolved, host.login.base_url)
    told = [settings.instructions, *skills.as_instructions(settings.skills)]
    return Agent(
        preset=preset,
        runner=runner,
        model=resolved,
        instructions="\n\n".join(filter(None, told)),
        skill_files=skills.freeze(settings.skills) or None,
        thinking=settings.thinking,
        mcp_servers=settings.mcp_servers,
        command=settings.command,
        login=settings.login,
        queue=settings.queue,
        weaker=tuple(_weaker(host, resolved, settings)),
    )


def check_tools(agent: Agent, tools: Sequence[str], fetch_hosts: Sequence[str]) -> None:
    """Refuse an allowlist that cannot work. No MCP server is asked for its tools."""
    host = HOSTS.get(agent.runner)
    known = (*BUILTIN_TOOLS, *(host.tools if host else ()))
    for name in tools:
        is_known = name in BUILTIN_TOOLS or (host and host.own_name(name))
        if not is_known and split_mcp_name(name, agent.mcp_servers) is None:
            servers = ", ".join(agent.mcp_servers) or "none"
            raise BadInput(
                "unknown-tool",
                f"There is no tool named {name[:100]!r} under the {agent.runner} runner.",
                f"{suggest(name, known)} An MCP server's tool is named mcp__SERVER__TOOL "
                f"(servers of preset {agent.preset!r}: {servers}). For others, set mcp_config.",
            )
    if "fetch_url" in tools and not fetch_hosts:
        raise BadInput(
            "no-fetch-hosts",
            "fetch_url reaches only the hosts in fetch_hosts, and none is listed.",
            'List them, as in: fetch_hosts = ["example.com"]',
        )
    for entry in fetch_hosts:
        parse_host(entry)


def _check_host(host: Host | None, preset: str, settings: Preset, model: Model) -> None:
    table = f"[presets.{preset}]"
    if host is None and settings.command:
        message = f"{table} has a command, and the built-in runner starts no program."
        remedy = f"Remove command, or set runner to one of: {', '.join(HOSTS)}."
        raise BadInput("invalid-preset", message, remedy)
    if settings.login and not (host and host.login):
        able = " and ".join(name for name, each in HOSTS.items() if each.login)
        message = f"{table} has login = true, and only the runners {able} have a login."
        raise BadInput("invalid-preset", message, "Remove login, or change runner.")
    if host is None:
        return
    remedy = f'Name another model, as in: model = "{host.example_model}"'
    if settings.login and host.login and model.provider != host.login.provider:
        message = f"{host.title}'s login is good only for {host.login.provider}, not for {model}."
        raise BadInput("unsuitable-model", message, remedy)
    if model.api not in host.apis or (model.embedded and not host.runs_embedded):
        message = f"{host.title} cannot speak to the server of {model}."
        raise BadInput("unsuitable-model", message, remedy)


def _logged_in(model: Model, base_url: str) -> Model:
    """A gateway that the owner configured stays. Otherwise the login has an address of its own."""
    usual = model.base_url == BUILTIN_PROVIDERS[model.provider].base_url
    address = base_url if usual else model.base_url
    return model.model_copy(update={"api_key_env": None, "base_url": address})


def _embedded_default() -> str:
    from watchbill.agents.local import DEFAULT_MODEL

    return f"local:{DEFAULT_MODEL.removeprefix('local:')}"


def _resolve_model(config: Config, typed: str) -> Model:
    # The first of either, since a model's own name may hold both.
    separator = "/" if "/" in typed.partition(":")[0] else ":"
    prefix, _, name = (part.strip() for part in typed.partition(separator))
    if not (prefix and name and name.isprintable()) or len(name) > LONGEST_MODEL_NAME:
        raise BadInput(
            "invalid-model",
            f"{typed[:100]!r} is not a model's name.",
            'Write PROVIDER:MODEL, such as "deepseek:deepseek-flash" or "ollama:qwen3:8b".',
        )
    how = "Another server needs a [providers.NAME] table in config.toml."
    tables = {
        name.lower() if name.lower() in BUILTIN_PROVIDERS else name: table
        for name, table in config.providers.items()
    }
    provider = _find("provider", prefix, {**BUILTIN_PROVIDERS, **tables}, how)
    settings = settings_of(provider, tables.get(provider, Provider()))
    price = settings.prices.get(name)
    if settings.base_url is None:
        from watchbill.agents.local import check_name

        name = check_name(name)
    if price is None and _runs_here(provider, name, settings):
        price = _FREE
    return Model(
        provider=provider,
        name=name,
        api=(settings.api or Api.OPENAI).value,
        base_url=settings.base_url,
        api_key_env=settings.api_key_env,
        tool_calls=settings.tool_calls,
        json_schema=settings.json_schema,
        price=price,
        stream=settings.stream,
        idle_timeout=settings.idle_timeout,
        region=settings.region,
        project=settings.project,
        cloud_login=settings.cloud_login,
    )


def _runs_here(provider: str, name: str, settings: Provider) -> bool:
    if provider not in ("local", "ollama"):
        return False
    # Ollama forwards a model tagged `cloud` to its paid service.
    forwarded = provider == "ollama" and name.endswith("cloud")
    return settings.base_url == BUILTIN_PROVIDERS[provider].base_url and not forwarded


def _find(kind: str, typed: str, known: Iterable[str], how: str) -> str:
    """The known name that was meant, in whatever letter case it was typed."""
    names = list(known)
    wanted = typed.strip()
    for name in (wanted, *names):
        if name in names and name.casefold() == wanted.casefold():
            return name
    message = f"There is no {kind} named {wanted[:100]!r}."
    raise BadInput(f"unknown-{kind}", message, f"{suggest(wanted, names)} {how}")


def _weaker(host: Host | None, model: Model, preset: Preset) -> Iterator[str]:
    if not model.tool_calls:
        yield "This model cannot call tools, so a run that lists any fails."
    if preset.mcp_servers:
        yield UNCONFINED_SERVERS
    if host is None:
        return
    yield f"Calls of {host.title}'s own tools that come together are all gated before the first."
    if preset.login and host.login:
        yield "A command or a tool that reads outside the workspace can read the host's login."
        yield from host.login.weaker
