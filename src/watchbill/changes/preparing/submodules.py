"""Filling a worktree's submodules, each with a small repository of its own.

A commit is taken from the owner's copy of the submodule where that has it. Otherwise it is fetched,
but only from the address that the base gives: an agent can write `.gitmodules`.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.changes.trees import SUBMODULE, Tree

_NETWORK = re.compile(r"(https?|ssh|git)://|[\w.-]+@[\w.-]+:")


def fill(root: Path, commit: str, base: str, top: Path) -> list[str]:
    """Returns the paths of those that stay empty. `top` is that of the owner's checkout."""
    if not os.path.lexists(root / ".gitmodules"):
        return []
    missing = []
    addresses = dict(_addresses(root, base, top))
    for path, entry in Tree(root, commit).files.items():
        folder = root / path
        if entry.mode != SUBMODULE or not _is_empty(folder):
            continue
        sources = [str(top / path)] if git.is_top(top / path) else []
        sources += filter(None, [addresses.get(path)])
        if any(_check_out(folder, entry.id, source) for source in sources):
            inner = fill(folder, entry.id, entry.id, top / path)
            missing += [f"{path}/{each}" for each in inner]
        else:
            missing.append(path)
    return missing


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder and not any(folder.iterdir())


def _check_out(folder: Path, commit: str, source: str) -> bool:
    hashing = "sha1" if len(commit) == 40 else "sha256"
    try:
        git.run(folder, "init", "--quiet", "--template=", f"--object-format={hashing}")
        git.fetch(folder, source, commit, "--depth=1")
        git.run(folder, "checkout", "--quiet", "--detach", commit)
    except git.GitFailed:
        shutil.rmtree(folder / ".git", ignore_errors=True)
        return False
    return True


def _addresses(root: Path, base: str, top: Path) -> Iterator[tuple[str, str]]:
    declared = _settings(root, f"--blob={base}:.gitmodules")
    owners = _settings(top, "--local") if git.is_top(top) else {}
    for key, path in declared.items():
        name = key.removesuffix(".path")
        if name == key or (declared | owners).get(f"{name}.update") == "none":
            continue
        address = declared.get(f"{name}.url", "")
        if address.startswith(("./", "../")) and "remote.origin.url" in owners:
            yield path, _beside(owners["remote.origin.url"], address)
        # As in git, a repository's own files may not name a folder of this machine.
        if f"{name}.url" in owners or _NETWORK.match(address):
            yield path, owners.get(f"{name}.url", address)


def _beside(origin: str, relative: str) -> str:
    start, colon, path = origin.rpartition(":")
    return start + colon + posixpath.normpath(posixpath.join(path, relative))


def _settings(folder: Path, source: str) -> dict[str, str]:
    with suppress(git.GitFailed):
        entries = git.ask(folder, "config", source, "--list", "-z").split("\0")[:-1]
        return {key: value for key, _, value in (entry.partition("\n") for entry in entries)}
    return {}
