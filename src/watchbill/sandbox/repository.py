"""What the sandbox needs to know of the owner's git repositories."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from watchbill.base import git

_SETTINGS = ("config", "config.worktree", "commondir", "hooks", "objects/info/alternates")
_NESTED = ("worktrees/*", "modules/**")
_LARGEST_COMPARED = 1024 * 1024


def settings_of(checkout: Path) -> Iterator[Path]:
    """The files from which the owner's git would take a command to run, in this checkout."""
    own = checkout / ".git"
    if own.is_symlink() or not own.is_dir():
        yield own
    if own.is_dir():
        yield from settings_in(own)
    with suppress(git.GitFailed):
        named = r"^(core\.hookspath|include\.path|includeif\..*\.path)$"
        listed = git.ask(checkout, "config", "--local", "--path", "-z", "--get-regexp", named)
        for key, _, value in (entry.partition("\n") for entry in listed.split("\0")[:-1]):
            yield (checkout if key == "core.hookspath" else own) / value


def settings_in(git_folder: Path) -> Iterator[Path]:
    yield from (git_folder / name for name in _SETTINGS)
    for folder in (each for pattern in _NESTED for each in git_folder.glob(f"{pattern}/HEAD")):
        if (folder.parent / "config").exists() or (folder.parent / "commondir").exists():
            yield from (folder.parent / name for name in (*_SETTINGS, "gitdir"))
    with suppress(OSError):  # A hook is often a link to a script in the checkout.
        yield from (hook for hook in (git_folder / "hooks").iterdir() if hook.is_symlink())


def beyond(checkout: Path) -> list[Path]:
    """The repository of a linked worktree or a submodule, which lies outside its folder.

    A model could have written the `.git` file, so the repository must point back at it.
    """
    with suppress(git.GitFailed, OSError):
        if (checkout / ".git").is_file() and not (checkout / ".git").is_symlink():
            own, common = (
                (checkout / git.ask(checkout, "rev-parse", option)).resolve()
                for option in ("--git-dir", "--git-common-dir")
            )
            if own.parent == common / "worktrees":
                back = (own / os.fsdecode((own / "gitdir").read_bytes()).rstrip("\n")).parent
            elif own == common:
                back = own / git.ask(checkout, "config", "--local", "core.worktree")
            else:
                return []
            if back.resolve() == checkout and not common.is_relative_to(checkout):
                return [common]
    return []


def holds(file: Path) -> bool:
    """Whether git has exactly this content, so that hiding the file would hide nothing."""
    with suppress(git.GitFailed, OSError):
        if git.is_inside(file.parent) and file.stat().st_size <= _LARGEST_COMPARED:
            held = git.run(file.parent, "cat-file", "blob", f":./{file.name}")
            return held.splitlines() == file.read_bytes().splitlines()
    return False


def identity() -> dict[str, str]:
    """Who commits, unless a repository says otherwise: the owner, if git knows them."""
    settings = {"name": "Watchbill", "email": "watchbill@localhost"}
    with suppress(git.GitFailed):
        listed = git.ask(Path("/"), "config", "-z", "--get-regexp", r"^user\.(name|email)$")
        for key, _, value in (entry.partition("\n") for entry in listed.split("\0")[:-1]):
            settings[key.removeprefix("user.")] = value
    return settings


def as_config(sections: Mapping[str, Mapping[str, str]]) -> str:
    lines = []
    for section, settings in sections.items():
        lines.append(f"[{section}]")
        for key, value in settings.items():
            escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            lines.append(f'{key} = "{escaped}"')
    return "\n".join([*lines, ""])
