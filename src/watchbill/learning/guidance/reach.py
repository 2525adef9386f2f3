"""Whether advice for an automation, in the scope where it was judged, can still reach a run."""

from enum import StrEnum

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import AgentWork
from watchbill.automations.states import AutomationState
from watchbill.base.errors import Refused
from watchbill.ledger import Tx


class OutOfReach(StrEnum):
    DELETED = "deleted"
    MOVED = "moved"
    NO_PROMPT = "no-prompt"

    @property
    def words(self) -> str:
        return {
            OutOfReach.DELETED: "was deleted",
            OutOfReach.MOVED: "has moved to another folder or preset",
            OutOfReach.NO_PROMPT: "no longer has a prompt",
        }[self]


def lost(tx: Tx, scope: Scope, automation_id: str) -> OutOfReach | None:
    """One that was never applied is run from its file, and gets its advice then."""
    automation = applied.by_id(tx, [automation_id]).get(automation_id)
    if automation is None:
        return None
    if automation.state is AutomationState.DELETED:
        return OutOfReach.DELETED
    if automation.scope != scope:
        return OutOfReach.MOVED
    definition = automation.definition
    is_prompted = definition is None or isinstance(definition.work, AgentWork)
    return None if is_prompted else OutOfReach.NO_PROMPT


def require(tx: Tx, scope: Scope, automation_id: str) -> None:
    if why := lost(tx, scope, automation_id):
        message = f"{automation_id} {why.words}, so no run would get this advice."
        remedy = "Advice rests on verdicts of an automation as it is now. Judge its next runs."
        raise Refused("out-of-reach", message, remedy)
