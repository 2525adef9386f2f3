"""What is common to all work that calls a model."""

from collections.abc import Callable

from watchbill.agents.runners import Runners
from watchbill.agents.turn import Agent
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.executors.executor import Executor
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets


class ModelExecutor(Executor):
    def __init__(self, runners: Runners, secrets: Callable[[], Secrets]) -> None:
        self._runners = runners
        self._secrets = secrets

    def needs_preparing(self, definition: Definition) -> bool:
        return not self._runners.is_prepared(_agent(definition))

    async def prepare(self, definition: Definition) -> None:
        await self._runners.prepare(_agent(definition))

    def key_fingerprint(self, definition: Definition) -> str | None:
        try:
            return fingerprint_of_key(definition, self._secrets())
        except BadInput:
            return None

    async def close(self) -> None:
        await self._runners.close()


def fingerprint_of_key(definition: Definition, secrets: Secrets) -> str:
    """Only 32 bits: enough to notice a new key, and too few to confirm a guess at one."""
    name = _agent(definition).model.api_key_env
    return derive_id(definition.id, (name and secrets.get(name)) or "")[:8]


def _agent(definition: Definition) -> Agent:
    assert definition.agent is not None
    return definition.agent
