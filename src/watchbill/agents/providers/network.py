"""What requests to models and for web pages have in common, and the one way to get a page."""

from collections.abc import Callable
from urllib.parse import urlsplit

import httpx2

from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.network import is_this_machine, tls_context

CONNECT_SECONDS = 15
MAX_REDIRECTS = 5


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
        "Fix HTTPS_PROXY or ALL_PROXY. A SOCKS proxy needs: pip install socksio",
    )


async def download(
    url: httpx2.URL, max_bytes: int, check: Callable[[httpx2.URL], None]
) -> tuple[httpx2.Response, bytes]:
    """A GET with no cookie, whose body is cut once it passes `max_bytes`, as decompressed.

    `check` sees each address before it is asked, and raises to refuse it.
    """
    for _ in range(MAX_REDIRECTS + 1):
        check(url)
        async with _client(url) as client, client.stream("GET", url) as response:
            if response.next_request is None:
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        break
                return response, bytes(body)
            url = response.next_request.url
    raise httpx2.TooManyRedirects(f"there were more than {MAX_REDIRECTS} redirects")


def _client(url: httpx2.URL) -> httpx2.AsyncClient:
    try:
        return httpx2.AsyncClient(
            verify=tls_context(),
            trust_env=may_use_proxy(str(url)),
            timeout=None,
            headers={"User-Agent": "Watchbill"},
        )
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        raise unusable_proxy(Phase.TOOL) from error
