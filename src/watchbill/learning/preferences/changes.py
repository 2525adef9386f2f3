"""Every change to preferences. Each carries a fence, which is checked before anything else.

The fence names the owner that the change was planned for and the scope's generation, which rises
on each pause, resume and forget. So nothing that was planned before one of those, or for an earlier
owner of the same name, can act or even replay.
"""

from datetime import datetime

import sqlalchemy as sa

from watchbill.automations.definitions.applied import Scope
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.records import Record
from watchbill.learning import operations
from watchbill.learning.operations import Done
from watchbill.learning.preferences import hypotheses
from watchbill.learning.preferences.catalog import Setting
from watchbill.learning.preferences.hypotheses import LIFETIME, MAX_ACTIVE, Hypothesis
from watchbill.learning.states import PREFERENCE, PreferenceState, SignalKind
from watchbill.learning.tables import in_scope, preference_scopes, preferences, signals
from watchbill.ledger import Tx
from watchbill.policy import audit, owners


class Fence(Record):
    scope: Scope
    owner: str
    owner_version: int
    generation: int
    paused: bool


def fence(tx: Tx, scope: Scope) -> Fence:
    """The fence as it stands now."""
    owner = owners.current(tx)
    row = tx.row(preference_scopes.select().where(in_scope(preference_scopes, scope)))
    return Fence(
        scope=scope,
        owner=owner.name,
        owner_version=owner.version,
        generation=row.generation if row else 0,
        paused=bool(row and row.paused),
    )


def require_standing(tx: Tx, planned: Fence) -> None:
    owners.require_paired(tx)
    now = fence(tx, planned.scope)
    if (now.owner, now.owner_version) != (planned.owner, planned.owner_version):
        raise Refused("owner-changed", "This was planned for an earlier owner.", "Ask again.")
    if now != planned:
        message = "Preferences were paused, resumed or forgotten since this was planned."
        raise Refused("generation-changed", message, "Ask again.")


def signal(tx: Tx, planned: Fence, setting: Setting, run_id: str | None) -> None:
    """Store feedback on a run or, with none, a choice. Each replaces the last of its kind."""
    require_standing(tx, planned)
    if planned.paused:
        remedy = "Run `watchbill preferences resume` first."
        raise Refused("preferences-paused", "Preferences are paused here.", remedy)
    key = _key(planned, setting)
    signal_id = derive_id(*map(str, _key(planned, Setting(setting.key, run_id or "")).values()))
    kind = SignalKind.FEEDBACK if run_id else SignalKind.CHOICE
    row = {"id": signal_id, "kind": kind, "run_id": run_id, "overruled": False, "at": tx.now}
    tx.put(signals, key | row)

    known = {each.setting: each for each in hypotheses.in_(tx, planned.scope)}
    if setting not in known:
        first = {"state": PreferenceState.OBSERVED, "version": 1, "changed_at": tx.now}
        tx.insert(preferences, [key | first])
    elif known[setting].state is PreferenceState.ROLLED_BACK:
        _move(tx, planned, known[setting], PreferenceState.OBSERVED)
    for other in known.values() if kind is SignalKind.CHOICE else ():
        if other.key == setting.key and other.value != setting.value:
            roll_back(tx, planned, other, audit.OWNER)


def activate(
    tx: Tx, planned: Fence, setting: Setting, *, version: int, operation_id: str, actor: str
) -> Done:
    """Activate a ready hypothesis, in place of any other value of its key."""
    require_standing(tx, planned)

    def act() -> str:
        known = hypotheses.in_(tx, planned.scope)
        wanted = next((each for each in known if each.setting == setting), None)
        if planned.paused or not (wanted and wanted.ready and wanted.version == version):
            message = f"The signals for {setting} have changed."
            raise Refused("not-ready", message, "See `watchbill preferences list`.")
        if not hypotheses.has_room(known, setting.key):
            message = f"{MAX_ACTIVE} preferences are active here already."
            raise Refused("too-many-preferences", message, "Roll one back first.")
        for other in known:
            if other.key == setting.key and other.state is PreferenceState.ACTIVE:
                roll_back(tx, planned, other, actor)
        _move(tx, planned, wanted, PreferenceState.ACTIVE)
        audit.record(tx, [audit.Event(actor, "activate", f"preference:{setting.key}", "done")])
        return "preference-activated"

    return operations.once(tx, operation_id, _intent(planned, str(setting), str(version)), act)


