"""What a run leaves for its owner to decide, and the words for it."""

import re
from datetime import timedelta

from watchbill.base.phrases import count, dollars, some
from watchbill.base.records import Record
from watchbill.changes.bases import Base
from watchbill.changes.checks.verification import Verification
from watchbill.changes.worktrees import Branch
from watchbill.config.automations import Land

MAX_ACCOUNT_CHARACTERS = 4000

_TITLE_WIDTH = 72
_LINES_SHOWN = 20
_LINES_IN_A_FOOTNOTE = 5


class Kept(Record):
    """The files that an agent wrote in a worktree, and that git will not hold."""

    folder: str
    files: tuple[str, ...]
    """The first few hundred, from the top of the repository."""
    total: int
    too_large: tuple[str, ...] = ()
    too_large_in: str | None = None
    """Those that were too large to move to the home, and the folder where they are."""

    @property
    def words(self) -> str:
        lines = [f"{count(self.total, 'file')} that git does not hold, in {self.folder}"]
        lines += (f" {name}" for name in self.files[:_LINES_SHOWN])
        lines += [" ..."] * (self.total > _LINES_SHOWN)
        if self.too_large:
            lines = [*(lines if self.total else ()), f"Large files, in {self.too_large_in}"]
            lines += (f" {name}" for name in self.too_large[:_LINES_SHOWN])
        return "\n".join(lines)


class Edits(Record):
    """What a run changed in the workspace itself, as two snapshots."""

    before: str
    after: str
    diffstat: str
    unrecorded: tuple[str, ...] = ()
    """Files and folders that changed too, and of which there is no copy."""
    shared: tuple[str, ...] = ()
    """Files that somebody else changed too while it ran."""
    unsure: tuple[str, ...] = ()
    """Files that changed while the run could write unseen, so that it may have been anybody."""
    written: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    """The first few of the files that it wrote, and of those that it changed or removed. The
    second list may be one longer, so that when it is cut short it lies within no `written`."""
    commits: str | None = None
    """Those by which the checkout's `HEAD` moved while it ran, as `git log` takes them."""

    @property
    def commit_words(self) -> list[str]:
        stay = f"Commits made while it ran are not taken back: git log {self.commits}"
        return [stay] if self.commits else []


class Unproven(Record):
    """An earlier run in place that did not pass, and whose changes the owner has not accepted."""

    run_id: str
    written: tuple[str, ...] | None
    """The check files and ignored files, as its check found them. None if that is not known."""
    is_undone: bool = False
    """Then only what no snapshot holds is left of it."""


class Check(Record):
    command: str
    protect: tuple[str, ...] = ()
    timeout: timedelta


