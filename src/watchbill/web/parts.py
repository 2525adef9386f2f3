"""The open home, which the guard hands to a route with each request that it admits."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from watchbill.app.assembly import Assembly
from watchbill.app.checkups import Checkups
from watchbill.ledger import Tx


async def _assembly(request: Request) -> Assembly:
    assembly: Assembly = request.state.assembly
    return assembly


Parts = Annotated[Assembly, Depends(_assembly)]


class Reading:
    """A request that changes nothing, and sees the ledger as of one moment."""

    def __init__(self, request: Request, parts: Assembly, held: ExitStack) -> None:
        self.request = request
        self.checkups: Checkups = request.state.checkups
        self.config = parts.instance.config.latest()
        self._ledger = parts.instance.ledger
        self._held = held

    @cached_property
    def tx(self) -> Tx:
        """Opened on first use, so that a request that waits for a thread holds no connection."""
        return self._held.enter_context(self._ledger.read())


def _reading(request: Request, parts: Parts) -> Iterator[Reading]:
    with ExitStack() as held:
        yield Reading(request, parts, held)


Read = Annotated[Reading, Depends(_reading, scope="function")]
