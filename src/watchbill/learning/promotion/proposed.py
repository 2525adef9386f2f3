"""Proposing a promotion: the judged run's own snapshot, with a schedule and nothing else new."""

from collections.abc import Mapping

from watchbill.automations.definitions import applied, description, outrunning
from watchbill.automations.definitions.definition import Definition, seal
from watchbill.automations.definitions.resolve import routes_are_live
from watchbill.automations.operations import changes
from watchbill.automations.operations.proposed import require_funded
from watchbill.automations.states import AutomationState
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.base.records import Form, Name, Record
from watchbill.base.userfiles import Source
from watchbill.config.automations import SHARED_BUDGET, TRIAL_BUDGET
from watchbill.delivery import approvals
from watchbill.learning import proofs, verdicts
from watchbill.learning.promotion import trials
from watchbill.learning.proofs import Proof
from watchbill.learning.states import Objective
from watchbill.ledger import Tx
from watchbill.policy import audit, owners
from watchbill.policy.proposals import Change, Proposal
from watchbill.schedule import WrittenSchedule, warnings_about

KIND = "promotion"


class _Wish(Form):
    id: Name | None
    schedule: WrittenSchedule


class _Proposed(Record):
    definition: Definition
    source: Proof


def propose(
    ctx: WriteContext,
    run_id: str,
    schedule: str | Mapping[str, object],
    automation_id: str | None = None,
) -> Proposal:
    """`schedule` is as in an automation's file: words, or a table."""
    tx = ctx.tx
    wish = Source("promote").validate(_Wish, {"id": automation_id, "schedule": schedule})
    run = verdicts.judgeable(tx, run_id)
    proof = proofs.of_run(tx, run.run_id)
    if proof is None or proof.objective is not Objective.ACHIEVED or run.definition is None:
        short = run.run_id[:8]
        message = f"Only a run that you judged achieved can be promoted, and {short} is not one."
        raise Refused("not-achieved", message, f"If it was: watchbill verdict {short} achieved")
    if original := applied.by_id(tx, [run.automation_id]).get(run.automation_id):
        changes.require_owned_by(original, None)

    name = wish.id or _default_id(tx, run.automation_id)
    if _is_taken(tx, name):
        raise Refused("id-taken", f"The id {name!r} is in use.", "Delete it, or give another id.")
    changed = {"id": name, "schedule": wish.schedule.resolved(), "on": None}
    definition = run.definition.but(**changed)
    if definition.budget == TRIAL_BUDGET:  # The file that was run had none.
        definition = definition.but(budget=SHARED_BUDGET)
    _require_usable(ctx, definition)
    assert definition.schedule is not None
    notes = warnings_about(definition.schedule, tx.now)
    notes += outrunning.warnings(tx, ctx.config, [definition]).values()
    change = Change(
        kind=KIND,
        action="promote",
        target=name,
        target_version=_version(tx, name),
        requester=audit.OWNER,
        **vars(proof.scope),
        summary=f"Promote the run {run.run_id[:8]} to the automation {name}, after a shadow run"
        " and a canary",
        diff="\n\nNote: ".join([description.diff(None, definition, ctx.config), *notes]),
        payload=_Proposed(definition=definition, source=proof).model_dump(mode="json"),
    )
    return approvals.ask(tx, ctx.config, change)


def apply(ctx: WriteContext, change: Change) -> None:
    proposed = _Proposed.model_validate(change.payload)
    changes.require_version(change.target, _version(ctx.tx, change.target), change.target_version)
    proofs.require_unchanged(ctx.tx, [proposed.source])
    _require_usable(ctx, proposed.definition)
    trials.begin(ctx, seal(proposed.definition), proposed.source.run_id)


def _require_usable(ctx: WriteContext, definition: Definition) -> None:
    if not routes_are_live(definition, ctx.config, owners.current(ctx.tx)):
        message = "The owner or the destination has changed since that run."
        raise Refused("route-gone", message, "Run it again, and promote the new run.")
    require_funded(ctx, definition)


def _default_id(tx: Tx, original: str) -> str:
    return f"{original[:54]}-recurring" if _is_taken(tx, original) else original


def _is_taken(tx: Tx, name: str) -> bool:
    found = applied.by_id(tx, [name]).get(name)
    return found is not None and found.state is not AutomationState.DELETED


def _version(tx: Tx, name: str) -> int | None:
    found = applied.by_id(tx, [name]).get(name)
    return found.version if found else None
