"""Everything that one process needs in order to run automations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from watchbill.agents.turn import Agent, Turn
from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.definitions.resolve import Draft, resolve
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.executors.pool import WorkPool
from watchbill.automations.write_context import Wiring, WriteContext
from watchbill.instance import Instance
from watchbill.ledger import Tx
from watchbill.policy import owners


@dataclass(frozen=True)
class Engine:
    instance: Instance
    wiring: Wiring
    routines: Routines
    pool: WorkPool = field(default_factory=WorkPool)

    @contextmanager
    def write(self) -> Iterator[WriteContext]:
        with self.instance.ledger.write() as tx:
            yield self.within(tx)

    def within(self, tx: Tx) -> WriteContext:
        return WriteContext(tx, self.instance.config.latest(), self.wiring)

    def resolve(self, *drafts: Draft) -> list[Sealed]:
        """Resolve against the configuration as it is now. This holds no lock, as it can be slow."""
        config = self.instance.config.load()
        secrets = self.instance.secrets().unmistakable()
        for draft in drafts:
            draft.require_without(secrets)
        with self.instance.ledger.read() as tx:
            owner = owners.require_paired(tx)
        pin = self.wiring.pin_workflow
        wired = [replace(draft, pin_workflow=pin, list_tools=self._list_tools) for draft in drafts]
        return [resolve(draft, config, owner, self.routines) for draft in wired]

    def _list_tools(
        self, agent: Agent, servers: Sequence[str], workspace: Path, pass_env: Sequence[str]
    ) -> list[str]:
        from watchbill.agents.tools.mcp_servers import list_tools

        turn = Turn(run_id="apply", agent=agent, prompt="", workspace=workspace, pass_env=pass_env)
        return list_tools(servers, turn, self.instance.secrets())

    def close(self) -> None:
        fleet = [self.wiring.fleet] if self.wiring.fleet else []
        driven = [work.executor for work in self.wiring.driven.values()]
        self.pool.close([*self.wiring.executors.values(), *driven, *fleet])
