"""A workflow as an automation's work. It joins two features, neither of which imports the other.

Every command loads this module, so the workflows are imported only when one is used.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from watchbill.agents.runners import Runners
from watchbill.agents.turn import Gate
from watchbill.automations.definition import Definition, PinnedWorkflow, Sealed, WorkflowWork
from watchbill.automations.engine import Engine
from watchbill.automations.executor import Executor, Snapshot
from watchbill.automations.receipts import Receipt, Result, not_begun
from watchbill.automations.resolve import Draft
from watchbill.cancel import CancelSignal
from watchbill.digests import derive_id
from watchbill.errors import WatchbillError
from watchbill.failures import Failure, FailureClass, Phase
from watchbill.home import Home
from watchbill.secrets import Secrets

if TYPE_CHECKING:
    from watchbill.workflows.records import Outcome
    from watchbill.workflows.service import Workflows

_RECORD_KEYS = {"run_id", "candidate", "input_hash", "business_status", "outputs"}


class EngineWithWorkflows(Engine):
    """An engine whose drafts may name a workflow."""

    def resolve(self, *drafts: Draft) -> list[Sealed]:
        return super().resolve(*(replace(draft, pin_workflow=self._pin) for draft in drafts))

    def _pin(self, name: str, inputs: Mapping[str, JsonValue], workspace: Path) -> PinnedWorkflow:
        from watchbill.workflows import registry
        from watchbill.workflows.inputs import NoFileMatches, load_inputs, with_contract_keys

        name, workflow = registry.pin(name, self.station.home)
        with suppress(NoFileMatches):  # Files may well arrive before the first run.
            load_inputs(workflow, inputs, workspace, self.station.secrets(), self.station.home)
        return PinnedWorkflow(
            name=name,
            hash=workflow.hash,
            max_calls=workflow.max_calls,
            inputs=with_contract_keys(inputs, workflow.input_contract),
        )


class WorkflowExecutor(Executor):
    def __init__(self, home: Home, runners: Runners, secrets: Callable[[], Secrets]) -> None:
        self._home = home
        self._runners = runners
        self._secrets = secrets
        self._runs: Workflows | None = None

    def needs_preparing(self, definition: Definition) -> bool:
        return not self._runners.is_prepared(_work(definition).agent)

    async def prepare(self, definition: Definition) -> None:
        await self._runners.prepare(_work(definition).agent)

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        from watchbill.workflows.calls import ModelAccess
        from watchbill.workflows.execution import RunRequest
        from watchbill.workflows.registry import find_pinned
        from watchbill.workflows.service import Workflows

        definition, work = snapshot.definition, _work(snapshot.definition)
        pinned, limits = work.workflow, definition.limits
        try:
            secrets = self._secrets()
            workflow = await asyncio.to_thread(find_pinned, pinned.name, pinned.hash, self._home)
        except WatchbillError as error:
            return not_begun(_unavailable(error))
        request = RunRequest(
            workflow=pinned.name,
            inputs=pinned.inputs,
            workspace=Path(definition.workspace),
            pinned_hash=pinned.hash,
        )
        runner = self._runners.get(work.agent)
        access = ModelAccess(work.agent, runner, secrets, limits.max_total_tokens, limits.max_cost)
        self._runs = self._runs or Workflows(self._home)
        outcome = await self._runs.run(request, access, cancel, workflow=workflow)
        return _receipt(outcome, definition, secrets)

    def key_fingerprint(self, definition: Definition) -> str | None:
        with suppress(WatchbillError):
            return _fingerprint(definition, self._secrets())
        return None

    async def close(self) -> None:
        runs, self._runs = self._runs, None
        if runs is not None:
            await runs.shutdown()
        await self._runners.close()


def _work(definition: Definition) -> WorkflowWork:
    assert isinstance(definition.work, WorkflowWork)
    return definition.work


def _fingerprint(definition: Definition, secrets: Secrets) -> str:
    """Too few bits to confirm a guess at the key."""
    name = _work(definition).agent.model.api_key_env
    return derive_id(definition.id, (name and secrets.get(name)) or "")[:8]


def _unavailable(error: WatchbillError) -> Failure:
    return Failure(
        failure_class=FailureClass.CONFIGURATION,
        phase=Phase.SETUP,
        code=error.code,
        message=error.message,
        remedy=error.remedy,
    )


def _receipt(outcome: "Outcome", definition: Definition, secrets: Secrets) -> Receipt:
    run = outcome.run
    return Receipt(
        failure=run.failure,
        began=run.prompt_sent,
        prompt_sent=run.prompt_sent,
        usage=run.usage,
        result=Result(
            output=outcome.markdown, data=run.model_dump(mode="json", include=_RECORD_KEYS)
        ),
        key_fingerprint=_fingerprint(definition, secrets),
    )
