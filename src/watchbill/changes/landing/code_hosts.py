"""Pull requests on GitHub, GitLab and Gitea. No redirect is followed."""

import base64
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from watchbill.base.errors import Refused
from watchbill.config.code_hosts import HostKind

if TYPE_CHECKING:
    import httpx2

GITHUB = "https://github.com"

_SECONDS = 30
_NOT_ALLOWED = 405
_KNOWN = {
    GITHUB: HostKind.GITHUB,
    "https://gitlab.com": HostKind.GITLAB,
    "https://codeberg.org": HostKind.GITEA,
    "https://gitea.com": HostKind.GITEA,
}
_SIGNS = {
    HostKind.GITEA: "api/v1/version",
    HostKind.GITLAB: "api/v4/version",
    HostKind.GITHUB: "api/v3/meta",
}
"""What only that kind answers in JSON, if only to ask for a login."""


class RequestState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True)
class Request:
    number: int
    url: str
    state: RequestState
    head: str


@dataclass(frozen=True)
class Login:
    user: str | None
    secret: str = field(repr=False)


class HostRefused(Refused):
    def __init__(self, site: str, cause: str, status: int | None = None) -> None:
        remedy = ""
        if status in (401, 403, 404):
            remedy = "Check that the token may write pull requests there."
        elif status == _NOT_ALLOWED:
            remedy = "Give the pull request what it lacks there, such as a review, and try again."
        super().__init__("code-host-failed", f"{site} {cause}", remedy)
        self.status = status


@dataclass(frozen=True)
class CodeHost(ABC):
    """Its operations block, and raise `HostRefused`."""

    site: str
    project: str
    login: Login

    @abstractmethod
    def find(self, branch: str) -> Request | None:
        """The newest request from that branch, in any state."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str) -> Request: ...

    @abstractmethod
    def close(self, number: int) -> None: ...

    @abstractmethod
    def merge(self, number: int, head: str) -> None:
        """Only while its branch is at `head`."""

    def get(self, number: int) -> Request:
        return self._read(self._call("GET", f"/{number}"))

    @property
    @abstractmethod
    def _requests(self) -> str:
        """The address of the project's requests."""

    @abstractmethod
    def _request(self, reply: Any) -> Request: ...

    @property
    def _authorization(self) -> str:
        return f"Bearer {self.login.secret}"

    def _read(self, reply: Any) -> Request:
        with self._reading():
            return self._request(reply)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError):
            raise HostRefused(self.site, "gave an answer that cannot be read.") from None

    def _call(self, method: str, path: str = "", /, **values: object) -> Any:
        sent = {"params" if method == "GET" else "json": values}
        headers = {"authorization": self._authorization}
        reply = _send(self.site, method, self._requests + path, headers=headers, **sent)
        if not reply.is_success:
            said = " ".join(reply.text.replace(self.login.secret, "[token]")[:300].split())
            raise HostRefused(self.site, f"answered {reply.status_code}: {said}", reply.status_code)
        with self._reading():
            return reply.json() if reply.content else None


class GitHub(CodeHost):
    def find(self, branch: str) -> Request | None:
        found = self._call("GET", state="all", head=f"{self.project.partition('/')[0]}:{branch}")
        with self._reading():
            return self._request(found[0]) if found else None

    def open(self, branch: str, base: str, title: str, body: str) -> Request:
        return self._read(self._call("POST", head=branch, base=base, title=title, body=body))

    def close(self, number: int) -> None:
        self._call("PATCH", f"/{number}", state="closed")

    def merge(self, number: int, head: str) -> None:
        """In the first way that the repository allows."""
        refusals = []
        for way in ("merge", "squash", "rebase"):
            try:
                return self._merge(number, head, way)
            except HostRefused as error:
                if error.status != _NOT_ALLOWED:
                    raise
                refusals.append(error)
        raise refusals[0]

    def _merge(self, number: int, head: str, way: str) -> None:
        self._call("PUT", f"/{number}/merge", sha=head, merge_method=way)

    @property
    def _requests(self) -> str:
        api = "https://api.github.com" if self.site == GITHUB else f"{self.site}/api/v3"
        return f"{api}/repos/{self.project}/pulls"

    def _request(self, reply: Any) -> Request:
        state = RequestState.MERGED if reply["merged_at"] else RequestState(reply["state"])
        return Request(int(reply["number"]), str(reply["html_url"]), state, reply["head"]["sha"])


