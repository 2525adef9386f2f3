"""The runners that exist, each loaded when it is first needed."""

from collections.abc import Callable

from watchbill.agents.hosts import LazyHostRunner
from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.turn import Agent, Runner
from watchbill.base.errors import suggest
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home


def _builtin(home: Home) -> Runner:
    from watchbill.agents.builtin import BuiltinRunner

    return BuiltinRunner(home)


_FACTORIES: dict[str, Callable[[Home], Runner]] = {
    "builtin": _builtin,
    **dict.fromkeys(HOSTS, LazyHostRunner),
}
RUNNER_NAMES = tuple(_FACTORIES)


class Runners:
    """Keeps runners warm for any number of concurrent turns on one event loop."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._runners: dict[str, Runner] = {}
        self._prepared: set[str] = set()

    def get(self, agent: Agent) -> Runner:
        name = agent.runner
        if name not in _FACTORIES:
            message = f"This version of Watchbill has no runner named {name!r}."
            remedy = f"Change the preset's runner and apply again. {suggest(name, RUNNER_NAMES)}"
            raise Failed(FailureClass.CONFIGURATION, Phase.SETUP, "unknown-runner", message, remedy)
        if name not in self._runners:
            self._runners[name] = _FACTORIES[name](self.home)
        return self._runners[name]

    def is_prepared(self, agent: Agent) -> bool:
        """Never for an embedded model, whose server may have stopped since."""
        return not agent.model.embedded and agent.model_dump_json() in self._prepared

    async def prepare(self, agent: Agent) -> None:
        await self.get(agent).prepare(agent)
        self._prepared.add(agent.model_dump_json())

    async def close(self) -> None:
        self._prepared.clear()
        while self._runners:
            _, runner = self._runners.popitem()
            await runner.close()
