"""Routines: Python functions that an automation runs with no model."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from watchbill.automations.definitions.definition import RoutineWork
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput, suggest

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "watchbill.routines"


class TransientFailure(Exception):
    """Raised by a routine to say that it changed nothing and is worth trying again."""


@dataclass(frozen=True)
class RoutineRun:
    """What a routine is told about its run."""

    run_id: str
    """The same for every attempt, so it serves as an idempotency key."""
    automation_id: str
    attempt: int
    scheduled_at: datetime
    workspace: Path
    preview: bool
    _cancel: CancelSignal = field(repr=False)
    payload: str | None = None
    """What came with the event that triggered it. It is untrusted."""

    @property
    def cancelled(self) -> bool:
        """True once the routine should return: its time is up, or it was cancelled or halted."""
        return self._cancel.reason is not None


@dataclass(frozen=True)
class Routine:
    id: str
    version: int
    function: Callable[[RoutineRun], object]
    catalog_digest: str | None = None
    supports_preview: bool = False

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)


class Routines:
    """The routines of this process: those of installed packages, and those registered in code."""

    def __init__(self) -> None:
        self.built_in: list[Routine] = []
        """Watchbill's own. Unlike registering, adding one here loads no other package's."""

    def register(self, routine: Routine) -> None:
        _add(self._known, routine)

    def load(self) -> None:
        """Import the installed routines now, or else the first tick to need one would."""
        _ = self._known

    def matching(self, work: RoutineWork) -> Routine | None:
        """The routine that is exactly what a definition pins."""
        routine = self._known.get((work.routine, work.version))
        return routine if routine and routine.catalog_digest == work.catalog_digest else None

    def pin(self, routine_id: str, version: int | None) -> RoutineWork:
        """Pin the newest version. A stated one need not be here, since the daemon may have it."""
        versions = [number for name, number in self._known if name == routine_id]
        if version is None and not versions:
            raise BadInput(
                "unknown-routine",
                f"No routine {routine_id!r} is registered in this process.",
                f"{suggest(routine_id, {name for name, _ in self._known})} If another program"
                " registers it, apply it from there, or state its routine_version.",
            )
        version = version or max(versions)
        routine = self._known.get((routine_id, version))
        catalog_digest = routine.catalog_digest if routine else None
        return RoutineWork(routine=routine_id, version=version, catalog_digest=catalog_digest)

    @cached_property
    def _known(self) -> dict[tuple[str, int], Routine]:
        from importlib.metadata import entry_points

        installed = {(routine.id, routine.version): routine for routine in self.built_in}
        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            try:
                _add(installed, entry_point.load())
            except Exception as error:  # Another package's code must not stop the other routines.
                logger.error("Cannot use the routine at %s: %s", entry_point.value, error)
        return installed


def _add(known: dict[tuple[str, int], Routine], routine: Routine) -> None:
    if not isinstance(routine.version, int) or routine.version < 1:
        message = f"The routine {routine.id!r} has the version {routine.version!r}."
        raise BadInput("invalid-routine", message, "Use a whole number from 1 up.")
    if (routine.id, routine.version) in known:
        message = f"Version {routine.version} of the routine {routine.id!r} is registered twice."
        raise BadInput("duplicate-routine", message, "Remove one, or give it another version.")
    known[routine.id, routine.version] = routine
