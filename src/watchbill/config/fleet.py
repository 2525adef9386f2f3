"""The `[temporal]` table: how coordinators and workers reach one another."""

import os
import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from watchbill.base.records import Form, Name, VariableName, key_error

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_USUAL_PORT = 7233


def _check_address(text: str) -> str:
    found = _ADDRESS.fullmatch(text.strip().lower())
    if not found or not 0 < (port := int(found["port"] or _USUAL_PORT)) < 65536:
        raise ValueError('Give HOST:PORT with no scheme, such as "127.0.0.1:7233".')
    return f"{found['host']}:{port}"


def _check_server_name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError('Give a host name with no scheme or port, such as "temporal.example.com".')
    return name


def _check_file(text: str) -> str:
    path = os.path.expanduser(text.strip())  # noqa: PTH111 - Path's raises for an unknown user.
    if not (path and path.isprintable()):
        raise ValueError("Give the path of a PEM file.")
    return path


PemFile = Annotated[str, AfterValidator(_check_file)]
"""A relative path starts from the home."""


class Temporal(Form):
    address: Annotated[str, AfterValidator(_check_address)]
    """`HOST:PORT`. The usual port is 7233."""
    namespace: Name = "default"
    """Give Watchbill one of its own."""
    api_key_env: VariableName | None = None
    """The variable that holds Temporal's API key."""
    tls: bool | None = None
    """Left out, it is on when there is a key or any other setting of TLS."""
    tls_ca: PemFile | None = None
    """A PEM file of the authorities to trust, relative to the home."""
    tls_cert: PemFile | None = None
    """A PEM file with a client certificate."""
    tls_key: PemFile | None = None
    """A PEM file with its key."""
    tls_server_name: Annotated[str, AfterValidator(_check_server_name)] | None = None
    """The name in the server's certificate, if it is not the host's."""

    @property
    def uses_tls(self) -> bool:
        return bool(self.api_key_env or self._has_tls_settings) if self.tls is None else self.tls

    @property
    def _has_tls_settings(self) -> bool:
        return bool(self.tls_ca or self.tls_cert or self.tls_server_name)

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            given = "tls_cert" if self.tls_cert else "tls_key"
            raise key_error(given, "tls_cert and tls_key go together. Add the other.")
        if self.tls is False and self._has_tls_settings:
            raise key_error("tls", "The other tls_ keys would have no effect. Remove this or them.")
        return self
