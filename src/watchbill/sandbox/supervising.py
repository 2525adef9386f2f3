"""Handing settings to the supervisor of one command."""

import asyncio
import marshal
import socket
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict, Unpack

from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failed
from watchbill.base.lifetime import LIFETIME, Lifetime
from watchbill.base.processes import Completed, child_environment, run_program
from watchbill.base.secrets import Secrets
from watchbill.base.unattended import CONFINED_MARKER
from watchbill.sandbox.reach import Reach

_SUPERVISOR = [
    str(Path(__file__).with_name("supervisor") / "__main__.py"),
    str(Path(__file__).parents[2]),
]


class Options(TypedDict):
    """As for `processes.run_program`."""

    run_id: str
    env: Mapping[str, str]
    max_bytes: int
    secrets: NotRequired[Secrets | None]
    keep_end: NotRequired[bool]


def supervisor_with(settings: Mapping[str, Any], folder: Path) -> list[str]:
    """For `processes.run_program`. The settings wait in `folder` until it has read them."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(marshal.dumps(dict(settings)))
    return [*_SUPERVISOR, file.name]


class Standby:
    """Starts a command's supervisor beforehand: while the model thinks, or the sandbox is made.

    Python takes longer to start than a sandbox does. A waiting supervisor ends if Watchbill does.
    """

    def __init__(self, reach: Reach, **options: Unpack[Options]) -> None:
        self.options = options
        self._reach = reach
        self._waiting: _Waiting | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._waiting:
            await self._waiting.aclose()

    def expect(self) -> None:
        """One more command is likely to come."""
        if self._reach.confined and self._waiting is None:
            self._waiting = _Waiting(self._reach.workspace, self.options)

    async def run(
        self, settings: Mapping[str, Any], argv: Sequence[str], env: Mapping[str, str]
    ) -> Completed | None:
        """None if no supervisor was waiting, or it had died. The command has then not begun."""
        waiting, self._waiting = self._waiting, None
        if waiting is None:
            return None
        terms = (LIFETIME.get() or Lifetime()).terms(renewed=True)
        env = child_environment(self.options["run_id"], env)
        async with aclosing(waiting):
            return await waiting.obey({**settings, "command": [terms, *argv], "env": env})


class _Waiting:
    def __init__(self, workspace: Path, options: Options) -> None:
        self._orders, theirs = socket.socketpair()
        self._orders.setblocking(False)
        program = [*_SUPERVISOR, "-"]
        # Other processes see only the environment that it starts with, and not what it is sent.
        options = options | {"env": {**options["env"], CONFINED_MARKER: "standby"}}
        self._running = asyncio.create_task(
            run_program([], cwd=workspace, stdin=theirs.fileno(), supervisor=program, **options)
        )
        self._running.add_done_callback(lambda _: theirs.close())

    async def obey(self, orders: dict[str, Any]) -> Completed | None:
        loop, is_taken = asyncio.get_running_loop(), False
        with suppress(ConnectionError):
            await loop.sock_sendall(self._orders, marshal.dumps(orders))
            is_taken = bool(await loop.sock_recv(self._orders, 1))
        if is_taken:
            return await self._running
        try:
            await self._running
        except Failed as error:
            if error.failure.code == CancelReason.HALT:
                raise
        return None

    async def aclose(self) -> None:
        self._orders.close()
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)
