"""By which name a request reached the console.

The port in `Host` says nothing: a tunnel changes it, and one proxy drops it where another adds it.
"""

import re

from starlette.requests import Request

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_PORT = re.compile(r":\d{1,5}\Z")


def is_loopback(request: Request) -> bool:
    return _name(request.headers.get("host", "")) in _LOOPBACK


def is_public(request: Request, public_url: str | None) -> bool:
    if public_url is None:
        return False
    return _name(request.headers.get("host", "")) == _name(public_url.partition("://")[2])


def came_by_tls(request: Request, public_url: str | None) -> bool:
    if request.headers.get("x-forwarded-proto") == "https":
        return True
    if is_loopback(request):
        return public_url == f"https://{request.headers['host'].lower()}"
    return public_url is not None and public_url.startswith("https://")


def _name(host: str) -> str:
    return _PORT.sub("", host.lower())
