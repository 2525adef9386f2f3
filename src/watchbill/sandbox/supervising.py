"""Handing settings to the supervisor of one command."""

import asyncio
import marshal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.processes import Completed, run_program

_SUPERVISOR = [
    str(Path(__file__).with_name("supervisor") / "__main__.py"),
    str(Path(__file__).parents[2]),
]


def supervisor_with(settings: Mapping[str, Any], folder: Path) -> list[str]:
    """For `processes.run_program`. The settings wait in `folder` until it has read them."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(marshal.dumps(dict(settings)))
    return [*_SUPERVISOR, file.name]


class Standby:
    """Starts each command's supervisor beforehand, while the model thinks.

    Python takes longer to start than a sandbox does. A waiting supervisor ends if Watchbill does.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are for `run_program`."""
        self.options = options
        self._next: _Waiting | None = _Waiting(options)

    async def run(self, settings: Mapping[str, Any], argv: Sequence[str]) -> Completed | None:
        """None if the supervisor had died, and the command has therefore not begun."""
        waiting, self._next = self._next, None
        async with aclosing(waiting or _Waiting(self.options)) as supervisor:
            done = await supervisor.run(settings, argv)
        self._next = self._next or _Waiting(self.options)
        return done

    async def aclose(self) -> None:
        if self._next:
            await self._next.aclose()


class _Waiting:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._orders, theirs = socket.socketpair()
        self._orders.setblocking(False)
        self._running = asyncio.create_task(
            run_program([], stdin=theirs.fileno(), supervisor=[*_SUPERVISOR, "-"], **options)
        )
        self._running.add_done_callback(lambda _: theirs.close())

    async def run(self, settings: Mapping[str, Any], argv: Sequence[str]) -> Completed | None:
        terms = (LIFETIME.get() or Lifetime()).terms(renewed=True)
        orders = marshal.dumps({**settings, "command": [terms, *argv]})
        loop, is_taken = asyncio.get_running_loop(), False
        with suppress(ConnectionError):
            await loop.sock_sendall(self._orders, orders)
            is_taken = bool(await loop.sock_recv(self._orders, 1))
        return await self._running if is_taken else None

    async def aclose(self) -> None:
        self._orders.close()
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)
