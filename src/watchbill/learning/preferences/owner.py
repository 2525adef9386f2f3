"""The owner's operations on preferences. Each returns the scope's profile as it then stands."""

import uuid

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import digest
from watchbill.base.errors import Refused
from watchbill.base.phrases import words
from watchbill.base.records import Record
from watchbill.delivery import approvals
from watchbill.learning import proofs, verdicts
from watchbill.learning.preferences import changes, hypotheses
from watchbill.learning.preferences.catalog import Setting, Tier, parse_key
from watchbill.learning.preferences.changes import Fence
from watchbill.learning.preferences.hypotheses import Hypothesis, Obstacle
from watchbill.learning.states import PreferenceState, SignalKind
from watchbill.learning.tables import preferences
from watchbill.ledger import Tx
from watchbill.policy import audit
from watchbill.policy.proposals import Change

KIND = "preference"


class Profile(Fence):
    hypotheses: tuple[Hypothesis, ...]
    proposal_id: str | None = None
    """The proposal that this operation filed, for a preference that needs approval."""


class _Proposed(Record):
    fence: Fence
    setting: Setting


def profile(tx: Tx, scope: Scope, key: str | None = None) -> Profile:
    wanted = None if key is None else parse_key(key.partition("=")[0])
    fence, known = changes.fence(tx, scope), hypotheses.in_(tx, scope)
    shown = [each for each in known if wanted in (None, each.key)]
    told = (each.but(obstacle=_obstacle(each, known, fence)) for each in shown)
    return Profile(
        **dict(fence), hypotheses=tuple(each.but(waits_for=_awaited(each)) for each in told)
    )


def _obstacle(it: Hypothesis, known: list[Hypothesis], fence: Fence) -> Obstacle | None:
    if it.state is PreferenceState.ROLLED_BACK:
        return None
    if it.tier is Tier.OBSERVED:
        return Obstacle.ONLY_COUNTED
    if fence.paused:
        return Obstacle.PAUSED
    if it.state is PreferenceState.ACTIVE:
        return None
    if it.ready and not hypotheses.has_room(known, it.key):
        return Obstacle.NO_ROOM
    if it.ready:
        return Obstacle.APPROVAL if it.tier is Tier.PROPOSED else Obstacle.ACTIVATION
    if any(signal.weight and signal.kind is SignalKind.CHOICE for signal in it.signals):
        return Obstacle.OTHER_CHOICE
    is_contradicted = it.support and it.contradiction > hypotheses.MAX_CONTRADICTION
    return Obstacle.CONTRADICTED if is_contradicted else Obstacle.TOO_FEW_SIGNALS


def _awaited(it: Hypothesis) -> str | None:
    if it.obstacle is None or not it.ready or it.state is not PreferenceState.OBSERVED:
        return None
    choose = f"`watchbill preferences choose {it.setting}`"
    return {
        Obstacle.PAUSED: "the end of the pause: `watchbill preferences resume`",
        Obstacle.NO_ROOM: f"room, as {hypotheses.MAX_ACTIVE} are active:"
        " `watchbill preferences rollback KEY`",
        Obstacle.APPROVAL: "your approval, in `watchbill pending`."
        f" If it is not there, ask again with {choose}",
        Obstacle.ACTIVATION: "recovery's next run here (`watchbill recovery enable`)."
        f" To have it now, run {choose}",
    }.get(it.obstacle)


def is_in_force(found: Profile, typed: str) -> bool:
    setting = Setting.parse(typed)
    active = (each for each in found.hypotheses if each.state is PreferenceState.ACTIVE)
    return not found.paused and any(each.setting == setting for each in active)


def profiles(tx: Tx) -> list[Profile]:
    """Everything that is known of the present owner's taste, in every scope."""
    found = (profile(tx, scope) for scope in _scopes(tx))
    return [each for each in found if each.hypotheses]


