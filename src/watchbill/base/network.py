"""What all outgoing requests have in common: whom they trust, and what no proxy can reach."""

import ssl
from functools import cache
from ipaddress import ip_address

import httpx2


@cache
def tls_context() -> ssl.SSLContext:
    """Made once, because loading the certificates takes longer than a request."""
    return httpx2.create_ssl_context()


def is_this_machine(host: str) -> bool:
    """The client would hand even these to a proxy, for which they mean another machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
