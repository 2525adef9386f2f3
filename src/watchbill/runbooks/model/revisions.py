"""Revisions: complete, immutable snapshots of the contract, each chained to its parent."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from watchbill.base.digests import digest
from watchbill.base.records import Record
from watchbill.runbooks.model import protection
from watchbill.runbooks.model.contract import Contract

_BOUND_KEYS = ("run_id", "desired_effect", "constraints", "non_goals", "resource_boundaries")
"""Beside verifications and required criteria, what only a contract change may alter."""


class RevisionKind(StrEnum):
    INITIAL = "initial"
    PLAN_CHANGE = "plan change"
    CONTRACT_CHANGE = "contract change"
    PROTECTED_CHANGE = "change to protected files"


class Terms(Record):
    """All that the owner agrees to. It is frozen before the owner is asked."""

    contract: Contract
    protected: dict[str, str]
    """The digest of each file that `protect` covers."""
    base: str | None = Field(None, exclude_if=lambda commit: commit is None)
    """The commit with the approved check files. Terms without one keep the digest that they had."""
    draft: str | None = None
    """The text that the contract was read from, where there is one."""

    def of(self, proof_id: str) -> str:
        """A digest of everything here that gives one verification its meaning."""
        proof = self.contract.proofs.get(proof_id)
        if proof is None:
            return digest(None)
        files = protection.covered(proof.protect, self.protected)
        return digest([proof.model_dump(mode="json"), files])


class Revision(Record):
    number: int
    kind: RevisionKind
    parent: str | None
    terms: Terms
    authority: str
    """The challenge or the decision by which the owner agreed."""
    made_at: datetime

    @property
    def name(self) -> str:
        return revision_name(self.number)

    @property
    def contract(self) -> Contract:
        return self.terms.contract

    @property
    def digest(self) -> str:
        return digest(self.model_dump(mode="json"))


def revision_name(number: int) -> str:
    return f"R{number:03}"


def contract_changes(old: Contract, new: Contract) -> list[str]:
    """What goes beyond a change of plan. Empty when `new` promises all that `old` does."""
    changed = [key for key in _BOUND_KEYS if getattr(old, key) != getattr(new, key)]
    if old.notification_enabled and not new.notification_enabled:
        changed.append("notification_enabled")
    if set(old.required_verification_ids) != set(new.required_verification_ids):
        changed.append("required_verification_ids")
    altered = {each.id for each in set(old.verifications) ^ set(new.verifications)}
    changed += [f"verification {each}" for each in sorted(altered)]
    lost = [each for each in old.success_criteria if each not in new.success_criteria]
    return changed + [f"required criterion {each.id}" for each in lost if each.required]
