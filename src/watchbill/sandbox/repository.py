"""What the sandbox needs to know of the owner's git repositories."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from watchbill.base import git
from watchbill.base.paths import is_within

_SETTINGS = ("config", "config.worktree", "commondir", "hooks", "objects/info/alternates")
_NESTED = ("worktrees/*", "modules/**")
_LARGEST_COMPARED = 1024 * 1024
_READ_ON_THE_WAY = (".git", ".gitignore", ".gitattributes")

MAX_FILES_AROUND = 50_000
"""A subfolder of a larger repository gets no git, since the rest is copied for it."""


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
            if back.resolve() == checkout and not is_within(common, checkout):
                return [common]
    return []


def above(folder: Path) -> Path | None:
    """The checkout of which this is a tracked subfolder. One that holds the account is left out."""
    top = git.top_of(folder)
    if top == folder or is_within(Path.home().resolve(), top) or (top / ".git").is_symlink():
        return None
    if not ((top / ".git").is_dir() or beyond(top)):
        return None
    with suppress(git.GitFailed):
        inside, in_all = (git.run(each, "ls-files", "-z").count(b"\0") for each in (folder, top))
        if inside and in_all - inside <= MAX_FILES_AROUND:
            return top
    return None


def read_above(folder: Path, top: Path | None) -> Iterator[Path]:
    """The files between a subfolder and the top of its checkout, which git reads to work in it."""
    for parent in folder.parents if top else ():
        files = (parent / name for name in _READ_ON_THE_WAY)
        yield from (file for file in files if file.is_file() and not file.is_symlink())
        if parent == top:
            return


def copy_tracked(top: Path, target: Path, except_for: Collection[Path]) -> None:
    """What git holds of a checkout, but for those paths, and any link on the way to one."""
    on_the_way = {parent for path in except_for for parent in path.parents}
    wanted = []
    for entry in git.names(git.run(top, "ls-files", "-z", "-t")):
        path = top / os.fsdecode(entry[2:])
        is_left_out = path in on_the_way or any(p in except_for for p in (path, *path.parents))
        if entry.startswith(b"H ") and not is_left_out:
            wanted.append(entry[2:] + b"\0")
    git.run(top, "checkout-index", "-z", "--stdin", f"--prefix={target}/", feed=b"".join(wanted))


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
        known = git.Session(Path("/")).configuration
        return {key: known.get(f"user.{key}", usual) for key, usual in settings.items()}
    return settings


def as_config(sections: Mapping[str, Mapping[str, str]]) -> str:
    lines = []
    for section, settings in sections.items():
        lines.append(f"[{section}]")
        for key, value in settings.items():
            escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            lines.append(f'{key} = "{escaped}"')
    return "\n".join([*lines, ""])
