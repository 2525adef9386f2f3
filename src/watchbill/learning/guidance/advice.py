"""Proposing advice, whoever wrote it, and making it a rule on approval."""

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.engine import Engine
from watchbill.base.digests import digest
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.delivery import approvals
from watchbill.learning import proofs
from watchbill.learning.guidance import candidates, reach, rules
from watchbill.learning.proofs import Proof, Tally
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable
from watchbill.policy import audit
from watchbill.policy.proposals import Change, Proposal

KIND = "guidance"


class _Proposed(Record):
    advice: str
    evidence: tuple[Proof, ...]


def propose(engine: Engine, typed: str, advice: str, requester: str = audit.OWNER) -> Proposal:
    advice = engine.instance.secrets().redact("\n".join(storable(advice).strip().splitlines()))
    rules.check_advice(advice)
    with engine.write() as ctx:
        candidate = candidates.require(ctx.tx, typed)
        name = candidate.automation_id
        change = Change(
            kind=KIND,
            action="advise",
            target=name,
            target_version=candidate.earlier_rules,
            requester=requester,
            **vars(candidate.scope),
            summary=f"Add advice to the prompt of {name} ({candidate.recent})",
            diff="\n".join(f"+{line}" for line in advice.splitlines()),
            payload=_Proposed(advice=advice, evidence=candidate.evidence).model_dump(mode="json"),
        )
        return approvals.ask(ctx.tx, ctx.config, change)


def apply(tx: Tx, change: Change) -> None:
    proposed = _Proposed.model_validate(change.payload)
    scope = Scope(change.workspace, change.preset)
    if len(rules.ever_made(tx, scope, change.target)) != change.target_version:
        message = f"Other advice for {change.target} has been approved since."
        raise Refused("version-conflict", message, "See `watchbill guidance list`.")
    reach.require(tx, scope, change.target)
    proofs.require_unchanged(tx, proposed.evidence)
    key = digest(change.model_dump(mode="json"))
    rules.add(tx, key, scope, change.target, proposed.advice, Tally.of(proposed.evidence))
