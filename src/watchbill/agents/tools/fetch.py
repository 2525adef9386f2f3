"""`fetch_url`: a GET of text from a host that the owner listed.

The address is checked as the HTTP client parsed it, and again at each redirect. No cookie, key or
password is sent. Size is counted after decompression.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import httpx2
from pydantic import Field

from watchbill.agents.providers.network import download
from watchbill.agents.tools.tool import PAGE_CHARACTERS, Tool, ToolError, define
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.sandbox.allowed_hosts import Host, parse_host

MAX_BODY_BYTES = 2 * 1024 * 1024
TIME_LIMIT_SECONDS = 30


class FetchUrl(Record):
    """Get the readable text at a web address. A long text comes a page at a time."""

    url: str = Field(max_length=8000)
    start: int = Field(default=0, ge=0, description="How many characters to skip.")


def fetch_tool(fetch_hosts: Sequence[str], secrets: Secrets) -> Tool:
    hosts = [parse_host(entry) for entry in fetch_hosts]
    tool = define("fetch_url", FetchUrl, partial(_fetch, hosts, secrets), changing=False)
    return replace(tool, description=f"{tool.description} Hosts: {', '.join(fetch_hosts)}.")


async def _fetch(hosts: Sequence[Host], secrets: Secrets, arguments: FetchUrl) -> str:
    try:
        async with asyncio.timeout(TIME_LIMIT_SECONDS):
            text: str = secrets.redact(await _text_at(hosts, httpx2.URL(arguments.url.strip())))
    except TimeoutError:
        raise ToolError(f"The fetch took more than {TIME_LIMIT_SECONDS} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"The fetch failed: {str(error) or type(error).__name__}") from error
    end = arguments.start + PAGE_CHARACTERS
    more = f"\n[There is more. Go on with start={end}.]" if len(text) > end else ""
    return text[arguments.start : end] + more


def _check(hosts: Sequence[Host], url: httpx2.URL) -> None:
    if url.userinfo:
        raise ToolError("An address with a user or a password is not fetched.")
    if not any(host.allows(url) for host in hosts):
        raise ToolError(f"{url} is not a web address on one of the allowed hosts.")


async def _text_at(hosts: Sequence[Host], url: httpx2.URL) -> str:
    response, body = await download(url, MAX_BODY_BYTES, partial(_check, hosts))
    try:
        text = body[:MAX_BODY_BYTES].decode(response.encoding or "utf-8", errors="replace")
    except LookupError:
        raise ToolError(f"The reply's charset, {response.encoding}, is not one of text.") from None
    if "\0" in text:
        raise ToolError(f"The reply is not text but {response.headers.get('Content-Type')}.")
    if "html" in response.headers.get("Content-Type", "").lower():
        text = await _readable(text, body[:MAX_BODY_BYTES], response)
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code}. {text}")
    if len(body) > MAX_BODY_BYTES:
        return f"{text}\n[Only the first {MAX_BODY_BYTES:,} bytes were fetched.]"
    return text


async def _readable(text: str, body: bytes, response: httpx2.Response) -> str:
    from watchbill.agents.tools.page_text import readable

    html = text if response.charset_encoding else body  # Or else the page names its own.
    text = await asyncio.to_thread(readable, html, str(response.url))
    return text or "[The page has no text. It may need JavaScript, which is not run.]"
