"""The runner of every host: it sets the stage, starts the host, and leaves nothing behind."""

from functools import partial
from importlib import import_module
from typing import cast

from watchbill.agents.hosts.catalog import HOSTS, Host
from watchbill.agents.hosts.conversation import Conversation
from watchbill.agents.hosts.launch import Launcher, Stage, find_program, started, wire_name
from watchbill.agents.hosts.login import StoredLogin
from watchbill.agents.hosts.relay import Relay
from watchbill.agents.hosts.upstream import Upstream
from watchbill.agents.hosts.wires import Wire
from watchbill.agents.hosts.wires.events import bearer
from watchbill.agents.journal import Journal
from watchbill.agents.local import LocalModels
from watchbill.agents.providers.provider_failures import read_key
from watchbill.agents.tools.tool import Tool
from watchbill.agents.turn import Agent, Reply, Turn
from watchbill.agents.turn_state import TurnState
from watchbill.base.cancel import CancelSignal
from watchbill.base.failures import Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.config.agents import Api

_OR_LOG_IN = "To use the host's own login, set login = true in the preset and apply again."


class HostRunner:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._local_models = LocalModels(home)

    async def prepare(self, agent: Agent) -> None:
        if agent.model.embedded:
            await self._local_models.endpoint(agent.model.name)

    async def run(
        self, turn: Turn, secrets: Secrets, journal: Journal, cancel: CancelSignal
    ) -> Reply:
        turn_state = TurnState(turn, self._home, secrets, journal, cancel)
        return await turn_state.hold(partial(self._converse, turn_state))

    async def close(self) -> None:
        await self._local_models.close()

    async def _converse(self, turn_state: TurnState) -> None:
        turn, cancel, toolbox = turn_state.turn, turn_state.cancel, turn_state.toolbox
        agent = turn.agent
        cancel.check(Phase.SETUP)
        launcher = _launcher_of(agent)
        program = find_program(agent, launcher)
        wire = launcher.wire_for(agent)
        upstream = await cancel.guard(self._upstream(agent, wire, turn_state.secrets), Phase.SETUP)
        host = HOSTS[agent.runner]
        opening = toolbox.open(_own_tools(host, turn), partial(wire_name, host))
        await cancel.guard(opening, Phase.SETUP)
        sandbox = await cancel.guard(toolbox.sandbox(), Phase.SETUP)
        folder = await cancel.guard(sandbox.open(), Phase.SETUP)
        secrets, relay = turn_state.secrets, Relay(wire.PATH, toolbox.offered)
        async with relay.open() as access:
            stage = Stage(turn, program, access, sandbox, folder)
            uses_login = agent.login and not upstream.key_headers
            login = StoredLogin(launcher, stage, secrets) if uses_login else None
            async with started(launcher, stage, turn_state.prompt, secrets) as process:
                await Conversation(turn_state, upstream, relay, process, login).converse()

    async def _upstream(self, agent: Agent, wire: Wire, secrets: Secrets) -> Upstream:
        model = agent.model
        if model.base_url is None:
            endpoint = await self._local_models.endpoint(model.name)
            return Upstream(wire, endpoint.base_url, wire.key_headers(endpoint.api_key))
        base_url = model.base_url
        if model.api == Api.ANTHROPIC:
            base_url = base_url.removesuffix("/v1") + "/v1"
        login = HOSTS[agent.runner].login
        if agent.login and login and login.token_env and secrets.get(login.token_env):
            token = read_key(model.model_copy(update={"api_key_env": login.token_env}), secrets)
            return Upstream(wire, base_url, bearer(token or ""))
        can_log_in = login is not None and login.provider == model.provider
        key = read_key(model, secrets, _OR_LOG_IN if can_log_in else "")
        return Upstream(wire, base_url, wire.key_headers(key) if key else {})


def _launcher_of(agent: Agent) -> Launcher:
    return cast(Launcher, import_module(f"watchbill.agents.hosts.{HOSTS[agent.runner].module}"))


def _own_tools(host: Host, turn: Turn) -> list[Tool]:
    """Each under the name that it was listed by, which is the one that policy knows."""
    return [
        Tool(listed, "", {}, changing=name in host.changing_tools, call=None)
        for listed in turn.tools
        if (name := host.own_name(listed))
    ]
