"""The providers that need no table, and what a table in config.toml changes about them."""

from urllib.parse import urlsplit

from watchbill.base.errors import BadInput
from watchbill.config.agents import Api, Provider

BUILTIN_PROVIDERS = {
    "anthropic": Provider(
        base_url="https://api.anthropic.com", api=Api.ANTHROPIC, api_key_env="ANTHROPIC_API_KEY"
    ),
    "azure": Provider(api_key_env="AZURE_OPENAI_API_KEY"),
    "bedrock": Provider(api=Api.BEDROCK, api_key_env="AWS_BEARER_TOKEN_BEDROCK"),
    "deepseek": Provider(base_url="https://api.deepseek.com", api_key_env="DEEPSEEK_API_KEY"),
    "google": Provider(
        base_url="https://generativelanguage.googleapis.com",
        api=Api.GOOGLE,
        api_key_env="GEMINI_API_KEY",
    ),
    "local": Provider(json_schema=True),
    "ollama": Provider(base_url="http://127.0.0.1:11434/v1"),
    "openai": Provider(base_url="https://api.openai.com/v1", api_key_env="OPENAI_API_KEY"),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1", api_key_env="OPENROUTER_API_KEY"
    ),
    "vertex": Provider(api=Api.VERTEX, api_key_env="GOOGLE_API_KEY"),
}
EXTRAS: dict[str, str] = {Api.BEDROCK: "bedrock", Api.GOOGLE: "google", Api.VERTEX: "google"}
"""The APIs whose libraries are too heavy for everyone to install."""

_CLOUDS = (Api.BEDROCK, Api.VERTEX)


def settings_of(name: str, table: Provider) -> Provider:
    """All the settings of a provider, of which its table may give any or none."""
    builtin = BUILTIN_PROVIDERS.get(name, Provider())
    if builtin.api in EXTRAS and table.api is None and _has_path(table.base_url):
        builtin = Provider()  # Their own APIs are at the root, and their chat completions are not.
    settings = builtin.model_copy(update={k: getattr(table, k) for k in table.model_fields_set})
    if settings.api in _CLOUDS:
        return _in_a_cloud(name, settings)
    if settings.region or settings.project or settings.cloud_login:
        problem = "has region, project or cloud_login, which only Bedrock and Vertex take"
        raise _incomplete(name, problem, "Remove them.")
    if settings.base_url is None and name != "local":
        example = "https://NAME.openai.azure.com" if name == "azure" else "http://127.0.0.1:8080/v1"
        raise _incomplete(name, "has no base_url", f'Add one, such as: base_url = "{example}"')
    if name == "azure" and not _has_path(settings.base_url):
        return settings.model_copy(update={"base_url": f"{settings.base_url}/openai/v1"})
    return settings


def _in_a_cloud(name: str, settings: Provider) -> Provider:
    if settings.api is Api.BEDROCK:
        region = settings.region or "us-east-1"
        address = f"https://bedrock-runtime.{region}.amazonaws.com"
    else:
        if not settings.project and (settings.cloud_login or settings.region):
            raise _incomplete(name, "has no project", 'Add one, such as: project = "my-project"')
        region = settings.region or "global"
        hosts = {"global": "aiplatform", "eu": "aiplatform.eu.rep", "us": "aiplatform.us.rep"}
        address = f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com"
    key = None if settings.cloud_login else settings.api_key_env
    found = {"region": region, "base_url": settings.base_url or address, "api_key_env": key}
    return settings.model_copy(update=found)


def _has_path(base_url: str | None) -> bool:
    return bool(urlsplit(base_url or "").path)


def _incomplete(name: str, problem: str, remedy: str) -> BadInput:
    return BadInput("incomplete-provider", f"[providers.{name}] in config.toml {problem}.", remedy)
