"""Packaging a candidate, and what is known of each build."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from watchbill.base.clock import Clock
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import Refused, WatchbillError
from watchbill.base.files import write_file, write_files
from watchbill.base.home import Home
from watchbill.base.prefixes import by_prefix
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.forge.adapter.names import command_name, tool_name
from watchbill.forge.bundle import facts_folder, make_tarball
from watchbill.forge.trials import Trial, newest_trials, require_tried
from watchbill.forge.wheel import make_wheel
from watchbill.workflows.programs import candidates, packages
from watchbill.workflows.programs.frozen import Target, refusing_damage
from watchbill.workflows.programs.packages import Facts, Installation, Verification
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.store import RunFolder, Scope, refusing_failed_writes

_BUILDS = "builds"
_REPORT = "report.json"


class Packaging(Record):
    at: datetime
    trials: tuple[Trial, ...]


class BuildReport(Record):
    build_hash: str
    archive_hash: str
    """The SHA-256 of the wheel or the tarball."""
    draft_ref: str
    id: str
    version: str
    target: Target = Target.PYTHON
    wheel: Path | None = None
    tarball: Path | None = None
    """In place of a wheel and its command, when the target is DSH."""
    command: str | None = None
    tool: str
    packaged: Packaging
    installed: Installation | None = None
    verified: Verification | None = None

    @property
    def archive(self) -> Path:
        path = self.tarball or self.wheel
        if path is None:
            raise ValueError("The report names no archive.")
        return path

    def at(self, archive: Path) -> Self:
        return self.but(tarball=archive) if self.target is Target.DSH else self.but(wheel=archive)


def package(
    home: Home,
    draft_ref: str,
    trial_ids: Sequence[str] | None,
    secrets: Secrets,
    clock: Clock,
    scope: Scope | None = None,
) -> BuildReport:
    """With None for `trial_ids`, the newest trials that will do are taken."""
    frozen = candidates.find(home, draft_ref)
    if not frozen.manifest.has_adapter:
        message = "This is the copy of a built-in workflow that an automation keeps."
        raise Refused("not-a-candidate", message, "Start from `watchbill forge new`.")
    workflow = Workflow.load(frozen)
    run_ids = newest_trials(home, workflow) if trial_ids is None else trial_ids
    trials = require_tried(home, workflow, run_ids, scope)
    if secrets.redact(frozen.spec) != frozen.spec:  # It may have become a secret since.
        remedy = "Take it out of the spec, and validate that again."
        raise Refused("secret-in-spec", "The spec holds the value of a secret.", remedy)
    for_dsh = frozen.target is Target.DSH
    made = make_tarball(frozen) if for_dsh else make_wheel(frozen)
    folder = home.folder(_BUILDS) / made.build.hash
    report = BuildReport(
        build_hash=made.build.hash,
        archive_hash=digest_bytes(made.content),
        draft_ref=frozen.hash,
        id=frozen.manifest.id,
        version=frozen.manifest.version,
        target=frozen.target,
        command=None if for_dsh else command_name(frozen.manifest.id),
        tool=tool_name(frozen.manifest.id),
        packaged=Packaging(at=clock.now(), trials=tuple(trials)),
    ).at(folder / made.name)
    with refusing_failed_writes():
        for trial in trials:
            RunFolder(home, trial.run_id).keep()
        write_files(folder, {made.name: made.content, _REPORT: report.model_dump_json(indent=2)})
    return _with_facts(home, report, clock)


def copy_archive(report: BuildReport, folder: Path) -> BuildReport:
    target = folder.absolute() / report.archive.name
    with refusing_failed_writes():
        folder.mkdir(parents=True, exist_ok=True)
        write_file(target, report.archive.read_bytes())
    return report.at(target)


def find(home: Home, prefix: str, clock: Clock) -> BuildReport:
    """A build's report as things stand now, provided that its archive is as it was made."""
    known = [report.parent.name for report in (home.path / _BUILDS).glob(f"*/{_REPORT}")]
    remedy = "`watchbill forge package` makes one, and prints its hash."
    folder = home.path / _BUILDS / by_prefix(prefix, known, "build", remedy, code="unknown-build")
    with refusing_damage(folder, "Package its candidate again, which restores them."):
        report = BuildReport.model_validate_json((folder / _REPORT).read_bytes())
        archive = folder / report.archive.name
        if digest_bytes(archive.read_bytes()) != report.archive_hash:
            raise ValueError
    return _with_facts(home, report.at(archive), clock)


def _with_facts(home: Home, report: BuildReport, clock: Clock) -> BuildReport:
    if report.target is Target.DSH:
        facts = Facts(home, report.build_hash, facts_folder(report.id, report.draft_ref))
    else:
        facts = Facts(home, report.build_hash)
        with suppress(WatchbillError, OSError):
            if packages.find(report.id).build.hash == report.build_hash:
                facts.note(Installation(at=clock.now()))
    return report.but(installed=facts.installed, verified=facts.verified)
