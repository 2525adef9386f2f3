"""Reading the files of a commit without checking it out, and making a commit that differs."""

import os
import posixpath
import tempfile
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from watchbill.base import git

LINK, SUBMODULE = "120000", "160000"
TIMELESS = {f"GIT_{role}_DATE": "@0 +0000" for role in ("AUTHOR", "COMMITTER")}
"""For a commit whose id must depend on its files alone."""
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Watchbill"), ("EMAIL", "watchbill@localhost"))
}
_MAX_LINKS = 8


class Entry(NamedTuple):
    mode: str
    id: str


@dataclass(frozen=True)
class Tree:
    """Paths start from the top of the repository."""

    repository: Path
    commit: str

    @cached_property
    def files(self) -> dict[str, Entry]:
        listed = git.ask(self.repository, "ls-tree", "-r", "-z", "--full-tree", self.commit)
        found = {}
        for line in listed.split("\0")[:-1]:
            facts, _, path = line.partition("\t")
            mode, _, id_ = facts.split(" ")
            found[path] = Entry(mode, id_)
        return found

    @cached_property
    def folders(self) -> set[str]:
        return {folder for path in self.files for folder in folders_above(path)}

    @cached_property
    def id(self) -> str:
        """Equal for commits with the same files."""
        return git.ask(self.repository, "rev-parse", f"{self.commit}^{{tree}}")

    def links_from(self, path: str) -> list[str]:
        """`path`, and each path that it leads to as a link. The last need not exist."""
        way = [path]
        while len(way) <= _MAX_LINKS and (entry := self.files.get(way[-1])) and entry.mode == LINK:
            target = os.fsdecode(self._content(entry))
            way.append(posixpath.normpath(posixpath.join(posixpath.dirname(way[-1]), target)))
        return way

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        entry = self.files.get(self.links_from(path)[-1])
        if entry is None or entry.mode in (LINK, SUBMODULE):
            return ""
        return self._content(entry).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def changed_since(self, base: "Tree") -> list[str]:
        return sorted({path for path, _ in self.files.items() ^ base.files.items()})

    def diff_since(self, base: "Tree") -> str:
        plain = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-relative")
        patch = git.run(self.repository, "diff", *plain, base.commit, self.commit, "--")
        return patch.decode(errors="replace")

    def store(self, text: str) -> Entry:
        id_ = git.run(self.repository, "hash-object", "-w", "--stdin", feed=text.encode())
        return Entry("100644", id_.decode().strip())

    def but(self, changes: Mapping[str, Entry | None]) -> "Tree":
        """A child of this commit with other files. None removes one. No branch leads to it."""
        gone = Entry("0", "0" * len(self.commit))
        lines = (
            "{} {}\t{}\0".format(*(entry or gone), path)
            for path, entry in sorted(changes.items(), key=lambda change: change[1] is not None)
        )
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            git.ask(self.repository, "read-tree", "--no-sparse-checkout", self.commit, **index)
            feed = os.fsencode("".join(lines))
            git.run(self.repository, "update-index", "-z", "--index-info", feed=feed, **index)
            files = git.ask(self.repository, "write-tree", **index)
        return Tree(self.repository, commit_of(self.repository, files, [self.commit]))

    def _content(self, entry: Entry) -> bytes:
        return git.run(self.repository, "cat-file", "blob", entry.id)


def commit_of(
    repository: Path, files: str, parents: Iterable[str] = (), message: str = "Files to be checked"
) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    making = ("commit-tree", "--no-gpg-sign", *options, files)
    feed = message.replace("\0", "").encode(errors="replace")
    return git.run(repository, *making, feed=feed, **IDENTITY).decode().strip()


def within(path: str, names: Container[str]) -> str | None:
    """The one of `names` that is that path, or a folder above it."""
    return next((each for each in (path, *folders_above(path)) if each in names), None)


def folders_above(path: str) -> Iterable[str]:
    """Nearest first. The top is the empty string."""
    while path:
        path = path.rpartition("/")[0]
        yield path
