"""Whose dialect a model's server speaks."""

from urllib.parse import urlsplit

from watchbill.agents.turn import Model

_VENDOR_HOSTS = {
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.openai.com": "openai",
    "generativelanguage.googleapis.com": "google",
    "openrouter.ai": "openrouter",
}
_AZURE_DOMAINS = (".cognitiveservices.azure.com", ".openai.azure.com", ".services.ai.azure.com")


def vendor_of(model: Model) -> str:
    """A second table for a known vendor is known by its address."""
    host = urlsplit(model.base_url or "").hostname or ""
    return "azure" if host.endswith(_AZURE_DOMAINS) else _VENDOR_HOSTS.get(host, model.provider)