def roll_back(tx: Tx, planned: Fence, hypothesis: Hypothesis, actor: str) -> None:
    """Drop a hypothesis and overrule its signals, so that only new ones can bring it back."""
    require_standing(tx, planned)
    if hypothesis.state is PreferenceState.ROLLED_BACK:
        return
    _move(tx, planned, hypothesis, PreferenceState.ROLLED_BACK)
    its_signals = signals.update().filter_by(**_key(planned, hypothesis.setting))
    tx.execute(its_signals.values(overruled=True))
    audit.record(tx, [audit.Event(actor, "roll-back", f"preference:{hypothesis.key}", "done")])


def oldest_expired(tx: Tx, scope: Scope) -> str | None:
    expired = sa.select(signals.c.id).where(in_scope(signals, scope), _has_expired(tx.now))
    signal_id: str | None = tx.value(expired.order_by(signals.c.at, signals.c.id).limit(1))
    return signal_id


def given_at(tx: Tx, signal_id: str) -> datetime | None:
    moment: datetime | None = tx.value(sa.select(signals.c.at).filter_by(id=signal_id))
    return moment


def purge(tx: Tx, planned: Fence, signal_id: str, *, operation_id: str) -> Done:
    require_standing(tx, planned)

    def act() -> str:
        this = signals.delete().where(in_scope(signals, planned.scope), _has_expired(tx.now))
        return "signal-purged" if tx.execute(this.filter_by(id=signal_id)).rowcount else "absent"

    return operations.once(tx, operation_id, _intent(planned, signal_id), act)


def prune(tx: Tx, limit: int) -> int:
    expired = sa.select(signals.c.id).where(_has_expired(tx.now)).limit(limit)
    return tx.execute(signals.delete().where(signals.c.id.in_(expired))).rowcount


def set_paused(tx: Tx, planned: Fence, *, paused: bool) -> None:
    require_standing(tx, planned)
    if paused != planned.paused:
        _next_generation(tx, planned, "pause" if paused else "resume", paused=paused)


def forget(tx: Tx, planned: Fence) -> None:
    """Delete all of a scope's signals and preferences, those of earlier owners too."""
    require_standing(tx, planned)
    for table in (signals, preferences):
        tx.execute(table.delete().where(in_scope(table, planned.scope)))
    _next_generation(tx, planned, "forget", paused=planned.paused)


def _next_generation(tx: Tx, planned: Fence, action: str, *, paused: bool) -> None:
    generation = planned.generation + 1
    tx.put(preference_scopes, {**vars(planned.scope), "generation": generation, "paused": paused})
    event = audit.Event(audit.OWNER, action, "preferences", "done", f"generation {generation}")
    audit.record(tx, [event])


def _has_expired(now: datetime) -> sa.ColumnElement[bool]:
    return signals.c.at <= now - LIFETIME


def _key(planned: Fence, setting: Setting) -> dict[str, object]:
    return {**vars(planned.scope), "owner_version": planned.owner_version, **vars(setting)}


def _intent(planned: Fence, *target: str) -> str:
    """A digest, so that a receipt keeps nothing of what the owner may later have forgotten."""
    return derive_id(planned.model_dump_json(), *target)


def _move(tx: Tx, planned: Fence, hypothesis: Hypothesis, state: PreferenceState) -> None:
    this = _key(planned, hypothesis.setting) | {"version": hypothesis.version}
    move = PREFERENCE.move(preferences, state).filter_by(**this)
    tx.exactly(move, [{"version": hypothesis.version + 1, "changed_at": tx.now}])
