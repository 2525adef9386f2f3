"""Running git where an agent may have written, without running anything that it planted.

Git gets none of Watchbill's keys, runs no hook, and reaches a remote only by `with_remote`. A
setting that names a program counts only from the owner's global configuration, such as Git LFS's
filter, and never from the repository's. That cannot cover a nested repository, whose settings are
its own: use no command that looks inside one, as `status` and `add` do unless they are told not to.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from watchbill.base.errors import Refused

MAX_SECONDS = 1800
FETCHING = (
    *("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"),
    "--upload-pack=git-upload-pack",  # The repository's settings could name another program.
)

_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR")
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0"}
_FOR_REMOTES = re.compile(
    r"SSH_AUTH_SOCK|GIT_(SSH|SSH_COMMAND|ASKPASS|SSL_CAINFO)|SSL_CERT_(FILE|DIR)|(GH|GITHUB)_TOKEN"
    r"|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR|KRB5CCNAME|(?i:(https?|all|no)_proxy)"
)
"""What the owner's ssh agent, credential helper and proxy are found by."""
_PROTOCOLS = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_PROXY_COMMAND": ""}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_NO_LFS_SERVER = {"lfs.url": f"file://{os.devnull}", "lfs.skipDownloadErrors": "true"}
"""Git LFS would otherwise ask whatever server an agent has named in `.lfsconfig`."""
_PROGRAMS = {
    r"filter\..+|credential\.(.+\.)?helper": "",
    r"hook\..+\.command": "true",
    r"diff\.(external|.+\.(command|textconv))|merge\..+\.driver|gpg\.(.+\.)?program": "false",
    r"core\.(sshcommand|askpass|editor|alternaterefscommand)": "false",
    r"lfs\.(extension\..+\.(clean|smudge)|customtransfer\..+\.path)": "false",
}
"""The settings that name a program, and what stands in for the repository's value."""


class GitFailed(Refused):
    def __init__(
        self, folder: Path, command: str, cause: str, exit_code: int = -1, output: bytes = b""
    ) -> None:
        self.exit_code, self.output = exit_code, output
        cause = re.sub(r"://[^/\s]*@", "://", cause)[-500:]  # An address can hold a password.
        remedy = "Check the repository. `git worktree list` shows any work that was left there."
        super().__init__("git-failed", f"git {command} failed in {folder}: {cause}", remedy)


class Session:
    """Git in one folder. Its settings are read once, so nothing else may run there meanwhile."""

    def __init__(self, folder: Path, **variables: str) -> None:
        """`variables` are added to git's environment."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env = inherited | _ENVIRONMENT | variables
        configured = list(_configured(folder, env))
        settings = _SETTINGS | _without_programs(configured)
        settings |= {} if env["GIT_ALLOW_PROTOCOL"] else _NO_LFS_SERVER
        env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._folder, self._env = folder, env
        self.configuration = {key: value for _, key, value in configured}
        """As git's files have it, without Watchbill's own settings."""

    def run(self, *arguments: str, feed: bytes = b"") -> bytes:
        return _call(self._folder, arguments, self._env, feed)

    def ask(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).rstrip("\n")


def run(folder: Path, *arguments: str, feed: bytes = b"", **variables: str) -> bytes:
    """What git prints. `variables` are added to its environment."""
    return Session(folder, **variables).run(*arguments, feed=feed)


def ask(folder: Path, *arguments: str, **variables: str) -> str:
    """`run`, for an answer that is an id, a path or a few lines."""
    return Session(folder, **variables).ask(*arguments)


def with_remote(folder: Path, *arguments: str, feed: bytes = b"", **variables: str) -> str:
    """`ask`, for a command that reaches a remote as the owner. Never use it inside a sandbox."""
    owners = {name: value for name, value in os.environ.items() if _FOR_REMOTES.fullmatch(name)}
    printed = run(folder, *arguments, feed=feed, **owners, **_PROTOCOLS, **variables)
    return os.fsdecode(printed).rstrip("\n")


def fetch(folder: Path, source: str, wanted: str, *options: str) -> None:
    with_remote(folder, *FETCHING, *options, "--", source, wanted)


def names(output: bytes) -> set[bytes]:
    """The entries of what git prints under `-z`."""
    return set(output.split(b"\0")[:-1])


def is_top(folder: Path) -> bool:
    """Whether a checkout begins here. Codex's sandbox can leave an empty `.git`, which is none."""
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def top_of(folder: Path) -> Path:
    """Where the checkout that holds it begins. With none, the folder itself."""
    return next(filter(is_top, (folder, *folder.parents)), folder)


def is_inside(folder: Path) -> bool:
    return any(map(is_top, (folder, *folder.parents)))


def _configured(folder: Path, env: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each setting's scope, key and value."""
    listed = os.fsdecode(_call(folder, ("config", "--list", "--show-scope", "-z"), env)).split("\0")
    for scope, entry in zip(listed[:-1:2], listed[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        yield scope, key, value if has_value else "true"


def _without_programs(configured: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    """Settings that undo each of the repository's which names a program."""
    owners, undone = {}, {}
    for scope, key, value in configured:
        if scope not in ("local", "worktree"):
            owners[key] = value
            continue
        for pattern, harmless in _PROGRAMS.items():
            if re.fullmatch(pattern, key):
                undone[key] = owners.get(key, harmless)
    return undone


def _call(
    folder: Path, arguments: tuple[str, ...], env: Mapping[str, str], feed: bytes = b""
) -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env,
            input=feed,
            capture_output=True,
            timeout=MAX_SECONDS,
            start_new_session=True,  # Ctrl-C must not end it while it saves an agent's work.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitFailed(folder, arguments[0], str(error)) from error
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise GitFailed(folder, arguments[0], cause, done.returncode, done.stdout)
    return done.stdout
