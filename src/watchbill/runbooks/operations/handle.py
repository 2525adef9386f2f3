"""One runbook's ledger rows and files, as each operation reaches them.

An operation reads a details, does its slow work with no transaction open, and then commits only if
the runbook is still at the generation that it read. So a stale concurrent call loses.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from watchbill.base.credentials import scrub
from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.paths import is_within
from watchbill.base.records import Form, Name
from watchbill.base.userfiles import Source
from watchbill.config import Config
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.runbooks import store
from watchbill.runbooks.files import projections
from watchbill.runbooks.files.workspace import Snapshot, Workspace
from watchbill.runbooks.folder import Folder
from watchbill.runbooks.guard import marks
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails, key_of
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.model.status import Status, describe, next_step
from watchbill.runbooks.operations import notices
from watchbill.runbooks.operations.notices import Notice

FormT = TypeVar("FormT", bound=BaseModel)


class _Id(Form):
    run_id: Name


@dataclass(frozen=True)
class RunbookHandle:
    instance: Instance
    workspace: Path
    run_id: str
    repaired: list[str] = field(default_factory=list)
    """The projections that were found altered since the last report of the status."""

    @classmethod
    def open(cls, instance: Instance, workspace: Path, run_id: str) -> Self:
        run_id = Source("the runbook's id").validate(_Id, {"run_id": run_id}).run_id
        workspace = workspace.resolve()
        if storable(str(workspace)) != str(workspace):
            message = f"The path of the workspace, {workspace}, is not UTF-8."
            raise BadInput("not-utf-8", message, "Rename the folder.")
        if is_within(instance.home.path, workspace):
            raise Refused(
                "home-inside-workspace",
                f"Watchbill's home, {instance.home.path}, is inside the workspace {workspace},"
                " where an agent could rewrite the ledger.",
                "Work in a project's own folder, or set WATCHBILL_HOME to a folder outside it.",
            )
        return cls(instance, workspace, run_id)

    @classmethod
    def of(cls, instance: Instance, runbook: Runbook) -> Self:
        return cls(instance, Path(runbook.workspace), runbook.run_id)

    @property
    def key(self) -> str:
        return key_of(str(self.workspace), self.run_id)

    @property
    def config(self) -> Config:
        return self.instance.config.latest()

    @property
    def folder(self) -> Folder:
        return Folder.of(self.workspace, self.run_id)

    @property
    def site(self) -> Path:
        """The workspace, or the worktree that a drive has moved the work to."""
        with self.instance.ledger.read() as tx:
            runbook = store.find(tx, self.key)
        return Path(runbook.site) if runbook else self.workspace

    @property
    def files(self) -> Workspace:
        return Workspace(self.site, self.instance.home.folder("runbooks") / self.key)

    def scrubbed(self, request: FormT) -> FormT:
        """What an agent said, with no secret left in it."""
        said = self.instance.secrets().redact(request.model_dump(mode="json"))
        return Source("the request").validate(type(request), _without_credentials(said))

    def find(self) -> RunbookDetails | None:
        """The ledger's side alone. A Finish Gate whose process died is undone first."""
        with self.instance.ledger.read() as tx:
            found = store.details(tx, self.key)
        if found is None or not _abandoned(found):
            return found
        with self.instance.ledger.write() as tx:
            found = store.details(tx, self.key)
            if found and _abandoned(found):
                reopened = found.runbook.but(state=State.EXECUTING)
                store.record(tx, "clock", "lose-lease", store.save(tx, self.config, reopened))
            return store.details(tx, self.key)

    def get(self) -> RunbookDetails:
        if found := self.find():
            return found
        with self.instance.ledger.read() as tx:
            known = [each.run_id for each in store.listing(tx, str(self.workspace))]
        remedy = suggest(self.run_id, known) if known else "Write its draft, and prepare it."
        message = f"There is no runbook {self.run_id!r} in {self.workspace}."
        raise BadInput("not-found", message, remedy)

    def read(self, *allowed: State) -> RunbookDetails:
        """Start a call: repair the files, and require one of the given states, if any."""
        details = self.get()
        self.repaired.extend(projections.repair(self.folder, details))
        runbook = details.runbook
        marked = marks.read(str(self.instance.home.path))
        if runbook.state not in ENDED and runbook.workspace not in marked:
            self.mark()  # The ledger was restored, or is shared with another machine.
        if allowed and runbook.state not in allowed:
            message = f"Runbook {self.run_id} is {runbook.state.words}."
            raise Refused("wrong-state", message, next_step(details))
        return details

    @contextmanager
    def change(self, seen: Runbook) -> Iterator[Tx]:
        """A transaction in which the runbook is still as it was seen."""
        with self.instance.ledger.write() as tx:
            stored = store.find(tx, self.key)
            if stored is None or stored.generation != seen.generation:
                message = f"Another call changed runbook {self.run_id} meanwhile, so this one lost."
                raise Refused("stale-call", message, "Read its status, and go on from there.")
            yield tx

    def mark(self) -> None:
        with self.instance.ledger.write() as tx:
            store.mark(tx, self.instance.home)

    def status(self) -> Status:
        self.read()
        return self.publish()

    def publish(self, notice: Notice | None = None, seen: Snapshot | None = None) -> Status:
        """End a call: write the files, send what is due, and say where the runbook stands.

        `seen` is the workspace, if the call has just digested it.
        """
        details = self.get()
        with suppress(Refused):  # What was committed stands, and the next call will refuse.
            projections.repair(self.folder, details)
        if notice:
            notices.send(self.instance, notice)
        repaired = tuple(self.repaired)
        self.repaired.clear()
        return describe(
            details, repaired, notice.handed_over if notice else None, self.stale(details, seen)
        )

    def stale(self, details: RunbookDetails, seen: Snapshot | None = None) -> set[str]:
        """The verifications that passed on other files than are there now.

        The environment is left to the Finish Gate, since this process may not be the agent's.
        """
        passed = {id_: each.fingerprint for id_, each in details.latest.items() if each.passed}
        if not passed or details.runbook.state in ENDED:
            return set()
        files, proofs = self.files, details.contract.proofs
        try:
            subject = (seen or files.snapshot()).digest
            return {
                id_
                for id_, then in passed.items()
                if (then.subject, then.inputs) != (subject, files.inputs(proofs[id_].inputs))
            }
        except Refused:
            return set(passed)


def _abandoned(details: RunbookDetails) -> bool:
    return details.runbook.state is State.FINISHING and not details.checking


def _without_credentials(said: Any) -> Any:
    """An option's plan is spared: it repeats the contract, whose commands must not change."""
    if isinstance(said, dict):
        return {k: v if k == "plan" else _without_credentials(v) for k, v in said.items()}
    if isinstance(said, list):
        return [_without_credentials(each) for each in said]
    return scrub(said) if isinstance(said, str) else said
