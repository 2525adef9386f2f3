"""A remote of the owner's repository, reached with the owner's own credentials.

Those are git's, or else a token for that host. They go to no other host, and are in no error.
"""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, unquote, urlsplit

from watchbill.base import git
from watchbill.base.errors import Refused
from watchbill.base.secrets import Secrets
from watchbill.changes.landing import code_hosts
from watchbill.changes.landing.code_hosts import CodeHost, Login
from watchbill.changes.trees import folders_above
from watchbill.config.code_hosts import CodeHostSettings, HostKind

_PUSHING = (
    *("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"),
    "--receive-pack=git-receive-pack",  # The repository's settings could name another program.
)
_VARIABLES = {
    HostKind.GITHUB: ("GH_ENTERPRISE_TOKEN",),
    HostKind.GITLAB: ("GITLAB_TOKEN",),
    HostKind.GITEA: ("GITEA_TOKEN",),
}
_NEEDS_LOGIN = re.compile("could not read (Username|Password)|Authentication failed")


@dataclass(frozen=True)
class Remote:
    repository: Path
    name: str
    hosts: Mapping[str, CodeHostSettings]
    secrets: Secrets = field(repr=False)

    @classmethod
    def of(
        cls,
        repository: Path,
        name: str | None,
        branch: str | None,
        hosts: Mapping[str, CodeHostSettings],
        secrets: Secrets,
    ) -> Self:
        """With no `name`, it is the one that the branch follows, `origin`, or the only one."""
        known = git.ask(repository, "remote").splitlines()
        followed = git.ask(repository, "config", "--default=", f"branch.{branch}.remote")
        wanted = [name] if name else [followed, "origin", *(known if len(known) == 1 else ())]
        if found := next((each for each in wanted if each in known), None):
            return cls(repository, found, hosts, secrets)
        message = f"{repository} has no remote to push to."
        raise Refused("no-remote", message, "Add one called origin, or remove land.")

    def fetch(self, branch: str) -> None:
        wanted = f"+refs/heads/{branch}:refs/remotes/{self.name}/{branch}"
        self._git(*git.FETCHING, "--", self.name, wanted)

    def free_name(self, branch: str) -> str:
        """Git cannot have `a/b` beside a branch called `a`."""
        is_blocked = self._tips(*filter(None, folders_above(branch)))
        return branch.replace("/", "-") if is_blocked else branch

    def push(self, commit: str, branch: str) -> None:
        self._git(*_PUSHING, "--", self.name, f"{commit}:refs/heads/{branch}")

    def push_large_files(self, commit: str) -> None:
        """Git LFS would do this in a hook, and no hook is run."""
        self._git("lfs", "push", self.name, commit)

    def delete(self, branch: str, commit: str) -> None:
        """Unless somebody has added to it."""
        if self._tips(branch) == [commit]:
            ref = f"refs/heads/{branch}"
            self._git(*_PUSHING, f"--force-with-lease={ref}:{commit}", "--", self.name, f":{ref}")

    @cached_property
    def host(self) -> CodeHost:
        login = self._login()
        if login is None:
            names = " or ".join(self._variables)
            message = f"There is no token for {self._site}."
            raise Refused("no-token", message, f"Put {names} in secrets.env.")
        path = self._address.path.removeprefix(urlsplit(self._site).path)
        project = path.strip("/").removesuffix(".git")
        return code_hosts.KINDS[self._kind](self._site, project, login)

    @cached_property
    def _address(self) -> SplitResult:
        written = git.ask(self.repository, "remote", "get-url", "--", self.name)
        if "://" not in written and (short := re.fullmatch(r"([^/:]+):(.*)", written)):
            written = f"ssh://{short[1]}/{short[2].lstrip('/')}"
        return urlsplit(written)

    @cached_property
    def _settings(self) -> CodeHostSettings:
        named = {name.strip().lower(): each for name, each in self.hosts.items()}
        names = (self._address.netloc.rpartition("@")[2].lower(), self._address.hostname)
        return next((named[name] for name in names if name in named), CodeHostSettings())

    @cached_property
    def _site(self) -> str:
        address = self._address
        if self._settings.url:
            return self._settings.url.rstrip("/")
        if address.scheme in ("http", "https"):
            return f"{address.scheme}://{address.netloc.rpartition('@')[2].lower()}"
        if address.hostname:
            return f"https://{address.hostname}"
        message = f"The remote {self.name} is a folder, which takes no pull requests."
        raise Refused("no-code-host", message, 'Use land = "push".')

    @cached_property
    def _kind(self) -> HostKind:
        return self._settings.kind or code_hosts.recognise(self._site)

    @property
    def _variables(self) -> tuple[str, ...]:
        if self._settings.token_env:
            return (self._settings.token_env,)
        is_public = self._site == code_hosts.GITHUB
        return ("GH_TOKEN", "GITHUB_TOKEN") if is_public else _VARIABLES[self._kind]

    def _token(self) -> str | None:
        return next(filter(None, map(self.secrets.get, self._variables)), None)

    def _login(self) -> Login | None:
        if token := self._token():
            return Login(None, token)
        user, password = (
            unquote(x or "") for x in (self._address.username, self._address.password)
        )
        if user and self._address.scheme in ("http", "https"):
            if password:
                return Login(user, password)
            return self._stored_login() or Login(None, user)
        return self._stored_login()

    def _stored_login(self) -> Login | None:
        with suppress(git.GitFailed):
            asked = f"url={self._site}{self._address.path}\n\n".encode()
            lines = git.with_remote(self.repository, "credential", "fill", feed=asked).splitlines()
            found = dict(line.split("=", 1) for line in lines)
            return Login(found["username"], found["password"])
        return None

    def _tips(self, *branches: str) -> list[str]:
        refs = [f"refs/heads/{branch}" for branch in branches]
        listing = ("ls-remote", "--upload-pack=git-upload-pack", "--", self.name, *refs)
        listed = self._git(*listing) if refs else ""
        return [commit for commit, ref in map(str.split, listed.splitlines()) if ref in refs]

    def _git(self, *arguments: str) -> str:
        try:
            try:
                return git.with_remote(self.repository, *arguments)
            except git.GitFailed as error:
                if not (_NEEDS_LOGIN.search(error.message) and (header := self._header())):
                    raise
                return git.with_remote(self.repository, *arguments, GIT_CONFIG_PARAMETERS=header)
        except git.GitFailed as error:
            raise Refused("remote-failed", error.message, self._remedy(arguments, error)) from None

    def _header(self) -> str | None:
        with suppress(Refused):  # A plain git server has no token, and git's own error says more.
            if token := self._token():
                basic = base64.b64encode(f"oauth2:{token}".encode()).decode()
                return f"'http.{self._site}/.extraHeader=Authorization: Basic {basic}'"
        return None

    def _remedy(self, arguments: tuple[str, ...], error: git.GitFailed) -> str:
        command = f"git {'push' if 'push' in arguments[:2] else 'fetch'} {self.name}"
        remedy = f"Check that `{command}` works without a prompt where Watchbill runs."
        with suppress(Refused):
            if _NEEDS_LOGIN.search(error.message):
                return f"{remedy} Or put a valid {self._variables[0]} in secrets.env."
        return remedy