class Gitea(GitHub):
    """It copies most of GitHub's API. So does Forgejo."""

    def find(self, branch: str) -> Request | None:
        """It cannot filter by branch. One that is open it refuses to open again in any case."""
        newest = self._call("GET", state="all", limit=50)
        with self._reading():
            own = (each for each in newest if each["head"]["label"] == branch)
            return next(map(self._request, own), None)

    def _merge(self, number: int, head: str, way: str) -> None:
        """After each push to the base, it takes a moment to know that a request can be merged."""
        for seconds_left in reversed(range(_SECONDS)):
            try:
                self._call("POST", f"/{number}/merge", Do=way, head_commit_id=head)
                return
            except HostRefused as error:
                if "try again later" not in error.message:
                    raise
                if not seconds_left:
                    raise HostRefused(self.site, "cannot merge it yet. Try again later.") from None
                time.sleep(1)

    @property
    def _requests(self) -> str:
        *above, owner, name = f"/{self.project}".split("/")  # It may be served below a path.
        return f"{self.site}{'/'.join(above)}/api/v1/repos/{owner}/{name}/pulls"

    @property
    def _authorization(self) -> str:
        if self.login.user is None:
            return super()._authorization
        return (
            f"Basic {base64.b64encode(f'{self.login.user}:{self.login.secret}'.encode()).decode()}"
        )


class GitLab(CodeHost):
    def find(self, branch: str) -> Request | None:
        found = self._call("GET", state="all", source_branch=branch)
        with self._reading():
            return self._request(found[0]) if found else None

    def open(self, branch: str, base: str, title: str, body: str) -> Request:
        branches = {"source_branch": branch, "target_branch": base}
        return self._read(self._call("POST", **branches, title=title, description=body))

    def close(self, number: int) -> None:
        self._call("PUT", f"/{number}", state_event="close")

    def merge(self, number: int, head: str) -> None:
        self._call("PUT", f"/{number}/merge", sha=head)

    @property
    def _requests(self) -> str:
        return f"{self.site}/api/v4/projects/{quote(self.project, safe='')}/merge_requests"

    def _request(self, reply: Any) -> Request:
        is_open = reply["state"] in ("opened", "locked")
        state = RequestState.OPEN if is_open else RequestState(reply["state"])
        return Request(int(reply["iid"]), str(reply["web_url"]), state, reply["sha"])


KINDS: dict[HostKind, type[GitHub | GitLab]] = {
    HostKind.GITHUB: GitHub,
    HostKind.GITLAB: GitLab,
    HostKind.GITEA: Gitea,
}


def recognise(site: str) -> HostKind:
    """A site that is not well known is asked, with no token."""
    if site in _KNOWN:
        return _KNOWN[site]
    for kind, path in _SIGNS.items():
        reply = _send(site, "GET", f"{site}/{path}")
        with suppress(ValueError):
            if reply.status_code in (200, 401, 403) and isinstance(reply.json(), dict):
                return kind
    message = f"{site} does not answer as GitHub, GitLab or Gitea would."
    remedy = f'Give its kind and url under [code_hosts."{urlsplit(site).hostname}"] in config.toml.'
    raise Refused("unknown-code-host", message, remedy)


def _send(site: str, method: str, url: str, **request: Any) -> "httpx2.Response":
    import httpx2

    from watchbill.base.network import is_this_machine, tls_context

    try:
        is_direct = is_this_machine(httpx2.URL(url).host)
        with httpx2.Client(verify=tls_context(), trust_env=not is_direct, timeout=_SECONDS) as web:
            return web.request(method, url, **request)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        # Only its name, since its text can quote a header.
        raise HostRefused(site, f"could not be reached ({type(error).__name__}).") from None
