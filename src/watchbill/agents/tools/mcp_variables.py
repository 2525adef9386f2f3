"""`${NAME}` in the settings of an MCP server, which keeps its secrets out of the ledger.

A definition stores the settings as they were written, and they are filled in when the server is
started. So a secret that is written out must be caught before it is stored.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from watchbill.base.credentials import scrub
from watchbill.base.errors import BadInput
from watchbill.base.secrets import SHORTEST_REDACTED, Secrets
from watchbill.config.agents import McpServer

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_THE_WORKSPACE = ("PWD", "CLAUDE_PROJECT_DIR", "workspaceFolder")

_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|credential|authorization|cookie|(\b|_)(pat|pass|auth|dsn))s?$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"^(bearer|basic|token)\b", re.IGNORECASE)
_NAMED_VALUE = re.compile(r"([\w-]{1,60})\"?(?:=|: ?\"?)(?=([^&\"]{0,200}))")


def is_written_secret(name: str, text: str) -> bool:
    """Whether the variable, header or option of that name holds a secret itself."""
    written = _VARIABLE.sub(lambda found: found[2] or "", text)
    return scrub(written) != written or any(
        _SECRET_NAME.search(key) and _could_be_secret(value)
        for key, value in [(name, written), *_NAMED_VALUE.findall(written)]
    )


def require_no_secrets(name: str, server: McpServer) -> None:
    for place, label, text in _texts(server):
        if is_written_secret(label, text):
            raise BadInput(
                "secret-in-settings",
                f"The MCP server {name!r} has what looks like a secret in its {place}, which"
                " would be stored in the ledger.",
                "Put it in secrets.env as NAME=value, and write ${NAME} in its place.",
            )


def filled_in(server: McpServer, workspace: Path, secrets: Secrets) -> McpServer:
    """Raises `BadInput` for a variable that is not set.

    In a command or its arguments one stays as written, for a shell or the server to fill in.
    """

    def filler(*, insist: bool) -> Callable[[str], str]:
        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            known = str(workspace) if name in _THE_WORKSPACE else secrets.for_setting(name)
            if known is None and default is None and insist:
                remedy = "Put it in secrets.env in the home."
                raise BadInput("missing-variable", f"{name} is not set.", remedy)
            return known or (found[0] if default is None else default)

        return lambda text: _VARIABLE.sub(value, text)

    fill, offer = filler(insist=True), filler(insist=False)
    return server.but(
        command=server.command and offer(server.command),
        args=tuple(map(offer, server.args)),
        cwd=server.cwd and fill(server.cwd),
        url=server.url and fill(server.url),
        env={name: fill(text) for name, text in (server.env or {}).items()},
        headers={name: fill(text).strip() for name, text in (server.headers or {}).items()},
    )


def with_workspace(text: str, workspace: Path) -> str:
    """Other variables stay as they are."""
    return _VARIABLE.sub(lambda v: str(workspace) if v[1] in _THE_WORKSPACE else v[0], text)


def _could_be_secret(value: str) -> bool:
    bare = _SCHEME.sub("", value).strip()
    return len(bare) >= SHORTEST_REDACTED and not bare.startswith(("/", "~/", "./", "-", "$"))


def _texts(server: McpServer) -> Iterator[tuple[str, str, str]]:
    """Each setting's place in words, the name that it goes by, and its text."""
    yield "url", "", server.url or ""
    for before, argument in zip(("", *server.args), server.args, strict=False):
        yield "args", before if before.startswith("--") else "", argument
    for kind, table in (("variable", server.env), ("header", server.headers)):
        for name, text in (table or {}).items():
            yield f"{kind} {name}", name, text
