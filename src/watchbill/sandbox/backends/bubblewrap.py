"""bubblewrap: an empty root with the rules mounted into it, and namespaces of its own.

Every folder between a writable mount and a mount beneath it is made a mount point too. Otherwise a
command could rename that folder, and put a copy or a link of its own in its place.

A mount needs something to cover, so it cannot keep a name from being made. In the owner's folders
the supervisor's broker holds all that is read-only, as it does under Landlock.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from watchbill.base.digests import derive_id
from watchbill.sandbox import toolchains
from watchbill.sandbox.backends import Layout, Start, seccomp
from watchbill.sandbox.reach import Access, Rule
from watchbill.sandbox.supervisor import kernel

NAME = "bubblewrap"
MOUNTS = True
NOTES_WRITES = True

_SHARED_MEMORY_BYTES = 1024**3
_ROOT, _ETC, _TMP = Path("/"), Path("/etc"), Path("/tmp")
_LARGE = re.compile(
    r"/(alternatives|certs|ca-certificates|ca-trust|crypto-policies|fonts|java[^/]*)$"
)


def identity() -> str:
    program = _program()
    status = Path(program).stat()
    return f"{program} {status.st_size} {status.st_mtime_ns}"


def differences(in_place: bool) -> list[str]:
    return []


def start(layout: Layout, cwd: Path) -> Start:
    reach, ports = layout.reach, layout.ports
    waiting = ["--info-fd", str(kernel.INFO_FD), "--block-fd", str(kernel.BLOCK_FD)]
    prefix = [
        _program(),
        *_privileges(),
        *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
        *("--unshare-net", "--die-with-parent", "--new-session"),
        *("--seccomp", str(kernel.FILTER_FD)),
        *_mounts(layout),
        *("--chdir", str(reach.inside(cwd))),
        *(waiting if ports or reach.owners else ()),
        "--",
    ]
    settings: dict[str, object]
    settings = {"filter": seccomp.for_namespaces(has_broker=bool(reach.owners)), "ports": ports}
    if reach.owners:
        rules = dict.fromkeys((str(_TMP), "/dev/shm"), Access.WRITE.value)
        for rule in reach.rules:
            access = Access.WRITE if rule.access is Access.OVERLAY else rule.access
            rules[str(rule.inside)] = access.value
        settings |= {"questions": seccomp.for_the_broker(), "files": layout.for_the_broker(rules)}
    return Start(prefix, {"bubblewrap": settings})


def _program() -> str:
    if sys.platform != "linux" or (found := shutil.which("bwrap")) is None:
        raise FileNotFoundError("it is not installed")
    return found


@cache
def _knows(program: str, option: str) -> bool:
    return option in subprocess.run([program, "--help"], capture_output=True, text=True).stdout


def _privileges() -> list[str]:
    """Root keeps only its rights over other users' files, which a checkout often consists of."""
    if not kernel.is_administrator():
        return ["--unshare-user", "--cap-drop", "ALL"]
    kept = [word for name in kernel.FILE_CAPABILITIES for word in ("--cap-add", name)]
    return ["--cap-drop", "ALL", *kept]


