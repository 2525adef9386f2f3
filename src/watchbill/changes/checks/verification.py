"""What the verifier found."""

from enum import StrEnum

from watchbill.base.phrases import count, some
from watchbill.base.records import Record

MAX_FILES_NAMED = 500


class Before(StrEnum):
    """How the check did on the base."""

    FAILED = "failed"
    PASSED = "passed"
    FAILED_NEW_TESTS = "failed-new-tests"
    """It passed as it was, and failed once it had the agent's check files."""
    UNFINISHED = "unfinished"


class Outcome(Record):
    """One run of the command."""

    exit_code: int
    output: str
    timed_out: bool = False


PASSED_AFTER = {
    None: "passed",
    Before.FAILED: "failed before, passes now",
    Before.PASSED: "passed before as well",
    Before.FAILED_NEW_TESTS: "failed before, passes now (before, it failed only on the new tests)",
    Before.UNFINISHED: "did not finish before, passes now",
}
_FAILED: dict[Before | None, str] = {
    Before.FAILED: "failed before, and still fails",
    Before.PASSED: "passed before, fails now",
}


class Verification(Outcome):
    """`exit_code` and `output` are those of the work as it would be delivered."""

    before: Before | None = None
    check_files: tuple[str, ...] = ()
    """Those that the agent added, changed or removed, from the top of the repository."""
    with_base_files: Outcome | None = None
    """The same work, with the check files as they were and without `ignored`, if there are any."""
    check_diff: str = ""
    """What the agent did to the check files, if the check passes only with that."""
    uncopied: tuple[str, ...] = ()
    """Check files that were changed in place, and of which there is no copy to check with."""
    ignored: tuple[str, ...] = ()
    """Other files and folders that git ignores, and in which the agent wrote in place."""

    @property
    def written(self) -> tuple[str, ...] | None:
        """All three lists. None if one may have been cut short."""
        names = (*self.check_files, *self.uncopied, *self.ignored)
        return names if len(names) < MAX_FILES_NAMED else None

    @property
    def needs_changes(self) -> bool:
        """Whether it was seen to fail with the check files as they were."""
        return bool(self.with_base_files and self.with_base_files.exit_code)

    @property
    def check_changed(self) -> bool:
        return self.needs_changes or bool(self.exit_code == 0 and self.uncopied)

    @property
    def verified(self) -> bool:
        return self.exit_code == 0 and not self.check_changed

    @property
    def summary(self) -> str:
        if self.needs_changes:
            files = [count(len(self.check_files), "check file")] if self.check_files else []
            files += [f"what git ignores ({some(self.ignored)})"] if self.ignored else []
            return f"unverified: it passes only with the agent's changes to {' or '.join(files)}"
        if self.check_changed:
            names = some(self.uncopied)
            return f"unverified: the agent changed or removed {names}, which the check may load"
        if self.verified:
            return PASSED_AFTER[self.before]
        return f"{_FAILED.get(self.before, 'failed')}: exit {self.exit_code}"
