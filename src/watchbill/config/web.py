"""The `[web]` table, and the address by which the owner reaches the console from elsewhere."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from watchbill.base.records import Form
from watchbill.config.delivery import WebAddress

_USUAL_PORTS = {"http": 80, "https": 443}


def _as_origin(address: str) -> str:
    """As a browser writes it in the Origin header, so that the two can be compared."""
    url = urlsplit(address)
    if url.path.strip("/") or url.query or url.fragment or "@" in url.netloc:
        raise ValueError(
            'Give only a scheme, a host and a port, as in "https://watch.example.org".'
        )
    host = url.netloc.lower().removesuffix(f":{_USUAL_PORTS[url.scheme]}")
    if not host.isascii():
        raise ValueError("Write the host in its ASCII form, which starts with xn--.")
    return f"{url.scheme}://{host}"


PublicUrl = Annotated[WebAddress, AfterValidator(_as_origin)]


class Web(Form):
    port: int = Field(8642, ge=0, le=65535)
    """The console's port. 0 takes any that is free."""
