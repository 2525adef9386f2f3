"""Running a verification's approved command, and making evidence of what happened."""

import asyncio
import platform
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from watchbill.base.digests import digest
from watchbill.base.durations import format_duration
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed
from watchbill.base.processes import child_environment, kill_kept
from watchbill.base.tether import TETHER, Tether
from watchbill.base.unattended import RUN_MARKER
from watchbill.changes.confinement import reach_in, with_git
from watchbill.changes.worktrees import Worktree
from watchbill.config.sandbox import OFF
from watchbill.ledger.schema import storable
from watchbill.runbooks.files.workspace import Snapshot
from watchbill.runbooks.model import protection
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.evidence import Evidence, Fingerprint
from watchbill.runbooks.model.revisions import Revision
from watchbill.runbooks.model.runbook import Runbook
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.lease import Lease
from watchbill.sandbox.planning import settle
from watchbill.sandbox.session import Sandbox

MAX_OUTPUT = 8000
"""How many characters are kept from the end of a check's output."""

_READ_BYTES = 256 * 1024
"""Far more is read than kept, so that no secret is cut in two before it can be recognised."""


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


def run(lease: Lease, revision: Revision, check: Verification, before: Snapshot) -> Evidence:
    handle, clock = lease.handle, lease.handle.instance.clock
    deadline = check.timeout or handle.config.runbooks.check_timeout
    lease.require_held()
    taken = fingerprint(handle, check, before)
    started = clock.monotonic()
    try:
        exit_code, output = asyncio.run(lease.guard(_run(handle, check, deadline)))
    except Failed as error:
        lease.require_held()
        raise Refused(error.failure.code, error.failure.message, error.failure.remedy) from error
    if exit_code is None:
        output += f"\n[Stopped after {format_duration(deadline)}.]"
    return Evidence(
        verification=check.id,
        revision=revision.number,
        terms=revision.terms.of(check.id),
        passed=exit_code == 0,
        command=check.command,
        exit_code=exit_code,
        output=_bounded(handle, output),
        seconds=round(clock.monotonic() - started, 2),
        fingerprint=taken,
        at=clock.now(),
    )


async def _run(
    handle: RunbookHandle, check: Verification, deadline: timedelta
) -> tuple[int | None, str]:
    """The exit code, which is None past the deadline, and the output so far."""
    async with _sandbox(handle) as sandbox:
        exit_code, output = await _run_in(sandbox, handle, check, deadline)
        refused = sandbox.explain(output) if exit_code else []
    return exit_code, "\n".join([output, *(f"[{each.what} {each.remedy}]" for each in refused)])


def worktree_of(runbook: Runbook) -> Worktree | None:
    place = runbook.worktree
    if place is None:
        return None
    return Worktree(Path(runbook.workspace), Path(place.root), Path(place.workspace), place.base)


@asynccontextmanager
async def _sandbox(handle: RunbookHandle) -> AsyncIterator[Sandbox]:
    """A check runs the agent's code, so it is confined if the agent was: in a driven runbook."""
    details = handle.get()
    runbook, home = details.runbook, handle.instance.home
    choice = settle(handle.config.sandbox, handle.workspace, here=False) if details.drive else OFF
    worktree = worktree_of(runbook)
    reach = await reach_in(Path(runbook.site), worktree, choice, home)
    async with (
        with_git(reach, worktree, handle.key, keep_commits=False) as given,
        Sandbox(given) as sandbox,
    ):
        await sandbox.open()
        yield sandbox


async def _run_in(
    sandbox: Sandbox, handle: RunbookHandle, check: Verification, deadline: timedelta
) -> tuple[int | None, str]:
    TETHER.set(Tether(deadline.total_seconds() + 5))  # In case this process is frozen.
    running = asyncio.ensure_future(
        sandbox.shell(
            f"exec 2>&1; {check.command}",
            run_id=handle.key,
            env=_passed(handle),
            max_bytes=_READ_BYTES,
            keep_end=True,
            secrets=handle.instance.secrets(),
        )
    )
    try:
        in_time, _ = await asyncio.wait([running], timeout=deadline.total_seconds())
        # It is killed rather than cancelled, which would lose the output that says where it hung.
        while not running.done():
            kill_kept(RUN_MARKER, handle.key)
            await asyncio.wait([running], timeout=1)
    finally:
        running.cancel()
        await asyncio.wait([running])
    done = running.result()
    return done.exit_code if in_time else None, done.stdout + done.stderr


def _passed(handle: RunbookHandle) -> dict[str, str]:
    return handle.instance.secrets().passed(handle.config.runbooks.pass_env)


def _bounded(handle: RunbookHandle, output: str) -> str:
    text = storable(handle.instance.secrets().redact(output)).strip()
    return text if len(text) <= MAX_OUTPUT else f"[...]\n{text[-MAX_OUTPUT:]}"
