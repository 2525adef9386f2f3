"""What each step on the ledger works with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from watchbill.automations.definition import Definition
from watchbill.automations.executor import Executor
from watchbill.config import Config
from watchbill.ledger import Tx

DispatchCheck = Callable[[Tx, Sequence[Definition]], Mapping[str, str]]
"""Names the automations that must not run in production now, each with a reason such as
`runbook-paused`. Their occurrences are skipped, with no charge and no circuit."""


@dataclass(frozen=True)
class Wiring:
    """What the layers above have registered."""

    executors: Mapping[str, Executor]
    """By kind of work."""
    dispatch_checks: Sequence[DispatchCheck] = ()

    def executor_for(self, definition: Definition) -> Executor:
        return self.executors[definition.work.kind]


@dataclass(frozen=True)
class Step:
    tx: Tx
    config: Config
    wiring: Wiring
