"""`apply`: the owner's act of making files the present definitions."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache

from watchbill.agents.resolve import CAP_CAUTION
from watchbill.automations.definitions import applied, daily_cost, description
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.resolve import Draft, Written
from watchbill.automations.engine import Engine
from watchbill.automations.operations import changes
from watchbill.automations.operations.changes import Effect
from watchbill.automations.views import summaries
from watchbill.automations.views.summaries import Summary
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.policy import audit, settings
from watchbill.sandbox import overview
from watchbill.schedule import clock_change_warning


class Applied(Summary):
    effect: Effect
    budget: str
    """In words."""
    cost: str | None
    """The most that its schedule can cost in a day, in words."""
    sandbox: str
    """What it can reach, in words. Empty if no model steers anything."""
    notes: tuple[str, ...]


def apply(engine: Engine, written: Sequence[Written]) -> list[Applied]:
    """Apply all of these, or none."""
    drafts = [Draft.read(each) for each in written]
    _require_distinct_and_scheduled(drafts)
    batch = engine.resolve(*drafts)
    secrets = engine.instance.secrets()
    with engine.write() as ctx:
        settings.audit_changes(ctx.tx, ctx.config)
        try:
            effects = changes.apply(ctx, batch, audit.OWNER)
        except changes.ScheduleIsOver as error:
            draft = next(draft for draft in drafts if draft.form.id == error.automation_id)
            raise draft.source.blame(["schedule"], error) from error
        stored = applied.by_id(ctx.tx, (draft.form.id for draft in drafts))
    machine = cache(overview.notes)
    return [
        Applied(
            **dict(summaries.summarise(stored[sealed.definition.id])),
            effect=effect,
            budget=description.budget_words(sealed.definition, ctx.config),
            cost=daily_cost.in_words(sealed.definition, ctx.config),
            sandbox=description.sandbox_words(sealed.definition, ctx.config),
            notes=(
                *_cautions(sealed.definition, secrets, ctx.tx.now),
                *(machine() if description.needs_backend(sealed.definition, ctx.config) else ()),
            ),
        )
        for sealed, effect in zip(batch, effects, strict=True)
    ]


def _cautions(definition: Definition, secrets: Secrets, now: datetime) -> Iterator[str]:
    """What the owner should know on applying a definition, though none of it is an error."""
    if definition.schedule and (warning := clock_change_warning(definition.schedule, now)):
        yield warning
    if agent := definition.agent:
        variable = None if definition.queue else agent.model.api_key_env
        if variable and not secrets.get(variable):
            yield f"{variable} is not set here. Put it in secrets.env in the home."
        yield from agent.weaker
        if definition.limits.max_total_tokens or definition.limits.max_cost:
            yield CAP_CAUTION


def _require_distinct_and_scheduled(drafts: Sequence[Draft]) -> None:
    seen: dict[str, Draft] = {}
    for draft in drafts:
        if first := seen.get(draft.form.id):
            message = f"{draft.form.id!r} is also the id of {first.source.name}."
            raise draft.source.blame(["id"], BadInput("duplicate-id", message, "Rename one."))
        if draft.form.schedule is None:
            remedy = "Add a [schedule] table, or run it once with `watchbill run FILE`."
            raise draft.source.blame([], BadInput("no-schedule", "It has no schedule.", remedy))
        seen[draft.form.id] = draft
