"""Whose dialect a model's server speaks."""

from urllib.parse import urlsplit

from watchbill.agents.turn import Model

_VENDOR_HOSTS = {
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.openai.com": "openai",
}


def vendor_of(model: Model) -> str:
    """A second table for a known vendor is known by its address."""
    return _VENDOR_HOSTS.get(urlsplit(model.base_url or "").hostname or "", model.provider)
