"""Having the verifier run a verification's approved command, and making evidence of that."""

import asyncio
import platform
import time
from dataclasses import replace

from watchbill.base.credentials import scrub
from watchbill.base.digests import digest
from watchbill.base.durations import format_duration
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed
from watchbill.base.processes import child_environment
from watchbill.changes.checks import uncopied
from watchbill.changes.checks.verification import Before
from watchbill.changes.checks.verification import Verification as Found
from watchbill.changes.checks.verifier import Verifier, patience
from watchbill.changes.project import Project
from watchbill.changes.trees import Tree
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import OFF
from watchbill.ledger.schema import storable
from watchbill.runbooks.files.workspace import Snapshot
from watchbill.runbooks.model import protection
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.evidence import Evidence, Fingerprint
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.operations import check_files
from watchbill.runbooks.operations.check_files import worktree_of
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.lease import Lease
from watchbill.sandbox.planning import plan, settle

MAX_OUTPUT = 8000
"""How many characters are kept from the end of a check's output."""


def fingerprint(handle: RunbookHandle, check: Verification, snapshot: Snapshot) -> Fingerprint:
    oracle = protection.covered(check.protect, snapshot.files) if check.protect else {}
    environment = child_environment("", _passed(handle)) if check.command else {}
    return Fingerprint(
        subject=snapshot.digest,
        oracle=digest([check.command, oracle]),
        environment=digest(
            [platform.system(), platform.machine(), ascii(sorted(environment.items()))]
        ),
        inputs=handle.files.inputs(check.inputs),
    )


def run(lease: Lease, details: RunbookDetails, check: Verification, before: Snapshot) -> Evidence:
    """If it passes only with the agent's check files, this pauses the runbook, and refuses."""
    handle, clock = lease.handle, lease.handle.instance.clock
    deadline = check.timeout or handle.config.runbooks.check_timeout
    lease.require_held()
    taken = fingerprint(handle, check, before)
    started = clock.monotonic()
    try:
        found = _verify(lease, details, check, before, deadline.total_seconds())
    except Failed as error:
        lease.require_held()
        raise Refused(error.failure.code, error.failure.message, error.failure.remedy) from error
    remark = f"\n[Stopped after {format_duration(deadline)}.]" if found.timed_out else ""
    remark += f"\n[The check: {found.summary}.]" if found.before else ""
    return Evidence(
        verification=check.id,
        revision=details.revision.number,
        terms=details.revision.terms.of(check.id),
        passed=found.verified,
        command=check.command,
        exit_code=None if found.timed_out else found.exit_code,
        output=_bounded(found.output + remark),
        check_files=found.check_files if found.verified else (),
        before=found.before,
        seconds=round(clock.monotonic() - started, 2),
        fingerprint=taken,
        at=clock.now(),
    )


def _verify(
    lease: Lease, details: RunbookDetails, check: Verification, before: Snapshot, seconds: float
) -> Found:
    handle, worktree = lease.handle, worktree_of(details.runbook)
    verifier = _verifier(handle, details, check, worktree, seconds)
    base = check_files.approved(handle, details)
    if base is None:
        done = asyncio.run(lease.guard(verifier.in_place()))
        return Found(**dict(done))
    if worktree:
        work = Tree(worktree.checkout, worktree.commit_so_far())
    else:
        assert verifier.snapshots is not None
        work = verifier.snapshots.take()
        if details.drive:  # Otherwise the owner builds and installs there too.
            verifier = replace(verifier, watch=check_files.watch(verifier.snapshots, base, check))
    started = time.monotonic()
    found = asyncio.run(lease.guard(verifier.verify(base, work)))
    if verifier.watch:
        check_files.trust(base, verifier.watch.trusted)
    if found.verified and (known := _known_before(details, check, found)):
        found = found.but(before=known)
    elif found.verified:
        comparing = verifier.compare(
            found, base, work, patience(time.monotonic() - started, seconds)
        )
        found = asyncio.run(lease.guard(comparing))
    if found.check_changed:
        accepted = verifier.with_new_check_files(base, work)
        if verifier.watch:
            check_files.trust(accepted, uncopied.stamps(verifier.watch.snapshots))
        check_files.put_to_owner(lease, details, check, found, base, accepted, before)
    return found


def _known_before(details: RunbookDetails, check: Verification, found: Found) -> Before | None:
    """A revision has one base, so that is checked once, unless new tests could make it fail."""
    for each in reversed(details.proofs.evidence):
        if (each.verification, each.revision) == (check.id, details.revision.number):
            if each.before in (Before.FAILED, Before.UNFINISHED):
                return each.before
            if each.before is Before.PASSED and not found.check_files:
                return each.before
    return None


def _verifier(
    handle: RunbookHandle,
    details: RunbookDetails,
    check: Verification,
    worktree: Worktree | None,
    seconds: float,
) -> Verifier:
    """A check runs the agent's code, so it is confined if the agent was: in a driven runbook."""
    assert check.command is not None
    home, workspace = handle.instance.home, handle.workspace
    project = Project(
        checkout=workspace,
        home=home,
        sandbox=settle(handle.config.sandbox, workspace, here=False) if details.drive else OFF,
        run_id=handle.key,
        secrets=handle.instance.secrets(),
        env=_passed(handle),
        in_place=worktree is None,
        seconds=seconds,
    )
    if worktree:
        return Verifier(project, check.command, check.protect)
    snapshots = check_files.snapshots(handle, plan(project.sandbox, workspace, home).hides)
    return Verifier(project, check.command, check.protect, snapshots)


def _passed(handle: RunbookHandle) -> dict[str, str]:
    return handle.instance.secrets().passed(handle.config.runbooks.pass_env)


def _bounded(output: str) -> str:
    text = scrub(storable(output)).strip()
    return text if len(text) <= MAX_OUTPUT else f"[...]\n{text[-MAX_OUTPUT:]}"
