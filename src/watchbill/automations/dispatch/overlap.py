"""What happens when an occurrence arrives while its automation still has live work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from watchbill.automations.states import Skip
from watchbill.config.automations import Overlap


class Live(NamedTuple):
    id: str
    active: bool = False
    tried: bool = False
    keeps_place: bool = False


@dataclass(frozen=True)
class Ruling:
    admit: bool = True
    drop: tuple[str, ...] = ()
    """Waiting tasks that give way to the newcomer."""
    drop_reason: Skip = Skip.COALESCED
    cancel: tuple[str, ...] = ()
    """Active tasks that are asked to stop. The newcomer starts once they have let go."""


ADMIT = Ruling()


def rule_on_arrival(policy: Overlap, live: Sequence[Live]) -> Ruling:
    rivals = [task for task in live if task.active or task.tried or not task.keeps_place]
    if not rivals:
        return ADMIT
    waiting = [task for task in rivals if not task.active]
    match policy:
        case Overlap.SKIP:
            return Ruling(admit=False)
        case Overlap.QUEUE_ONE:
            return Ruling(drop=tuple(task.id for task in waiting if not task.tried))
        case Overlap.CANCEL_PREVIOUS:
            return Ruling(
                drop=tuple(task.id for task in waiting),
                drop_reason=Skip.SUPERSEDED,
                cancel=tuple(task.id for task in rivals if task.active),
            )
