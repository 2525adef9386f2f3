"""A material at a web address.

Only an address that the owner wrote is fetched. It may redirect within its own host, or to a public
one over HTTPS, whose certificate also shows that the name was not pointed elsewhere meanwhile. No
cookie, key or password is sent. Size is counted after decompression.
"""

import asyncio
import mimetypes
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed

if TYPE_CHECKING:
    from httpx2 import URL, Response

MAX_BODY_BYTES = 50 * 1024 * 1024
TIME_LIMIT_SECONDS = 120

_OFFICE = "application/vnd.openxmlformats-officedocument"
_SUFFIXES = {
    "application/epub+zip": ".epub",
    "application/vnd.ms-outlook": ".msg",
    "application/vnd.oasis.opendocument.text": ".odt",
    "application/xhtml+xml": ".html",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
}
_VAGUE = ("", "text/plain", "application/octet-stream", "application/zip")
_SAVE_IT = "Check the address, or save the document and give the file."


@dataclass(frozen=True)
class Fetched:
    body: bytes
    suffix: str
    charset: str | None = None

    @property
    def as_file(self) -> bytes:
        """A file has no header, so a byte-order mark takes its place, and overrules a <meta>."""
        import webencodings

        encoding = webencodings.lookup(self.charset or "")
        if encoding and self.suffix in (".html", ".txt", ".md", ".csv", ".tsv"):
            return str(webencodings.decode(self.body, encoding)[0]).encode("utf-8-sig")
        return self.body


def is_url(entry: str) -> bool:
    return re.match(r"https?://", entry, re.IGNORECASE) is not None


def refuse(address: str) -> Fetched:
    """For inputs that an agent wrote. It could otherwise reach any host, and send it anything."""
    message = f"{address[:200]} is a URL, and only the owner's URLs are fetched."
    raise BadInput("url-not-allowed", message, "Give the text, or a file in the workspace.")


def only_check(address: str) -> Fetched:
    """For checking a definition, which must not depend on what a site answers today."""
    _parsed(address)
    return Fetched(address.encode(), ".txt")


def fetch(address: str) -> Fetched:
    import httpx2

    url = _parsed(address)
    try:
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may have a loop of its own.
            limited = asyncio.wait_for(_follow(url), TIME_LIMIT_SECONDS)
            return thread.submit(asyncio.run, limited).result()
    except TimeoutError:
        cause = f"it took more than {TIME_LIMIT_SECONDS} seconds"
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, OSError, Failed) as error:
        cause = str(error).removesuffix(".") or type(error).__name__
    raise BadInput("fetch-failed", f"Cannot fetch {address}: {cause}.", _SAVE_IT)


def _parsed(address: str) -> "URL":
    from httpx2 import URL, InvalidURL

    with suppress(InvalidURL, UnicodeError):
        url = URL(address)
        if url.host and not url.userinfo and (url.port or 0) < 2**16:
            return url
    message = f"{address.rpartition('@')[2][:200]!r} is not a web address, or has a password."
    raise BadInput("invalid-input", message, _SAVE_IT)


async def _follow(first: "URL") -> Fetched:
    from watchbill.agents.providers.network import download

    def check(url: "URL") -> None:
        if not _may_follow(first, url):
            target = url.copy_with(userinfo=b"")
            raise ValueError(f"it redirects to {target}, which is no public HTTPS address")

    response, body = await download(first, MAX_BODY_BYTES, check)
    if not response.is_success:
        raise ValueError(f"HTTP {response.status_code} {response.reason_phrase}".strip())
    if len(body) > MAX_BODY_BYTES:
        raise ValueError(f"it holds over {MAX_BODY_BYTES:,} bytes")
    return Fetched(body, _suffix(response, body), response.charset_encoding)


def _may_follow(first: "URL", url: "URL") -> bool:
    if url.userinfo:
        return False
    if (url.host, url.port) == (first.host, first.port):
        return True
    if url.scheme != "https":
        return False
    found = socket.getaddrinfo(url.raw_host, None)
    return all(ip_address(each[4][0]).is_global for each in found)


def _suffix(response: "Response", body: bytes) -> str:
    """By the reply's type, or by its name where the type says little."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if body.startswith(b"%PDF-"):
        return ".pdf"
    if kind not in _VAGUE:
        return _SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or ".txt"
    disposition = response.headers.get("Content-Disposition", "")
    name = re.search(r'filename\*?="?([^";]+)', disposition)
    suffix = PurePosixPath(name[1] if name else response.url.path).suffix.lower()
    return suffix if re.fullmatch(r"\.[a-z]{2,5}", suffix) else ".txt"
