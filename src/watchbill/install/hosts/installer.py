"""Installing into a host, and removing it again.

Both are planned whole before anything changes, and both can be run again after an interruption.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.base.clock import Clock
from watchbill.base.errors import BadInput, Refused
from watchbill.base.home import Home
from watchbill.config import load_config
from watchbill.install.hosts import claude_code, codex, dsh, programs, steps
from watchbill.install.hosts.contents import Files
from watchbill.install.hosts.installation import RECEIPTS, HostName, Installation, read_receipt
from watchbill.install.hosts.steps import Step
from watchbill.workflows.programs import packages

_MARK = ".watchbill-home"
"""In the plugin's folder. It says that Watchbill wrote the folder, and for which home."""

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|\$\{")


class Host(Protocol):
    NEXT: str

    def folder(self, installation: Installation) -> Path: ...

    def files(self, installation: Installation) -> Files: ...

    def connect(self, installation: Installation, *, changed: bool) -> Iterator[Step]:
        """What the host's own settings still need. `changed` says whether the files will have."""

    def disconnect(self, installation: Installation) -> Iterator[Step]: ...

    def require_live(self, installation: Installation) -> None:
        """Ask the host, and raise if it would not run the guard."""


HOSTS: Mapping[HostName, Host] = {
    HostName.DSH: dsh,
    HostName.CLAUDE_CODE: claude_code,
    HostName.CODEX: codex,
}


def choose(
    home: Home,
    host: HostName,
    *,
    program: str | None = None,
    families: Sequence[str] | None = None,
    preset: str | None = None,
    add: Sequence[str] = (),
    drop: Sequence[str] = (),
) -> Installation:
    """What to install. Whatever the owner does not say stays as it was installed before."""
    fresh = Installation(home=home.path, host=host, settings=programs.settings_folder(host))
    for path in (home.path, fresh.settings, sys.executable):
        if _UNWRITABLE.search(str(path)):
            message = f"A host's settings cannot hold the path {str(path)!a}."
            remedy = "Use a UTF-8 path without control characters or `${`."
            raise BadInput("unusable-path", message, remedy)
    before = read_receipt(fresh.receipt) or fresh
    if program and os.sep in program:
        program = str(Path(program).expanduser().absolute())
    if preset:
        preset = resolve_scope(Path(), preset, load_config(home)).preset
    wanted = {*before.packages, *map(_package_id, add)} - set(map(_package_id, drop))
    choices = {
        "program": program or before.program,
        "families": before.families if families is None else tuple(sorted(set(families))),
        "preset": preset or before.preset,
        "packages": tuple(sorted(wanted)),
    }
    return fresh.but(**choices)


def plan_install(installation: Installation) -> list[Step]:
    programs.find(installation)
    with _explained():
        owner = _home_of_folder(installation)
        if owner not in (None, installation.home):
            message = f"This host is guarded for another Watchbill home, {owner}."
            remedy = f"Run `watchbill uninstall {installation.host}` first."
            raise Refused("other-home", message, remedy)
        writing = outdated(installation)
        connecting = list(HOSTS[installation.host].connect(installation, changed=bool(writing)))
    # The receipt is first, so that `doctor` knows of an installation that failed half way.
    record = Step(f"record this in {installation.receipt}", partial(_record, installation))
    recording = [record] if writing or read_receipt(installation.receipt) != installation else []
    return [*recording, *writing, *connecting]


def plan_uninstall(installation: Installation) -> list[Step]:
    host = HOSTS[installation.host]
    with _explained():
        _home_of_folder(installation)
        plan = [*host.disconnect(installation), *steps.remove(host.folder(installation))]
    if installation.receipt.exists():
        plan.append(Step(f"remove {installation.receipt}", installation.receipt.unlink))
    return plan


def outdated(installation: Installation) -> list[Step]:
    """What would bring the plugin's own files in line with this copy of Watchbill."""
    host = HOSTS[installation.host]
    files = {_MARK: f"{installation.home}\n", **host.files(installation)}
    return list(steps.fill(host.folder(installation), files))


def perform(plan: Sequence[Step]) -> None:
    with _explained():
        for step in plan:
            step.perform()


def _package_id(typed: str) -> str:
    return typed.strip().lower()


def _record(installation: Installation) -> None:
    home = Home(installation.home)
    home.folder(RECEIPTS)
    steps.write(installation.receipt, installation.model_dump_json(indent=2))
    for name in installation.packages:
        facts = packages.Facts(home, packages.find(name).build.hash)
        facts.note(packages.Installation(at=Clock().now()))


def _home_of_folder(installation: Installation) -> Path | None:
    """None when nothing is there. A folder that somebody else wrote is refused."""
    folder = HOSTS[installation.host].folder(installation)
    if (folder / _MARK).is_file():
        return Path(os.fsdecode((folder / _MARK).read_bytes()).rstrip("\r\n"))
    if folder.exists() and any(folder.iterdir()):
        message = f"Watchbill did not write {folder}, and has left it alone."
        raise Refused("foreign-plugin", message, "Move that folder away, and run this again.")
    return None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot use {error.filename or 'the folder'}: {error.strerror or error}."
        remedy = "Check its permissions, and run this again."
        raise Refused("settings-unwritable", message, remedy) from error
