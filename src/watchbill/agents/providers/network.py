"""What requests to models and by `fetch_url` have in common: whom they trust and go through."""

import ssl
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

import httpx2

from watchbill.base.failures import Failed, FailureClass, Phase

MODEL_TIMEOUT = httpx2.Timeout(None, connect=15)
"""Only connecting has a limit of its own. The run's deadline bounds the rest."""


@cache
def tls_context() -> ssl.SSLContext:
    """Made once, because loading the certificates takes longer than a request."""
    return httpx2.create_ssl_context()


def may_use_proxy(url: str) -> bool:
    """Whether `HTTPS_PROXY` applies: only where a proxy cannot read or change what is sent."""
    parts = urlsplit(url)
    try:
        on_this_machine = ip_address(parts.hostname or "").is_loopback
    except ValueError:
        on_this_machine = parts.hostname == "localhost"
    return parts.scheme == "https" and not on_this_machine


def unusable_proxy(phase: Phase) -> Failed:
    return Failed(
        FailureClass.CONFIGURATION,
        phase,
        "unusable-proxy",
        "The proxy that the environment names cannot be used.",
        "Mend HTTPS_PROXY or ALL_PROXY. A SOCKS proxy needs: pip install socksio",
    )
