"""Telling the owner what became of a run's work."""

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.write_context import WriteContext
from watchbill.changes.work import Work
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind


def tell(ctx: WriteContext, definition: Definition, work: Work, event: str, text: str) -> None:
    """Once for each event."""
    message = Message(
        kind=MessageKind.NOTICE,
        about=f"{work.run_id}:{event}",
        sender=definition.subject,
        route=definition.route,
        title=f"{definition.name or definition.id}: {work.title}",
        text=f"Run {work.short_id}. {text}",
    )
    outbox.post(ctx.tx, ctx.config, [message])


def topics(run_id: str) -> list[str]:
    """What `tell` may have posted as soon as the run ended."""
    return [f"{run_id}:{event}" for event in ("push", "pull-request", "waiting-stuck")]
