"""What each write to the ledger works with: the transaction, the configuration and the wiring."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.resolve import WorkflowPinner
from watchbill.automations.executors.executor import Addition, Executor
from watchbill.automations.executors.remote import Fleet
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import Trigger
from watchbill.config import Config
from watchbill.ledger import Tx

DispatchCheck = Callable[[Tx, Sequence[Definition]], Mapping[str, str]]
"""Names the automations that must not run in production now, each with the code of a reason.
Their occurrences are skipped, with no charge and no circuit."""

PromptContributor = Callable[[Tx, Sequence[Definition]], Sequence[Addition | None]]
"""Gives, for each of these agents' definitions in order, what to add to its prompt."""

TerminalListener = Callable[["WriteContext", Sequence[tuple[Claim, Receipt]]], None]
"""Hears of a batch of runs, previews included, in the transaction that writes them. It must
leave other automations' tasks alone, since the tick may have picked those to start."""


@dataclass(frozen=True)
class DrivenWork:
    """Runs that a feature queues itself, tells the owner of, and deals with when they fail.

    They post no result, open no circuit or incident, and need no room under `max_concurrency`.
    """

    includes: Callable[[Definition], object]
    executor: Executor


@dataclass(frozen=True)
class Wiring:
    """What the layers above have registered."""

    executors: Mapping[str, Executor]
    """By kind of work."""
    pin_workflow: WorkflowPinner
    fleet: Fleet | None = None
    driven: Mapping[Trigger, DrivenWork] = field(default_factory=dict)
    dispatch_checks: Sequence[DispatchCheck] = ()
    slot_checks: Sequence[DispatchCheck] = ()
    """For scheduled runs alone, since an event or the owner asks for work of its own."""
    prompt_contributors: Sequence[PromptContributor] = ()
    terminal_listeners: Sequence[TerminalListener] = ()

    def executor_for(self, definition: Definition) -> Executor:
        for work in self.driven.values():
            if work.includes(definition):
                return work.executor
        return self.executors[definition.work.kind]

    def additions(self, tx: Tx, batch: Sequence[Definition]) -> list[tuple[Addition, ...]]:
        """What follows the prompt of each. Work that has no prompt costs no query."""
        found: list[tuple[Addition, ...]] = [()] * len(batch)
        places = [place for place, each in enumerate(batch) if each.work.kind == "agent"]
        for contribute in self.prompt_contributors if places else ():
            offered = contribute(tx, [batch[place] for place in places])
            for place, addition in zip(places, offered, strict=True):
                if addition:
                    found[place] += (addition,)
        return found


@dataclass(frozen=True)
class WriteContext:
    tx: Tx
    config: Config
    wiring: Wiring
