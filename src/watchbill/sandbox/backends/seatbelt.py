"""Seatbelt, for macOS: a profile for `sandbox-exec`, in which the last rule that fits decides.

Paths are passed as parameters, so that none is ever part of the profile's text.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from watchbill.config.sandbox import OPEN
from watchbill.sandbox.backends import Layout, Start
from watchbill.sandbox.reach import Access

NAME = "seatbelt"
MOUNTS = False

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem pseudo-tty file-read-metadata)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+") (extension "com.apple.sandbox.pty")))
"""
_CERTIFICATES = '(allow mach-lookup (global-name "com.apple.trustd.agent"))'
_OPEN_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
"""
_BY_ACCESS = {
    Access.HIDDEN: "(deny file-read* file-write* file-link {0})",
    Access.READ: "(allow file-read* file-map-executable {0}) (deny file-write* file-link {0})",
    Access.WRITE: "(allow file-read* file-map-executable file-write* file-link {0})",
}


def identity() -> str:
    if not os.access(_PROGRAM, os.X_OK):
        raise FileNotFoundError("it is part of macOS")
    return _PROGRAM


def differences() -> list[str]:
    return [
        "A command can see whether a path exists.",
        "A command cannot use these even for itself: /tmp (only $TMPDIR), loopback, Unix sockets.",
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
    # A rule goes by the path, so the folders above an exception must keep their names.
    for folder in sorted({parent for rule in reach.exceptions for parent in rule.path.parents}):
        if reach.access(folder) is Access.WRITE:
            lines.append(f"(deny file-write-unlink (literal {named(folder)}))")
    defined = [f"-D{name}={path}" for path, name in parameters.items()]
    return Start([_PROGRAM, "-p", "\n".join(lines), *defined, "--"])


def _network(layout: Layout) -> Iterator[str]:
    if layout.reach.network:
        yield _CERTIFICATES
    if layout.reach.network == OPEN:
        yield _OPEN_NETWORK
    for port in layout.ports:
        yield f'(allow network-outbound (remote tcp "localhost:{port}"))'