def _mounts(layout: Layout) -> Iterator[str]:
    reach, scratch = layout.reach, layout.scratch
    yield from ("--proc", "/proc", "--dev", "/dev")
    if _knows(_program(), "--size"):
        yield from ("--size", str(_SHARED_MEMORY_BYTES))
    yield from ("--tmpfs", "/dev/shm")
    private = Rule(scratch / "tmp", Access.WRITE, at=_TMP)
    placed: dict[Path, Rule] = {}
    sealed = [Path("/dev"), _ROOT]
    wanted = {rule.inside: rule for rule in (private, *reach.rules)}
    if _ETC not in wanted and _ROOT not in wanted:
        yield from ("--bind", str(_copy_of_etc(scratch)), str(_ETC))
        sealed.append(_ETC)
        wanted = {place: rule for place, rule in wanted.items() if rule not in _small_settings()}
    if layout.checkout_copy and reach.checkout:
        wanted[reach.checkout] = Rule(layout.checkout_copy, Access.READ, at=reach.checkout)
    for place, rule in sorted(wanted.items()):
        above = next(filter(None, map(placed.get, place.parents)), None)
        is_the_brokers = above is not None and above.inside in reach.owners and not rule.at
        if not _is_needed(rule, above) or (is_the_brokers and rule.access is Access.READ):
            continue
        if above is None and place.parent == _ROOT and rule.at and place.is_symlink():
            placed[place] = rule
            yield from ("--symlink", str(rule.path), str(place))
            continue
        if above is private:
            top = _TMP / place.relative_to(_TMP).parts[0]
            if top != place:
                placed[top] = Rule(top, Access.HIDDEN)
                sealed.append(top)
                yield from ("--tmpfs", str(top))
        elif above and above.access is Access.WRITE and not is_the_brokers:
            for step in reversed(place.relative_to(above.inside).parents[:-1]):
                pin = Rule(above.path / step, Access.WRITE, at=above.inside / step)
                placed[pin.inside] = pin
                yield from _mount(pin, scratch)
        placed[place] = rule
        if rule.access is Access.HIDDEN and rule.path.is_dir():
            sealed.append(place)
        if (
            rule.path == layout.checkout_copy
        ):  # It is sealed last, since mount points are made in it.
            del wanted[place]
            sealed.append(place)
            yield from ("--bind", str(rule.path), str(place))
        else:
            yield from _mount(rule, scratch)
    for place in sealed:
        if place not in wanted or wanted[place].access is Access.HIDDEN:
            yield from ("--remount-ro", str(place))


@cache
def _small_settings() -> frozenset[Rule]:
    in_etc = (rule for rule in toolchains.system() if rule.inside.is_relative_to(_ETC))
    return frozenset(rule for rule in in_etc if not _LARGE.search(str(rule.inside)))


def _copy_of_etc(scratch: Path) -> Path:
    """Each mount slows every command, so the small parts of /etc are copied, once."""
    copy = scratch / "etc"
    if not copy.exists():
        copy.mkdir()
        for rule in _small_settings():
            target = copy / rule.inside.relative_to(_ETC)
            with suppress(OSError):  # What this account cannot read, a command could not either.
                target.parent.mkdir(parents=True, exist_ok=True)
                if rule.path.is_dir():
                    shutil.copytree(rule.path, target, symlinks=True, copy_function=shutil.copyfile)
                elif rule.path.is_relative_to("/usr"):
                    target.symlink_to(rule.path)
                else:
                    shutil.copyfile(rule.path, target)
    return copy


def _is_needed(rule: Rule, above: Rule | None) -> bool:
    if not os.access(rule.path, os.F_OK) or rule.path.is_symlink():
        return False  # A mount needs something to cover.
    if above and above.access is Access.WRITE and rule.path.resolve() != rule.path:
        return False  # A command has put a link on the way, and a mount would follow it.
    if above is None or above.access is Access.HIDDEN:
        return rule.access is not Access.HIDDEN
    shown = above.path / rule.inside.relative_to(above.inside)
    if shown == rule.path:
        return rule.access is not above.access
    if rule.access is Access.HIDDEN:
        return False
    # It is already there if a link in the mount above leads to it.
    return Path(os.path.realpath(shown)) != rule.path


def _mount(rule: Rule, scratch: Path) -> tuple[str, ...]:
    source, place = str(rule.path), str(rule.inside)
    if rule.access is Access.HIDDEN:
        # A device cannot be opened on such a mount, and loaders of .env files pass one over.
        return ("--tmpfs", place) if rule.path.is_dir() else ("--ro-bind", os.devnull, place)
    if rule.access is Access.WRITE:
        return "--bind", source, place
    if rule.access is Access.OVERLAY and _knows(_program(), "--overlay"):
        layers = [scratch / "layers" / derive_id(place)[:16] / name for name in ("upper", "work")]
        for layer in layers:
            layer.mkdir(parents=True, exist_ok=True)
        return "--overlay-src", source, "--overlay", *map(str, layers), place
    return "--ro-bind", source, place
