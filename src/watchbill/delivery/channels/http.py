"""One HTTP request, bounded in time and size, whose every ending is an error class."""

import asyncio
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import httpx2

from watchbill.base.network import is_this_machine, tls_context
from watchbill.delivery.channels.logs import muted
from watchbill.delivery.reasons import Failure, Reason, causes

CONNECT_SECONDS = 10
"""Less than a channel's default timeout, so that a silent address is known to have got nothing."""

_STATUS_REASONS = {
    401: Reason.UNAUTHORIZED,
    403: Reason.UNAUTHORIZED,
    404: Reason.NOT_FOUND,
    408: Reason.SERVER_ERROR,
    425: Reason.RATE_LIMITED,
    429: Reason.RATE_LIMITED,
}
_STATUS_CLASS_REASONS = {3: Reason.REDIRECTED, 4: Reason.REJECTED}


def request(
    method: str,
    url: str,
    *,
    timeout: timedelta,
    now: datetime,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
) -> Failure | None:
    """None for a 2xx answer. No redirect is followed, and the answer's body is never read."""
    try:
        direct = is_this_machine(httpx2.URL(url).host)
    except (httpx2.InvalidURL, UnicodeError):
        return Failure(Reason.INVALID_URL)
    try:
        client = httpx2.AsyncClient(
            verify=tls_context(),
            trust_env=not direct,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            headers={"user-agent": "watchbill"},
        )
    except OSError:  # SSL_CERT_FILE names no certificates.
        return Failure(Reason.TLS_ERROR)
    except (ImportError, ValueError, httpx2.InvalidURL):
        return Failure(Reason.UNUSABLE_PROXY)

    async def exchange() -> httpx2.Response:
        # The client's timeouts start again with each byte, so only a cancellation bounds the whole.
        with muted():
            async with (
                asyncio.timeout(timeout.total_seconds()),
                client,
                client.stream(method, url, headers=headers, content=body) as response,
            ):
                return response

    try:
        # `asyncio.run` would go on to wait for a name lookup that hangs.
        with closing(asyncio.new_event_loop()) as loop:
            response = loop.run_until_complete(exchange())
    except TimeoutError:
        return Failure(Reason.TIMEOUT)
    except (httpx2.InvalidURL, UnicodeError):
        return Failure(Reason.INVALID_URL)
    except httpx2.ConnectTimeout:
        return Failure(Reason.UNREACHABLE)
    except (httpx2.ConnectError, httpx2.ProxyError, ssl.SSLError) as error:
        insecure = any(isinstance(cause, ssl.SSLError) for cause in causes(error))
        return Failure(Reason.TLS_ERROR if insecure else Reason.UNREACHABLE)
    except httpx2.TransportError:
        return Failure(Reason.CONNECTION_LOST)
    if response.is_success:
        return None
    status = response.status_code
    by_class = _STATUS_CLASS_REASONS.get(status // 100, Reason.SERVER_ERROR)
    wait = _retry_after(response.headers.get("retry-after", ""), now)
    return Failure(_STATUS_REASONS.get(status, by_class), wait)


def _retry_after(header: str, now: datetime) -> timedelta:
    """Seconds or an HTTP date. Anything else asks for no wait."""
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            return timedelta(seconds=min(float(header), 1e9))
        moment = parsedate_to_datetime(header)
        return moment.replace(tzinfo=moment.tzinfo or UTC) - now
    return timedelta(0)