def choose(ctx: WriteContext, scope: Scope, typed: str) -> Profile:
    """An explicit choice, which for a matter of style takes effect at once."""
    tx, setting = ctx.tx, Setting.parse(typed)
    fence = changes.fence(tx, scope)
    changes.signal(tx, fence, setting, run_id=None)
    if setting.tier is Tier.STYLE and (chosen := _ready(tx, scope, setting)):
        operation = uuid.uuid4().hex
        changes.activate(
            tx, fence, setting, version=chosen.version, operation_id=operation, actor=audit.OWNER
        )
    return _propose_if_ready(ctx, fence, setting)


def feedback(ctx: WriteContext, run_id: str, typed: str) -> Profile:
    """How the owner would have liked one result. It counts in the scope that the run had."""
    setting = Setting.parse(typed)
    run = verdicts.judgeable(ctx.tx, run_id)
    if run.status not in proofs.EVIDENCE or run.definition is None:
        message = (
            f"Nothing is learnt from the run {run.run_id[:8]}, which ended {words(run.status)}."
        )
        raise Refused("not-evidence", message, "Give feedback on another run.")
    fence = changes.fence(ctx.tx, Scope(run.definition.workspace, run.definition.preset))
    changes.signal(ctx.tx, fence, setting, run.run_id)
    return _propose_if_ready(ctx, fence, setting)


def roll_back(tx: Tx, scope: Scope, typed: str) -> Profile:
    """Drop `KEY=VALUE` alone, or every value of `KEY`, active or not."""
    only = Setting.parse(typed) if "=" in typed else None
    for hypothesis in profile(tx, scope, typed).hypotheses:
        if only in (None, hypothesis.setting):
            changes.roll_back(tx, changes.fence(tx, scope), hypothesis, audit.OWNER)
    return profile(tx, scope)


def set_paused(tx: Tx, scope: Scope, *, paused: bool) -> Profile:
    changes.set_paused(tx, changes.fence(tx, scope), paused=paused)
    return profile(tx, scope)


def forget(tx: Tx, scope: Scope) -> Profile:
    changes.forget(tx, changes.fence(tx, scope))
    return profile(tx, scope)


def forget_everywhere(tx: Tx) -> list[Profile]:
    """This also reaches the scopes whose folder or preset is gone."""
    return [forget(tx, scope) for scope in _scopes(tx)]


def apply(tx: Tx, change: Change) -> None:
    proposed = _Proposed.model_validate(change.payload)
    changes.activate(
        tx,
        proposed.fence,
        proposed.setting,
        version=change.target_version or 0,
        operation_id=digest(change.model_dump(mode="json")),
        actor=audit.OWNER,
    )


def _scopes(tx: Tx) -> list[Scope]:
    rows = tx.rows(sa.select(preferences.c.workspace, preferences.c.preset).distinct())
    return [Scope(*row) for row in sorted(map(tuple, rows))]


def _ready(tx: Tx, scope: Scope, setting: Setting) -> Hypothesis | None:
    found = next(each for each in hypotheses.in_(tx, scope) if each.setting == setting)
    return found if found.ready and found.state is PreferenceState.OBSERVED else None


def _propose_if_ready(ctx: WriteContext, fence: Fence, setting: Setting) -> Profile:
    now = profile(ctx.tx, fence.scope)
    ready = _ready(ctx.tx, fence.scope, setting)
    if setting.tier is not Tier.PROPOSED or ready is None:
        return now
    change = Change(
        kind=KIND,
        action="activate",
        target=setting.key,
        target_version=ready.version,
        requester="learning",
        **vars(fence.scope),
        summary=f"Add the preference {setting} to every prompt of this scope",
        diff=f"+{setting.sentence}",
        payload=_Proposed(fence=fence, setting=setting).model_dump(mode="json"),
    )
    proposal = approvals.ask(ctx.tx, ctx.config, change)
    return now.but(proposal_id=proposal.id)
