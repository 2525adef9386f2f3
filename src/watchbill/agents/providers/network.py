"""What requests to models and by `fetch_url` have in common: their proxy and time limit."""

from urllib.parse import urlsplit

from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.network import is_this_machine

CONNECT_SECONDS = 15


def may_use_proxy(url: str) -> bool:
    """Whether `HTTPS_PROXY` applies: only where a proxy cannot read or change what is sent."""
    parts = urlsplit(url)
    return parts.scheme == "https" and not is_this_machine(parts.hostname or "")


def unusable_proxy(phase: Phase) -> Failed:
    return Failed(
        FailureClass.CONFIGURATION,
        phase,
        "unusable-proxy",
        "The proxy that the environment names cannot be used.",
        "Mend HTTPS_PROXY or ALL_PROXY. A SOCKS proxy needs: pip install socksio",
    )
