"""Lending dependency folders to a worktree, in a way that needs no mounts.

The worktree gets a folder of its own, with a link for each package. Whatever leads back to where
the folder was made (an editable install, a script's first line, a workspace's link) is made anew to
lead to the worktree. The sandbox keeps the packages read-only; with none, they are copied.
"""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from watchbill.base import git

MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "Pipfile"),
    *("package.json", "composer.json", "Gemfile", "go.mod"),
)
_NAMES = ("node_modules", "vendor", "bower_components", ".bundle")
_VERSION_FILES = ("_version.py", "version.py", "__version__.py")
_OPENED = re.compile(r"bin|\.bin|@[^/]+|lib(64)?(/[^/]+(/site-packages)?)?")
"""The folders whose entries may lead back."""
CACHES = ("__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".gitignore")
_LARGEST_SCRIPT = 256 * 1024
_ALSO_INSTALLED_IN = "import sysconfig; sysconfig.get_config_vars()['userbase'] = {!a}\n"
"""Coverage follows the links, and takes what is in none of `sysconfig`'s places for the project."""


def is_environment(folder: Path) -> bool:
    return os.access(folder / "pyvenv.cfg", os.F_OK)


def is_dependency_folder(folder: Path) -> bool:
    return (folder.name in _NAMES and folder.is_dir()) or is_environment(folder)


def find(top: Path, folders: Iterable[str]) -> list[str]:
    """The dependency folders that lie in those folders of a checkout, and that git ignores."""
    found = []
    for folder in folders:
        with suppress(OSError):
            # An agent that worked in place may have left a link to anywhere.
            found += [
                path.relative_to(top).as_posix()
                for path in sorted((top / folder).iterdir())
                if is_dependency_folder(path) and is_dependency_folder(path.resolve())
            ]
    return [name for name in found if is_environment(top / name) or _is_ignored(top, name)]


def version_files(top: Path, packages: Iterable[str]) -> list[str]:
    """Installing a project writes these into its source, as setuptools-scm and hatch-vcs do."""
    names = (posixpath.join(each, name) for each in packages for name in _VERSION_FILES)
    there = (name for name in names if (top / name).is_file() and not (top / name).is_symlink())
    return [name for name in there if _is_ignored(top, name)]


def has_installed(environment: Path, top: Path) -> bool:
    """Whether something in that environment was installed from that checkout."""
    patterns = ("*.pth", "*.dist-info/direct_url.json")
    marks = (os.fsencode(top), top.as_uri().encode())
    files = (f for each in _site_packages(environment) for p in patterns for f in each.glob(p))
    return any(mark in file.read_bytes() for file in files for mark in marks)


def stamp(top: Path, names: Iterable[str]) -> list[str]:
    """Changes when a package is added to one of the folders, or removed or replaced."""
    folders = [each for name in names for each in (top / name, *_site_packages(top / name))]
    return [f"{folder} {folder.stat().st_mtime_ns}" for folder in folders]


@dataclass(frozen=True)
class Loan:
    real: Path
    target: Path
    source: Path
    """The top of the project that it belongs to."""
    made_in: Path
    """Where that was when the folder was made."""
    root: Path
    by_copy: bool

    def make(self) -> None:
        self._mirror(self.real, self.target, "")
        (self.target / ".gitignore").write_text("*\n")
        for packages in () if self.by_copy else _site_packages(self.target):
            if packages.resolve().is_relative_to(self.target.resolve()):
                (packages / "watchbill-lent.pth").unlink(missing_ok=True)
                (packages / "watchbill-lent.pth").write_text(
                    _ALSO_INSTALLED_IN.format(str(self.real))
                )

    def _mirror(self, source: Path, target: Path, within: str) -> None:
        target.mkdir()
        # PHP finds the project from where its packages really are.
        by_copy = self.by_copy or (self.real / "autoload.php").exists()
        replaced = self._own_packages(source, target) if source.name == "site-packages" else ()
        with os.scandir(source) as entries:
            for entry in entries:
                if entry.name in CACHES or entry.name in replaced:
                    continue
                new, name = f"{target}/{entry.name}", within + entry.name
                if entry.is_symlink():
                    os.symlink(self._link(entry.path, target), new)  # noqa: PTH211
                elif entry.is_dir() and _OPENED.fullmatch(name):
                    self._mirror(Path(entry), Path(new), f"{name}/")
                elif entry.is_file() and entry.stat().st_size <= _LARGEST_SCRIPT:
                    content = Path(entry).read_bytes()
                    Path(new).write_bytes(content if b"\0" in content else self._moved(content))
                    shutil.copymode(entry, new)
                elif by_copy:
                    self._copy(Path(entry), Path(new))
                else:
                    os.symlink(entry, new)  # noqa: PTH211

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_symlink():
            target.symlink_to(self._link(str(source), target.parent))
        elif source.is_dir():
            target.mkdir()
            for each in source.iterdir():
                self._copy(each, target / each.name)
        elif source.is_file():
            shutil.copy2(source, target)

    def _link(self, link: str, folder: Path) -> str:
        real = os.fsencode(os.path.realpath(link))
        moved = os.fsdecode(self._moved(real))
        return os.path.relpath(moved, folder) if Path(moved).is_relative_to(self.root) else moved

    def _moved(self, content: bytes) -> bytes:
        return self._old_places.sub(lambda found: self._new_places[found[0]], content)

    @cached_property
    def _new_places(self) -> dict[bytes, bytes]:
        moves = {self.real: self.target, self.source: self.root, self.made_in: self.root}
        return {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}

    @cached_property
    def _old_places(self) -> re.Pattern[bytes]:
        return re.compile(rb"(?:%s)(?![\w.-])" % b"|".join(map(re.escape, self._new_places)))

    def _own_packages(self, source: Path, target: Path) -> set[str]:
        """Point at the worktree for a project that was installed as a copy, and name that copy."""
        names: set[str] = set()
        for origin in source.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                install = json.loads(origin.read_bytes())
                project = Path(unquote(urlsplit(install["url"]).path))
                if install["dir_info"].get("editable"):
                    continue
                project = self.root / project.relative_to(self.made_in)
                code = project / "src" if (project / "src").is_dir() else project
                lines = origin.with_name("RECORD").read_text().splitlines()
                names |= {re.split("[/,]", line)[0] for line in lines} - {origin.parent.name}
                (target / f"{origin.parent.name}.pth").write_bytes(os.fsencode(code))
        return names


def _site_packages(folder: Path) -> Iterator[Path]:
    return folder.glob("lib/*/site-packages")


def _is_ignored(top: Path, name: str) -> bool:
    with suppress(git.GitFailed):
        return bool(git.ask(top, "check-ignore", "--", name))
    return False
