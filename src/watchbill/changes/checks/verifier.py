"""Verifying a commit against its base.

Each run of the command gets a fresh copy of one commit, and a fresh sandbox. So it sees what will
be delivered, and nothing that the agent or an earlier run left behind. Work that was done in place
is checked where it is. It must pass in a copy too if the agent wrote a check file, or anything that
git ignores, and that copy has neither.
"""

import asyncio
import shlex
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.base.digests import derive_id
from watchbill.base.files import write_file
from watchbill.changes.blocking import off_loop
from watchbill.changes.checks import commands, files, uncopied
from watchbill.changes.checks.verification import MAX_FILES_NAMED, Before, Outcome, Verification
from watchbill.changes.confinement import reach_in
from watchbill.changes.diffs import printable
from watchbill.changes.preparing import stages
from watchbill.changes.preparing.furnishing import add_left_out, would_write_through
from watchbill.changes.project import Project, cache_folder
from watchbill.changes.snapshots import Snapshots
from watchbill.changes.trees import Entry, Tree

MAX_DIFF_CHARACTERS = 32_000
LEAST_PATIENCE_SECONDS = 60
"""What was fixed may be a hang. So the base gets this, and five times what the work took."""

_RESULTS_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Verifier:
    """Its operations raise `Failed` if the check cannot be run. Cancelling one kills the check."""

    project: Project
    command: str
    protect: Sequence[str] = ()
    snapshots: Snapshots | None = None
    """For work in place: where the commits are from."""
    watch: uncopied.Watch | None = None
    """And what tells of the rest."""

    async def verify(self, base: Tree, work: Tree) -> Verification:
        """All but `before`, which `compare` adds."""
        undoing = await off_loop(self.undoing, base, work)
        found = await self._as_delivered(base, work)
        found = found.but(check_files=_named(undoing))
        if found.exit_code or not (undoing or found.ignored):
            return found
        held = await off_loop(work.but, undoing)
        found = found.but(with_base_files=await self._in_copy(held, base))
        if found.needs_changes and self.watch and await off_loop(self.watch.narrow):
            # Some builds cannot be moved, and start afresh. Others need what the owner put there.
            found = found.but(with_base_files=await self._in_copy(held, base))
        if not found.check_changed:
            return found
        diff = await off_loop(work.diff_since, held)
        cut = "\n[Cut short.]" if len(diff) > MAX_DIFF_CHARACTERS else ""
        return found.but(check_diff=self.project.secrets.redact(diff)[:MAX_DIFF_CHARACTERS] + cut)

    async def compare(
        self, found: Verification, base: Tree, work: Tree, seconds: float
    ) -> Verification:
        """Add how the check did on the base, if that can be known within `seconds`."""
        if await off_loop(lambda: base.id == work.id):
            same = Before.FAILED if found.exit_code else Before.PASSED
            return found if self.snapshots else found.but(before=same)
        if await off_loop(would_write_through, self.project, self.snapshots):
            return found  # The base's build would replace the work's.
        before = Before.UNFINISHED
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                before = Before.PASSED if await self._passes(base, base) else Before.FAILED
                if before is Before.FAILED and await self._passes_only_in_place(found, base, work):
                    return found
                if before is Before.PASSED and found.verified and found.check_files:
                    new = await off_loop(self.with_new_check_files, base, work)
                    if new.files != work.files and not await self._passes(new, base):
                        before = Before.FAILED_NEW_TESTS
        return found.but(before=before)

    async def in_place(self) -> Outcome:
        return await self._run_in_place(self.command)

    async def _run_in_place(self, command: str) -> Outcome:
        project = self.project
        where = (project.checkout, None, project.sandbox, project.home, project.commands_outside)
        return await project.run(command, await reach_in(*where), None)

    def with_new_check_files(self, base: Tree, work: Tree) -> Tree:
        return base.but({path: work.files.get(path) for path in self.undoing(base, work)})

    def undoing(self, base: Tree, work: Tree) -> dict[str, Entry | None]:
        """Each check file that the work changed, and what it was. It blocks."""
        command = self.project.relocated(self.command, "$TOP")
        if self.project.setup:
            command += "\n" + self.project.relocated(self.project.setup, "$TOP")
        undoing = files.as_at_base(command, self.protect, self.project.folder, base, work)
        if self.watch:
            undoing |= dict.fromkeys(self.watch.newly_ignored(command, self.protect, base, work))
        if snapshots := self.snapshots:  # The base may have been taken before a file was hidden.
            return {
                p: e for p, e in undoing.items() if not snapshots.is_hidden(snapshots.folder / p)
            }
        return undoing

    @property
    def _outputs(self) -> Collection[str]:
        return self.watch.outputs if self.watch else ()

    async def _as_delivered(self, base: Tree, work: Tree) -> Verification:
        if not (watch := self.watch):
            done = await (self.in_place() if self.snapshots else self._in_copy(work, base))
            return Verification(**dict(done))
        await off_loop(watch.look, self.project.relocated(self.command, "."), self.protect)
        backdated = await off_loop(watch.backdated, base, work)
        if backdated and not commands.only_reads(self.command):
            # Or make would keep an old build. As a command, this counts as the run's own write.
            await self._run_in_place(shlex.join(["touch", "-c", "--", *backdated]))
        done = await self.in_place()
        await off_loop(watch.trust_the_check)
        written = {"uncopied": _named(watch.check_files), "ignored": _named(watch.outputs)}
        return Verification(**dict(done) | written)

    async def _in_copy(self, tree: Tree, base: Tree) -> Outcome:
        async with self.project.copy(tree) as copy:
            prepared = await stages.for_check(self.project, copy, base)
            if isinstance(prepared, Outcome):
                return prepared
            if self.snapshots:
                prepared = await off_loop(
                    add_left_out, self.snapshots, self._outputs, copy, prepared
                )
            return await self.project.run(self.command, prepared, copy)

    async def _passes_only_in_place(self, found: Verification, base: Tree, work: Tree) -> bool:
        """As with a program that has its folder compiled in. Then the base's copy shows nothing."""
        is_untried = self.snapshots and found.exit_code == 0 and found.with_base_files is None
        return bool(is_untried) and not await self._passes(work, base)

    async def _passes(self, tree: Tree, base: Tree) -> bool:
        result = await off_loop(self._result_file, tree)
        with suppress(FileNotFoundError):
            return result.read_text() == "0"
        exit_code = (await self._in_copy(tree, base)).exit_code
        await off_loop(_remember, result, exit_code)
        return exit_code == 0

    def _result_file(self, tree: Tree) -> Path:
        project = self.project
        terms = [project.checkout, self.command, project.sandbox, sorted(project.env)]
        if self.snapshots:  # It may depend on ignored files, which no commit describes.
            terms.append(sorted(uncopied.stamps(self.snapshots, self._outputs).items()))
        name = derive_id(tree.id, stages.stamp(project), ascii(terms))
        return cache_folder("results") / name


def patience(took: float, seconds_left: float | None = None) -> float:
    """How long to wait for the base's check, so that a run never times out for its sake."""
    wanted = LEAST_PATIENCE_SECONDS + 5 * took
    return wanted if seconds_left is None else min(wanted, seconds_left * 0.8)


def _named(paths: Collection[str]) -> tuple[str, ...]:
    return tuple(map(printable, sorted(paths)[:MAX_FILES_NAMED]))


def _remember(result: Path, exit_code: int) -> None:
    write_file(result, str(exit_code))
    for each in result.parent.iterdir():
        with suppress(FileNotFoundError):
            if each.stat().st_mtime < time.time() - _RESULTS_KEPT_SECONDS:
                each.unlink()
