"""Evidence, and whether it still counts.

Evidence is never rewritten. It counts under the revision that it was made in, and each later
revision appends an event that says whether it still does. Whether it describes the workspace as it
is now is another question, which only its fingerprint answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from watchbill.base.records import Record
from watchbill.changes.checks.verification import Before
from watchbill.runbooks.model.revisions import Revision


class Fingerprint(Record):
    """Digests of all that a check's result depends on."""

    subject: str
    oracle: str
    environment: str
    inputs: str


class Evidence(Record):
    verification: str
    revision: int
    terms: str
    """The digest of what the verification meant in that revision."""
    passed: bool
    command: str | None = None
    """None marks the agent's statement."""
    exit_code: int | None = None
    """None for a statement, and for a command that met its deadline."""
    output: str
    check_files: tuple[str, ...] = ()
    """Those that the agent changed. It passed with them as they were approved, too."""
    before: Before | None = None
    """For a check that passed: how it did on the files that the owner approved."""
    seconds: float = 0
    fingerprint: Fingerprint
    at: datetime

    @property
    def verdict(self) -> str:
        if self.command is None:
            return f"{'passed' if self.passed else 'failed'}, on the agent's statement alone"
        if self.exit_code is None:
            return "failed: stopped at its deadline"
        return "passed, run by Watchbill" if self.passed else f"failed: exit {self.exit_code}"


class Validity(StrEnum):
    CARRY = "carry"
    INVALIDATE = "invalidate"
    REVALIDATE = "revalidate"


@dataclass(frozen=True)
class Event:
    evidence: int
    revision: int
    validity: Validity


@dataclass(frozen=True)
class Proofs:
    """A runbook's evidence and events, oldest first. A piece's number is its place, from 1."""

    evidence: Sequence[Evidence] = ()
    events: Sequence[Event] = ()

    def valid(self, revision: int) -> dict[int, Evidence]:
        """Fold the events: the evidence that counts under a revision, by number."""
        counts_under = {n: each.revision for n, each in enumerate(self.evidence, 1)}
        for event in self.events:
            if event.validity is not Validity.INVALIDATE:
                counts_under[event.evidence] = event.revision
        return {n: self.evidence[n - 1] for n, under in counts_under.items() if under == revision}

    def latest(self, revision: int) -> dict[str, Evidence]:
        """The newest valid evidence for each verification, whether it passed or not."""
        return {each.verification: each for each in self.valid(revision).values()}

    def events_for(self, new: Revision) -> list[Event]:
        """What a new revision does to each piece: it keeps those whose terms are the same."""
        was_valid = self.valid(new.number - 1)
        terms = {id_: new.terms.of(id_) for id_ in {each.verification for each in self.evidence}}
        events = []
        for number, each in enumerate(self.evidence, 1):
            if each.terms == terms[each.verification]:
                validity = Validity.CARRY if number in was_valid else Validity.REVALIDATE
                events.append(Event(number, new.number, validity))
            elif number in was_valid:
                events.append(Event(number, new.number, Validity.INVALIDATE))
        return events
