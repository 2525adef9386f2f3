"""Seatbelt, for macOS: a profile for `sandbox-exec`, in which the last rule that fits decides.

`(deny default)` leaves a few operations allowed, so those are denied by name.
Paths are passed as parameters, so that none is ever part of the profile's text.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from watchbill.sandbox.backends import GIT_IN_A_SUBFOLDER, Layout, Start
from watchbill.sandbox.reach import Access
from watchbill.sandbox.supervisor.names import (
    EVERY_LEVEL,
    GIT_SETTINGS,
    INSTALLED,
    RUN_LATER,
    Names,
)

NAME = "seatbelt"
MOUNTS = False
NOTES_WRITES = False

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """
(version 1)
(deny default)
(deny process-info* file-link file-clone)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem pseudo-tty file-read-metadata)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_MOVED_IN = "A folder that a command moves into yours can bring a read-only name, such as .envrc."
_CERTIFICATES = '(allow mach-lookup (global-name "com.apple.trustd.agent"))'
_READING = "file-read* file-map-executable file-clone"
_WRITING = "file-write* file-link"
_BY_ACCESS = {
    Access.HIDDEN: f"(deny {_READING} {_WRITING} {{0}})",
    Access.READ: f"(allow {_READING} {{0}}) (deny {_WRITING} {{0}})",
    Access.WRITE: f"(allow {_READING} {_WRITING} {{0}})",
}


def identity() -> str:
    if not os.access(_PROGRAM, os.X_OK):
        raise FileNotFoundError("it is part of macOS")
    return _PROGRAM


def differences(in_place: bool) -> list[str]:
    return [
        "A command can see whether a path exists.",
        "A command cannot use these even for itself: /tmp (only $TMPDIR), loopback, Unix sockets.",
        *([GIT_IN_A_SUBFOLDER, _MOVED_IN] if in_place else []),
    ]


def start(layout: Layout, cwd: Path) -> Start:
    parameters: dict[Path, str] = {}

    def named(path: Path) -> str:
        return f'(param "{parameters.setdefault(path, f"P{len(parameters)}")}")'

    reach = layout.reach
    lines = [_BASE, *_network(layout)]
    for path, access in sorted({rule.path: rule.access for rule in reach.rules}.items()):
        lines.append(
            _BY_ACCESS.get(access, _BY_ACCESS[Access.READ]).format(f"(subpath {named(path)})")
        )
        if str(path) in reach.names.folders:
            for verb, top, pattern in _by_name(reach.names, str(path)):
                start = f'(string-append "^" (regex-quote {named(Path(top))}) "{pattern}")'
                lines.append(f"({verb} {_WRITING} (regex {start}))")
    # A rule goes by the path, so the folders above an exception must keep their names.
    for folder in sorted({parent for rule in reach.exceptions for parent in rule.path.parents}):
        if reach.access(folder) is Access.WRITE:
            lines.append(f"(deny file-write-unlink (literal {named(folder)}))")
    defined = [f"-D{name}={path}" for path, name in parameters.items()]
    return Start([_PROGRAM, "-p", "\n".join(lines), *defined, "--"])


def _by_name(names: Names, top: str) -> Iterator[tuple[str, str, str]]:
    """`Names.protect` as rules, each with a folder and a pattern for the rest of the path."""
    anywhere, whole = "(/.*)?/", "(/.*)?$"
    yield "deny", top, f"{anywhere}{_any_of(RUN_LATER)}{whole}"
    yield "allow", top, f"{anywhere}{_any_of(INSTALLED)}/"
    yield "deny", top, f"{anywhere}{_any_of(['.git', 'HEAD'])}$"
    inside = [(each, "") for each in names.repositories if f"{each}/".startswith(f"{top}/")]
    for folder, way in [(top, f"{anywhere}[.]git"), *inside]:
        yield "allow", folder, f"{way}{anywhere}HEAD$"
        yield "deny", folder, f"{way}(/(modules|worktrees)/.*)?/{_any_of(GIT_SETTINGS)}{whole}"
    for folder, levels, endings in names.kinds:
        if f"{folder}/".startswith(f"{top}/"):
            way = "/.*" if levels == EVERY_LEVEL else "/[^/]*"
            yield "deny", folder, f"{way}{_any_of(endings)}$"


def _any_of(words: Iterable[str]) -> str:
    """In either letter case, and with no backslash for the profile's reader to take away."""

    def either(sign: re.Match[str]) -> str:
        return f"[{sign[0].lower()}{sign[0].upper()}]"

    return f"({'|'.join(re.sub('[A-Za-z.]', either, word) for word in words)})"


def _network(layout: Layout) -> Iterator[str]:
    if layout.reach.network:
        yield _CERTIFICATES
    for port in layout.ports:
        yield f'(allow network-outbound (remote tcp "localhost:{port}"))'
