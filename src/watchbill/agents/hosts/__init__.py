"""Runners that drive a host: DeepSeek Harness, Claude Code or Codex.

No guarantee rests on a host's own hooks or settings, which fail open in several ways. The host is
told that its model is at a relay on loopback, and so Watchbill stands on the wire:

- A request leaves with exactly the allowlist, the turn's limit on output, and the provider's key,
  which the host never holds.
- A reply is held back until it is whole and its calls have been checked. A host cannot make a call
  that it has not seen.
- A provider's error never reaches the host. The relay repeats the request, or ends the turn.

Watchbill's own tools reach the host as an MCP server on the same port. A host's tools that would
ask a model or call other tools out of the relay's sight are not offered.
"""

import asyncio
from importlib import import_module

from watchbill.agents.journal import Journal
from watchbill.agents.turn import Agent, Reply, Runner, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets


class LazyHostRunner:
    """Loads the real runner in a thread. That takes a second, in which leases must be renewed."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._runner: Runner | None = None

    async def prepare(self, agent: Agent) -> None:
        await (await self._loaded()).prepare(agent)

    async def run(
        self, turn: Turn, secrets: Secrets, journal: Journal, cancel: CancelSignal
    ) -> Reply:
        return await (await self._loaded()).run(turn, secrets, journal, cancel)

    async def close(self) -> None:
        if self._runner is not None:
            await self._runner.close()

    async def _loaded(self) -> Runner:
        if self._runner is None:
            module = await asyncio.to_thread(import_module, f"{__name__}.runner")
            self._runner = self._runner or module.HostRunner(self._home)
        return self._runner
