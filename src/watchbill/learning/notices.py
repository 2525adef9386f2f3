"""Telling the owner that learning has something for them. Each topic is told once."""

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.write_context import WriteContext
from watchbill.config.policy import SubjectKind
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.delivery.routes import notice_route
from watchbill.policy.rules import Subject


def post(ctx: WriteContext, scope: Scope, *, topic: str, title: str, text: str) -> None:
    notice = Message(
        kind=MessageKind.NOTICE,
        about=topic,
        sender=Subject(SubjectKind.SYSTEM, "learning", scope.workspace),
        route=notice_route(ctx.tx, ctx.config, scope.workspace, scope.preset),
        title=title,
        text=text,
    )
    outbox.post(ctx.tx, ctx.config, [notice])
