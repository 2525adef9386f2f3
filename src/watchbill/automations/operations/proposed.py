"""Proposed changes to automations: what is frozen when one is filed, and checked on approval."""

from datetime import datetime, timedelta

from watchbill.automations.definitions import applied, description
from watchbill.automations.definitions.applied import Automation, Scope
from watchbill.automations.definitions.definition import Definition, Sealed, seal
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.resolve import routes_are_live
from watchbill.automations.operations import changes
from watchbill.automations.states import AutomationState
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed
from watchbill.policy import audit, owners
from watchbill.policy.proposals import Change
from watchbill.schedule import Timetable

KIND = "automation"
STATE_BY_VERB = {verb: state for state, verb in changes.VERBS.items()}


def definition_change(ctx: WriteContext, sealed: Sealed, requester: str) -> Change:
    """Create an automation, or replace one of the same scope."""
    definition = sealed.definition
    scope = Scope(definition.workspace, definition.preset)
    before = applied.by_id(ctx.tx, [definition.id]).get(definition.id)
    live = before if before and before.state is not AutomationState.DELETED else None
    if live and (live.scope != scope or live.system_owner):
        raise Refused("id-taken", f"The id {definition.id!r} is in use.", "Choose another id.")
    if live and live.is_defined_as(sealed):
        message = f"{definition.id!r} is already exactly that."
        raise Refused("no-change", message, "There is nothing to propose.")
    grace_start = ctx.tx.now - ctx.config.scheduler.misfire_grace
    if not _timetable(definition, ctx.tx.now).next_after(grace_start):
        raise changes.ScheduleIsOver(definition.id)
    action = "update" if live else "create"
    return Change(
        kind=KIND,
        action=action,
        target=definition.id,
        target_version=before.version if before else None,
        requester=requester,
        workspace=scope.workspace,
        preset=scope.preset,
        summary=f"{action.capitalize()} the automation {definition.id}",
        diff=description.diff(live.definition if live else None, definition, ctx.config),
        payload=definition.model_dump(mode="json"),
    )


def state_change(ctx: WriteContext, automation: Automation, verb: str, requester: str) -> Change:
    changes.require_owned_by(automation, None)
    state, definition = STATE_BY_VERB[verb], automation.readable_definition()
    if automation.state is state:
        raise Refused("no-change", f"{automation.id!r} is already {state}.", "Nothing is needed.")
    states = f"-{'state':<14}{automation.state}\n+{'state':<14}{state}"
    return Change(
        kind=KIND,
        action=verb,
        target=automation.id,
        target_version=automation.version,
        requester=requester,
        workspace=automation.workspace,
        preset=automation.preset,
        summary=f"{verb.capitalize()} the automation {automation.id}",
        diff=f"{states}\n{description.diff(definition, definition, ctx.config)}",
        payload=definition.model_dump(mode="json"),
    )


def apply(ctx: WriteContext, change: Change) -> None:
    """Make an approved change, provided that all it was frozen against still stands."""
    before = applied.by_id(ctx.tx, [change.target]).get(change.target)
    changes.require_version(
        change.target, before.version if before else None, change.target_version
    )
    if before and change.action in STATE_BY_VERB:
        changes.set_state(ctx, before, STATE_BY_VERB[change.action], audit.OWNER)
        return
    definition = Definition.model_validate(change.payload)
    if not routes_are_live(definition, ctx.config, owners.current(ctx.tx)):
        raise Refused(
            "route-gone", "Its destination has changed in config.toml.", "Propose it again."
        )
    if not set(definition.tools) <= set(ctx.config.proposals.tools):
        raise Refused(
            "tool-withdrawn", "A tool in it may no longer be asked for.", "Propose it again."
        )
    require_funded(ctx, definition)
    changes.apply(ctx, [seal(definition)], audit.OWNER)


def require_funded(ctx: WriteContext, definition: Definition) -> None:
    try:
        funding_for(definition, ctx.config)
    except Failed as error:
        raise Refused(error.failure.code, error.failure.message, error.failure.remedy) from error


def next_times(change: Change, now: datetime) -> list[datetime]:
    """When it would run, were it approved now."""
    if change.kind != KIND or change.action in ("pause", "delete"):
        return []
    definition = Definition.model_validate(change.payload)
    start = now.replace(microsecond=0)
    timetable = _timetable(definition, start)
    after = start - timedelta(microseconds=1) if change.action == "create" else now
    return [slot + timetable.delay for slot in timetable.upcoming(after, 3)]


def _timetable(definition: Definition, anchor: datetime) -> Timetable:
    assert definition.schedule is not None
    return Timetable(definition.schedule, definition.id, anchor)
