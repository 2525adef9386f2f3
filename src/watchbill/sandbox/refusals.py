"""Telling what the sandbox refused.

To a command, a path that was never mounted is simply missing, and the kernel tells nobody. So the
errors that a command printed are read, and each path in them is looked up in the `Reach`.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from watchbill.config.sandbox import ANY_HOST
from watchbill.sandbox.reach import Access, Reach

_MISSING = r"no such file|not found|does not exist|nonexistent|ENOENT|can't cd"
_FORBIDDEN = r"permission denied|not permitted|read-only|resource busy|refusing to|EACCES|EROFS"
_FILE_ERROR = re.compile(f"{_MISSING}|(?P<forbidden>{_FORBIDDEN})", re.IGNORECASE)
_WRITING = re.compile(r"(?i)read-only|EROFS|busy|\b(create|touch|(re)?move|write|changing)\b")
_NETWORK_ERROR = re.compile(
    r"network is unreachable|could(n't| not) (resolve host|connect to server)|ENETUNREACH|EAI_AGAIN"
    r"|failure in name resolution|name or service not known|connection refused|ECONNREFUSED",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"‘]([^'"‘’\n]+)['"’]""")
_WORD = re.compile(r"""[^\s'"‘’:,()\[\]]*[./][^\s'"‘’:,()\[\]]*\w""")
_MOST_LINES, _LONGEST_LINE = 40, 2000


@dataclass(frozen=True)
class Refusal:
    what: str
    """For the model and the owner."""
    remedy: str
    """For the owner alone."""


def of_reading(path: Path) -> Refusal:
    return Refusal(f"The sandbox hides {path}.", "To allow it, add it to sandbox.read.")


def of_writing(path: Path) -> Refusal:
    what = f"The sandbox allows no change to {path}."
    if path.name == ".git" and not os.path.lexists(path):
        what += " A new repository can be made in $TMPDIR."
        return Refusal(what, 'To allow one in the workspace, set isolate = "worktree".')
    return Refusal(what, "To allow it, add it to sandbox.write.")


def of_connecting(host: str, port: int) -> Refusal:
    entry = f"[{host}]" if ":" in host else host
    entry += "" if port in (80, 443) else f":{port}"
    what = f"The sandbox refused a connection to {entry}."
    return Refusal(what, f'To allow it, add "{entry}" to sandbox.network.')


def in_output(output: str, reach: Reach) -> Iterator[Refusal]:
    if _NETWORK_ERROR.search(output):
        hosts = ["other machines" if host == ANY_HOST else host for host in reach.network]
        what = "The sandbox has no network, and none of this machine's services."
        if hosts:
            what = f"The sandbox reaches only {', '.join(hosts)}, through $HTTPS_PROXY."
        yield Refusal(what, 'To allow a host, add it to sandbox.network, such as "example.com".')
    lines = (line[:_LONGEST_LINE] for line in output.splitlines())
    errors = ((line, error) for line in lines if (error := _FILE_ERROR.search(line)))
    for line, error in islice(errors, _MOST_LINES):
        is_writing = bool(_WRITING.search(_WORD.sub("", line)))
        # Of several, the first is the program that speaks.
        for word in _QUOTED.findall(line) or _WORD.findall(line)[-1:]:
            if "\0" in word or word.startswith(("/proc/", "/dev/")):
                continue
            path = Path(os.path.realpath(reach.workspace / word))
            access = reach.access(path)
            if access is Access.HIDDEN and not is_writing and os.access(path, os.F_OK):
                yield of_reading(path)
            elif (access is Access.HIDDEN and is_writing and os.access(path.parent, os.F_OK)) or (
                access is Access.READ and error["forbidden"]
            ):
                yield of_writing(path)
