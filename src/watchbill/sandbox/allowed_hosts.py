"""The entries of `fetch_hosts` and `sandbox.network`, and the addresses that each one allows."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from watchbill.base.errors import BadInput

if TYPE_CHECKING:
    from httpx2 import URL

_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Host:
    name: str
    subdomains: bool
    port: int | None
    """None allows only the scheme's usual port."""
    scheme: str | None

    def allows(self, url: "URL") -> bool:
        if url.scheme not in _USUAL_PORTS or self.scheme not in (None, url.scheme):
            return False
        usual = _USUAL_PORTS[url.scheme]
        if (usual if url.port is None else url.port) != (self.port or usual):
            return False
        name = _name_of(url)
        return name.endswith(f".{self.name}") if self.subdomains else name == self.name


def parse_host(entry: str, key: str = "fetch_hosts") -> Host:
    """Read `example.com`, `*.example.com`, `localhost:8080` or `https://example.com`."""
    from httpx2 import URL, InvalidURL

    problem = BadInput(
        "invalid-fetch-host",
        f"{entry.rpartition('@')[2][:100]!r} in {key} is not just a host.",
        'Write it as "example.com", "*.example.com" or "localhost:8080", with no user or path.',
    )
    scheme, _, address = entry.strip().lower().rpartition("://")
    try:
        # A scheme with no usual port, so that a port which was typed is always kept.
        url = URL(f"any://{address.removeprefix('*.')}")
    except (InvalidURL, UnicodeError):
        raise problem from None
    if scheme not in ("", *_USUAL_PORTS) or url.userinfo or url.raw_path != b"/":
        raise problem
    if not re.fullmatch(r"[\w.:-]+", _name_of(url)) or not (
        url.port is None or 0 < url.port < 2**16
    ):
        raise problem
    return Host(_name_of(url), address.startswith("*."), url.port, scheme or None)


def _name_of(url: "URL") -> str:
    return url.raw_host.decode("ascii").lower().removesuffix(".")
