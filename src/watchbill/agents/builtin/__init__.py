"""The built-in runner. It loads a model library only when a turn needs that one."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from watchbill.agents.journal import Journal
from watchbill.agents.local import LocalModels
from watchbill.agents.providers.catalog import EXTRAS
from watchbill.agents.providers.provider_failures import read_key
from watchbill.agents.turn import Agent, Model, Reply, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import missing_extra
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets

if TYPE_CHECKING:
    from watchbill.agents.builtin.connections import Connections

API_MODULES = {
    "anthropic": "builtin.anthropic_api",
    "bedrock": "builtin.bedrock_api",
    "google": "builtin.google_api",
    "openai": "builtin.openai_api",
    "vertex": "builtin.google_api",
}


class BuiltinRunner:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._loading = asyncio.Lock()
        self._loaded: set[str] = set()
        self._connections: Connections | None = None
        self._local_models = LocalModels(home)

    async def prepare(self, agent: Agent) -> None:
        await self._load_libraries(agent)
        if agent.model.embedded:
            await self._local_models.endpoint(agent.model.name)

    async def run(
        self, turn: Turn, secrets: Secrets, journal: Journal, cancel: CancelSignal
    ) -> Reply:
        model = turn.agent.model
        try:
            cancel.check(Phase.SETUP)
            connections = await cancel.guard(self._load_libraries(turn.agent), Phase.SETUP)
            if model.base_url is None:
                endpoint = await cancel.guard(self._local_models.endpoint(model.name), Phase.SETUP)
                address, key = endpoint.base_url, endpoint.api_key or None
            else:
                address, key = model.base_url, read_key(model, secrets)
            connecting = asyncio.to_thread(connections.to, model, address, key)
            connection = await cancel.guard(connecting, Phase.SETUP)
        except Failed as failed:
            return Reply(failure=failed.failure)

        from watchbill.agents.builtin.conversation import Conversation
        from watchbill.agents.turn_state import TurnState

        turn_state = TurnState(turn, self._home, secrets, journal, cancel)
        return await turn_state.hold(Conversation(turn_state, connection).converse)

    async def close(self) -> None:
        connections, self._connections = self._connections, None
        try:
            await self._local_models.close()
        finally:
            if connections is not None:
                await connections.close()

    async def _load_libraries(self, agent: Agent) -> "Connections":
        """Imports take seconds, during which the loop must go on renewing leases."""
        modules = ["builtin.conversation", API_MODULES[agent.model.api]]
        if agent.mcp_servers:
            modules.append("tools.mcp_servers")
        if self._connections is not None and self._loaded.issuperset(modules):
            return self._connections
        async with self._loading:
            for name in modules:
                if name not in self._loaded:
                    await asyncio.to_thread(_load, name, agent.model)
                    self._loaded.add(name)
            if self._connections is None:
                from watchbill.agents.builtin.connections import Connections

                self._connections = await asyncio.to_thread(Connections)
            return self._connections


def _load(module: str, model: Model) -> None:
    try:
        import_module(f"watchbill.agents.{module}")
    except ImportError as error:
        if model.api not in EXTRAS:
            raise
        missing = missing_extra(EXTRAS[model.api], str(model))
        details = (missing.code, missing.message, missing.remedy)
        raise Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details) from error
