"""What a command may reach: the one description that every back end and the file tools obey.

A path that no rule covers is out of reach. Otherwise the rule on its nearest ancestor decides, and
of two rules on one path the later does. A rule's path has no link in it, and need not exist: a
read-only rule on a missing path forbids making it. In the owner's folders, some paths are also
read-only by their names.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Self

from watchbill.base import paths
from watchbill.config.sandbox import ANY_HOST
from watchbill.sandbox.supervisor.names import Names
from watchbill.sandbox.writes import WriteLog


class Access(StrEnum):
    HIDDEN = "hidden"
    READ = "read"
    WRITE = "write"
    OVERLAY = "overlay"
    """Writes go to a private layer, which ends with the sandbox. Without mounts it is `READ`."""


@dataclass(frozen=True)
class Rule:
    path: Path
    access: Access
    at: Path | None = None
    """Where a back end with mounts shows it, if not at its own path."""

    @property
    def inside(self) -> Path:
        return self.at or self.path


@dataclass(frozen=True)
class Reach:
    workspace: Path
    rules: tuple[Rule, ...] = ()
    network: tuple[str, ...] = ()
    """The hosts that the proxy admits. There is no other way out."""
    confined: bool = True
    """False under `sandbox = "off"`, when no rule here has any effect."""
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What leads a command to a worktree's own dependencies, whether or not it is confined."""
    owners: tuple[Path, ...] = ()
    """The writable folders that are the owner's, as a worktree and the private ones are not."""
    names: Names = field(default_factory=Names, compare=False)
    log: WriteLog | None = None
    """Where to note what is written in those folders."""
    checkout: Path | None = None
    """The top of the owner's checkout, if the workspace is a subfolder that may use its git."""

    @classmethod
    def unconfined(cls, workspace: Path) -> Self:
        return cls(workspace, network=(ANY_HOST,), confined=False)

    def adding(self, *rules: Rule) -> Self:
        return replace(self, rules=(*self.rules, *rules))

    def mounted(self, folder: Path, at: Path) -> Self:
        """With mounts, show `folder` at another path, and with it every rule so far beneath it."""

        def moved(rule: Rule) -> Rule:
            if not rule.path.is_relative_to(folder):
                return rule
            return replace(rule, at=at / rule.path.relative_to(folder))

        return replace(self, rules=tuple(map(moved, self.rules)))

    def rule_for(self, path: Path) -> Rule | None:
        if paths.MAY_IGNORE_CASE:  # Or `.ENV` would get past the rule for `.env`.
            around = (rule for rule in self._by_path.values() if paths.is_within(path, rule.path))
            return max(around, key=lambda rule: len(rule.path.parts), default=None)
        return next(filter(None, map(self._by_path.get, (path, *path.parents))), None)

    def access(self, path: Path) -> Access:
        if not self.confined:
            return Access.WRITE
        rule = self.rule_for(path)
        if rule is None:
            return Access.HIDDEN
        if rule.access is Access.WRITE and self.names.folders:
            spelt = rule.path.joinpath(*path.parts[len(rule.path.parts) :])
            if self.names.protect(str(spelt), str(rule.path)):
                return Access.READ
        return rule.access

    def hides(self, path: Path) -> bool:
        return self.access(path) is Access.HIDDEN

    def writing(self, path: Path) -> AbstractContextManager[None]:
        return self.log.writing(path) if self.log else nullcontext()

    def writing_unseen(self) -> AbstractContextManager[None]:
        return self.log.blind() if self.log else nullcontext()

    def inside(self, path: Path) -> Path:
        """Where a back end with mounts shows a path."""
        rule = self.rule_for(path)
        return rule.inside.joinpath(*path.parts[len(rule.path.parts) :]) if rule else path

    @cached_property
    def exceptions(self) -> tuple[Rule, ...]:
        """The rules that take away something that a rule further up has given."""
        return tuple(rule for rule in self._by_path.values() if self._narrows(rule))

    def _narrows(self, rule: Rule) -> bool:
        above = {self._by_path[p].access for p in rule.path.parents if p in self._by_path}
        if rule.access is Access.HIDDEN:
            return bool(above - {Access.HIDDEN})
        return rule.access is not Access.WRITE and Access.WRITE in above

    @cached_property
    def _by_path(self) -> dict[Path, Rule]:
        return {rule.path: rule for rule in self.rules}