class Work(Record):
    """All that the owner decides on. A proposal freezes it."""

    run_id: str
    """For a runbook, its key."""
    job: str
    workspace: str
    preset: str
    definition: str
    """The digest of the definition that it ran under."""
    account: str = ""
    """What the agent says it did."""
    base: Base | None = None
    branch: Branch | None = None
    edits: Edits | None = None
    kept: Kept | None = None
    calls: tuple[str, ...] = ()
    """Its held calls, whole and in words."""
    continues: tuple[str, ...] = ()
    """The runs whose work it takes over."""
    checks: tuple[Check, ...] = ()
    """What must pass again if the base has moved."""
    verification: Verification | None = None
    unverified: str | None = None
    """Why it did not pass, if it did not."""
    cost: float | None = None
    land: Land = Land.MERGE
    is_runbook: bool = False
    last_turn: str | None = None
    """The run that stands for a runbook's whole work, and so gets the verdict."""
    goes_on_as: str | None = None
    """For a runbook: the digest of the job that makes the changes which the owner asks for."""

    @property
    def short_id(self) -> str:
        return self.run_id[:8]

    @property
    def ref(self) -> str:
        """What leads to its commit once its branch has been removed."""
        return f"refs/watchbill/{self.run_id[:12]}"

    @property
    def recovery(self) -> str:
        """The command that brings its branch back."""
        assert self.branch is not None
        assert self.branch.commit is not None
        return f"git branch {self.branch.name} {self.branch.commit[:12]}"

    @property
    def title(self) -> str:
        return title_of(self.account, self.job)

    @property
    def diffstat(self) -> str:
        changed = self.branch or self.edits
        return changed.diffstat if changed else ""

    @property
    def stops_the_schedule(self) -> bool:
        """While it waits, another run would only do the same again, or fail in the same way."""
        return bool(self.branch or self.unverified)

    @property
    def is_plain_edit(self) -> bool:
        """Whether it passed, and all that it left is in the workspace already."""
        return bool(self.edits) and not (self.unverified or self.calls)

    @property
    def check_words(self) -> str:
        if self.verification and self.verification.verified == (not self.unverified):
            return self.verification.summary
        if self.unverified:
            return f"unverified: {self.unverified}"
        return "passed" if self.checks else "none is set, so nothing was verified"

    @property
    def facts(self) -> str:
        """All but the account. Changes that the check depends on come first."""
        is_only_calls = self.calls and not (self.branch or self.edits or self.checks)
        parts = [] if is_only_calls else [f"Check: {self.check_words}"]
        if self.verification and self.verification.check_diff:
            parts.append(self.verification.check_diff.strip())
        if self.base and self.branch:
            parts.append(f"Branch {self.branch.name}, from {self.base.words}")
            parts.append(shortened(self.branch.diffstat))
        if self.kept:
            parts.append(f"Kept: {self.kept.words}")
        if self.edits and self.diffstat:
            parts.append("Changed in place. Approving keeps it, and rejecting takes it back:")
            parts.append(shortened(self.edits.diffstat))
        if self.edits and self.edits.unrecorded:
            parts.append(
                f"Changed or removed, with no copy to put back: {some(self.edits.unrecorded)}"
            )
        parts += self.edits.commit_words if self.edits else []
        if self.calls:
            parts += ["Held calls, which approving makes in this order:", *self.calls]
        parts.append(self._cost_words)
        return "\n".join(parts)

    @property
    def offer(self) -> str:
        return f"{self.facts}\n\n{self.choices}"

    @property
    def footnote(self) -> str:
        """For work in place with no check, whose answer may be a report that is read every day."""
        diffstat, run = shortened(self.diffstat, _LINES_IN_A_FOOTNOTE), self.short_id
        commands = f"watchbill result {run} --diff\nwatchbill undo {run}"
        return f"Changed in place, with no check. {self._cost_words}\n{diffstat}\n{commands}"

    @property
    def _cost_words(self) -> str:
        return "Cost: unknown" if self.cost is None else f"Cost: {dollars(self.cost)}"

    @property
    def choices(self) -> str:
        flag = " --unverified" if self.unverified else ""
        flag += " [--leave-out N]" if self.calls else ""
        commands = [f"result {self.short_id} --diff"] if self.diffstat else []
        commands += [f"approve {self.short_id}{flag}", f"reject {self.short_id} --reason TEXT"]
        commands.append(f"run --continue {self.short_id} [--say TEXT]")
        return "\n".join(f"watchbill {command}" for command in commands)


def abridged(account: str) -> str:
    account = account.strip()
    is_long = len(account) > MAX_ACCOUNT_CHARACTERS
    return f"{account[:MAX_ACCOUNT_CHARACTERS]} [...]" if is_long else account


def shortened(diffstat: str, most: int = _LINES_SHOWN) -> str:
    """Its first files, and its total."""
    *files, total = diffstat.split("\n")
    more = [" ..."] * (len(files) > most)
    return "\n".join([*files[:most], *more, total])


def title_of(account: str, job: str) -> str:
    """The first sentence that says something. `Done.` and `## Summary` do not."""
    for line in abridged(account).splitlines():
        plain = " ".join(re.sub(r"\*\*|`|[\x00-\x1f\x7f]", " ", line).lstrip("#>*- ").split())
        for sentence in re.split(r"(?<=[.!?])\s|。", re.sub(r" ([,.:;])(?= |$)", r"\1", plain)):
            words = sentence.rstrip(".:! ")
            if len(words.split()) > 2 or (len(words) > 4 and not words.isascii()):
                words = re.sub(r"^I(?:'ve| have)? (\w)", lambda found: found[1].upper(), words)
                is_long = len(words) > _TITLE_WIDTH
                return f"{words[: _TITLE_WIDTH - 3].rsplit(' ', 1)[0]}..." if is_long else words
    return f"Changes by {job}"


def commit_message(job: str, run_id: str, account: str, outcome: str | None = None) -> str:
    """`outcome` is a sentence on the check, or on why the work is unfinished."""
    title, body = title_of(account, job), abridged(account)
    parts = [title, "" if body.rstrip(".") == title else body, outcome, trailers(job, run_id)]
    return "\n\n".join(filter(None, parts)) + "\n"


def trailers(job: str, run_id: str) -> str:
    return f"Watchbill-Job: {job}\nWatchbill-Run: {run_id}"
