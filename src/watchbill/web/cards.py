"""Messages as the console shows them, where buttons take the place of the commands to type."""

from collections.abc import Sequence
from dataclasses import dataclass

from watchbill.automations.runs import history
from watchbill.changes import store
from watchbill.changes.store import Held
from watchbill.delivery.inbox import InboxMessage
from watchbill.delivery.messages import MessageKind
from watchbill.learning import verdicts
from watchbill.learning.states import Objective
from watchbill.ledger import Tx


@dataclass(frozen=True)
class Card:
    message: InboxMessage
    text: str
    is_verbatim: bool
    objective: Objective | None
    held: Held | None
    """The work that the message ended by describing."""


def cards(tx: Tx, messages: Sequence[InboxMessage]) -> list[Card]:
    objectives = verdicts.objectives(tx, (message.about for message in messages))
    verbatim = history.with_verbatim_output(tx, (message.about for message in messages))
    return [
        _card(tx, each, objectives.get(each.about), is_verbatim=each.about in verbatim)
        for each in messages
    ]


def _card(tx: Tx, message: InboxMessage, objective: Objective | None, *, is_verbatim: bool) -> Card:
    text = message.text
    if held := store.find(tx, message.about.partition("#")[0]):
        text = text.removesuffix(held.work.offer).removesuffix(held.work.footnote)
    told_of = held if text != message.text else None
    if message.kind is not MessageKind.RESULT:
        text = text.partition("\n\nTo answer, ")[0]  # A runbook's page has those answers.
    return Card(message, text.rstrip(), is_verbatim, objective, told_of)
