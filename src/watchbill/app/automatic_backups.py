"""The daemon's own backups. Only a good one evicts any.

Each is also a check of the ledger. When none is made, the ledger is checked where it lies.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from watchbill.app import backup_files, backups
from watchbill.base.errors import BadInput, Refused, WatchbillError
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.findings import Finding
from watchbill.base.home import Home
from watchbill.config.policy import SubjectKind
from watchbill.delivery import outbox, routes
from watchbill.delivery.messages import Message, MessageKind
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable
from watchbill.ledger.copies import damage
from watchbill.policy.rules import Subject

logger = logging.getLogger(__name__)

_NAME = f"automatic-{backups.TIME_IN_NAMES}.db"
_PROBLEM = "problem.json"


class AutomaticBackups:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._sound_at: datetime | None = None
        """When a check with no backup last found no damage."""

    def tend(self) -> None:
        instance = self._instance
        settings, now = instance.config.latest().backups, instance.clock.now()
        earlier = dict(_times(instance.home))
        if any(abs(now - at) < settings.every for at in earlier.values()):
            return
        try:
            if settings.keep:
                self._back_up([*earlier], settings.keep)
            else:
                self._check()
        except LedgerUnavailable:
            raise
        except WatchbillError as error:
            _report(instance, error)
        else:
            forget_problem(instance.home)

    def _back_up(self, earlier: list[Path], keep: int) -> None:
        instance = self._instance
        folder = instance.home.folder(instance.home.backups.name)
        backup_files.remove_drafts(folder)  # They take room.
        try:
            _require_room(instance, earlier)
            backups.write(instance, folder / f"{instance.clock.now():{_NAME}}", secrets=False)
        except (BadInput, Refused):  # The backup failed before it could show any damage.
            self._check()
            raise
        for old in earlier[::-1][keep - 1 :]:
            old.unlink(missing_ok=True)

    def _check(self) -> None:
        instance = self._instance
        now, every = instance.clock.now(), instance.config.latest().backups.every
        if instance.ledger.file and not (self._sound_at and abs(now - self._sound_at) < every):
            with instance.ledger.read():  # One that is away, or gone, is not damaged.
                fault = damage(instance.ledger.file, thorough=True)
            if fault:
                raise backups.damaged(instance.home, fault)
            self._sound_at = now


def findings(home: Home) -> Iterator[Finding]:
    with suppress(OSError, ValueError):
        yield Finding.model_validate_json((home.backups / _PROBLEM).read_bytes())


def forget_problem(home: Home) -> None:
    (home.backups / _PROBLEM).unlink(missing_ok=True)


def _report(instance: Instance, error: WatchbillError) -> None:
    logger.error("No backup was made. %s", error)
    code = error.code if error.code == backups.DAMAGED else "backup-failed"
    problem = Finding(code=code, message=error.message, remedy=error.remedy)
    with suppress(OSError):
        folder = instance.home.folder(instance.home.backups.name)
        write_file(folder / _PROBLEM, problem.model_dump_json(), mode=PRIVATE)
    _tell(instance, problem)


def _tell(instance: Instance, problem: Finding) -> None:
    """Once a day while it lasts. A ledger too damaged to take this leaves the log and `doctor`."""
    config, place = instance.config.latest(), str(instance.home.path)
    is_damage = problem.code == backups.DAMAGED
    with instance.ledger.write() as tx:
        notice = Message(
            kind=MessageKind.NOTICE,
            about=f"backups#{problem.code}@{tx.now:%Y%m%d}",
            sender=Subject(SubjectKind.SYSTEM, "backups", place),
            route=routes.notice_route(tx, config, place, "default"),
            title="The ledger is damaged" if is_damage else "No backup could be made",
            text=f"{problem.message}\n{problem.remedy}",
        )
        outbox.post(tx, config, [notice])


def _times(home: Home) -> Iterator[tuple[Path, datetime]]:
    for file in home.automatic_backups():
        with suppress(ValueError):  # One that the owner has renamed is theirs.
            yield file, datetime.strptime(file.name, _NAME).replace(tzinfo=UTC)


def _require_room(instance: Instance, earlier: list[Path]) -> None:
    """A backup must not take the last of the disk from the ledger itself."""
    alike = [file for file in (instance.ledger.file, *earlier[-1:]) if file]
    needed = 2 * max((file.stat().st_size for file in alike), default=0)
    if shutil.disk_usage(instance.home.backups).free < needed:
        message = f"The disk of {instance.home.backups} has too little room for a backup."
        raise Refused("disk-full", message, f"Free {needed // 10**6 + 1:,} MB there.")
