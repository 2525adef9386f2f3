"""Handing settings to the supervisor of one command."""

import asyncio
import marshal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
    """A supervisor that starts while the model thinks, and then waits to be told its command.

    Python takes longer to start than a sandbox does. It ends if Watchbill does.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        """`options` are for `run_program`."""
        self._options = options
        self._orders, theirs = socket.socketpair()
        self._orders.setblocking(False)
        self._running = asyncio.create_task(
            run_program([], stdin=theirs.fileno(), supervisor=[*_SUPERVISOR, "-"], **options)
        )
        self._running.add_done_callback(lambda _: theirs.close())

    def can_run(self, options: Mapping[str, Any]) -> bool:
        return options == self._options and not self._running.done()

    async def run(self, settings: Mapping[str, Any], argv: Sequence[str]) -> Completed:
        terms = (LIFETIME.get() or Lifetime()).terms(renewed=True)
        orders = marshal.dumps({**settings, "command": [terms, *argv]})
        with suppress(ConnectionError):  # It has just ended, and its exit code says so.
            await asyncio.get_running_loop().sock_sendall(self._orders, orders)
        return await self._running

    async def aclose(self) -> None:
        self._orders.close()
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)
