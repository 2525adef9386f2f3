"""The ways to enforce a `Reach`. Each module here is a `Backend`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from watchbill.sandbox.reach import Reach

GIT_IN_A_SUBFOLDER = "In a subfolder of a repository, git must be given a path, as in `git add .`."


@dataclass(frozen=True)
class Layout:
    """One sandbox, as a back end needs to know it."""

    reach: Reach
    """With the private folders among its rules."""
    scratch: Path
    """Holds those folders, and whatever the back end keeps out of the command's reach."""
    ports: tuple[int, ...] = ()
    """The ports of the machine's loopback that the command may connect to."""
    checkout_copy: Path | None = None
    """To be mounted at `reach.checkout`, or git would take the files there for deleted."""

    def for_the_broker(self, rules: dict[str, str]) -> tuple[object, ...]:
        """`rules` has each access by the path that the command sees."""
        reach = self.reach
        exceptions = [str(rule.path) for rule in reach.exceptions]
        return rules, exceptions, tuple(map(str, reach.owners)), vars(reach.names)


@dataclass(frozen=True)
class Start:
    """How the supervisor starts a command."""

    prefix: list[str] = field(default_factory=list)
    """What goes before the command's own arguments."""
    settings: dict[str, Any] = field(default_factory=dict)
    """For the supervisor to apply first."""


class Backend(Protocol):
    NAME: str
    MOUNTS: bool
    """Whether it can show a folder at another path, overlay one, and give a private loopback."""
    NOTES_WRITES: bool
    """Whether it learns which files a command writes in the owner's folders."""

    def identity(self) -> str:
        """Changes whenever the self-test should be run again. Raises `OSError` if it is absent."""

    def differences(self, in_place: bool) -> list[str]:
        """One sentence for each way in which it gives less than docs/reference/sandbox.md says.

        `in_place` is for work in the owner's own folder, and not in a worktree.
        """

    def start(self, layout: Layout, cwd: Path) -> Start: ...
