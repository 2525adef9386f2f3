"""Life cycles as data. Every change of state is an UPDATE that this table guards."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

import sqlalchemy as sa

S = TypeVar("S", bound=StrEnum)


@dataclass(frozen=True)
class Lifecycle(Generic[S]):
    moves: Mapping[S, Set[S]]
    """For each state, the states that may follow it."""

    def allows(self, source: S, target: S) -> bool:
        return target in self.moves.get(source, ())

    def move(self, table: sa.Table, target: S) -> sa.Update:
        """An UPDATE to `target` that leaves alone any row for which the move is illegal."""
        # Spelt with OR, because an IN list cannot be used in a batched statement.
        sources = [table.c.state == source for source in self.moves if self.allows(source, target)]
        return table.update().where(sa.or_(sa.false(), *sources)).values(state=target)
