"""A workflow as an automation's work. It joins two features, neither of which imports the other.

Every command loads this module, so the workflows are imported only when one is used.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from watchbill.agents.journal import Gate, Journal
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Usage
from watchbill.automations.definitions.definition import Definition, PinnedWorkflow, WorkflowWork
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.model import ModelExecutor, fingerprint_of_key
from watchbill.automations.executors.prompts import situation
from watchbill.automations.receipts import Receipt, Result, not_begun
from watchbill.base.cancel import CancelSignal
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.instance import Instance

if TYPE_CHECKING:
    from watchbill.workflows.programs.workflow import Workflow
    from watchbill.workflows.results.records import Outcome
    from watchbill.workflows.running.execution import Execution, RunRequest

_LONGEST_REPORT = 150_000
"""In characters, so that a result fits the ledger in any script."""
_RECORD_KEYS = {"run_id", "candidate", "input_hash", "business_status", "coverage", "outputs"}


def pin_workflow(
    instance: Instance,
    name: str,
    version: str | None,
    inputs: Mapping[str, JsonValue],
    workspace: Path,
) -> PinnedWorkflow:
    from watchbill.workflows.inputs import urls
    from watchbill.workflows.inputs.files import NoFileMatches
    from watchbill.workflows.inputs.reader import Reader
    from watchbill.workflows.inputs.snapshot import load_inputs, with_contract_keys
    from watchbill.workflows.programs import registry

    name, workflow = registry.pin(name, instance.home)
    version = (version or workflow.hash).lower()
    if version != workflow.hash:
        workflow, expected = registry.find_pinned(name, version, instance.home)
        if workflow.hash != expected:
            remedy = "Remove workflow_version, to use the present one."
            raise BadInput("unknown-workflow", f"That version of {name} is not here.", remedy)
    reader = Reader(workflow, fetch=urls.only_check)
    with suppress(NoFileMatches):  # Files may well arrive before the first run.
        load_inputs(workflow, inputs, workspace, instance.secrets(), instance.home, reader)
    return PinnedWorkflow(
        name=name,
        hash=version,
        max_calls=workflow.max_calls,
        inputs=with_contract_keys(inputs, workflow.input_contract),
    )


class WorkflowExecutor(ModelExecutor):
    def __init__(self, home: Home, runners: Runners, secrets: Callable[[], Secrets]) -> None:
        super().__init__(runners, secrets)
        self._home = home

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        from watchbill.workflows.running.calls import ModelAccess
        from watchbill.workflows.running.execution import Execution

        definition, work = snapshot.definition, snapshot.definition.work
        assert isinstance(work, WorkflowWork)
        limits = definition.limits
        try:
            secrets = self._secrets()
            workflow, request = await self._find(work.workflow, Path(definition.workspace))
        except WatchbillError as error:
            return not_begun(Failed.of(error, FailureClass.CONFIGURATION, Phase.SETUP).failure)
        *earlier, name = _folder_names(self._home, snapshot.run_id)
        request = request.but(run_id=name, resume=(*request.resume, *earlier))
        runner = self._runners.get(work.agent)
        journal = Journal(gate, secrets)
        caps = (limits.max_total_tokens, limits.max_cost, snapshot.ceiling_in_force)
        access = ModelAccess(
            work.agent,
            runner,
            secrets,
            journal,
            *caps,
            budget_sets_ceiling=bool(snapshot.ceiling),
            used_before=snapshot.used_before or Usage(),
            closing_note=situation(snapshot, cancel.clock.now()),
        )
        outcome = await self._settle(Execution(self._home, workflow, request, access, cancel))
        return _receipt(outcome, definition, secrets).but(steps=journal.close())

    async def _find(self, pinned: PinnedWorkflow, workspace: Path) -> "tuple[Workflow, RunRequest]":
        from watchbill.workflows.programs.registry import find_pinned
        from watchbill.workflows.running.execution import RunRequest

        workflow, wanted = await asyncio.to_thread(
            find_pinned, pinned.name, pinned.hash, self._home
        )
        request = RunRequest(
            inputs=pinned.inputs, workspace=workspace, pinned_hash=wanted, may_fetch=True
        )
        return workflow, request

    async def _settle(self, execution: "Execution") -> "Outcome":
        return await execution.settle()


def _folder_names(home: Home, run_id: str) -> list[str]:
    """Those of the run's earlier attempts, and then a new one.

    The first is the run's own id, so that `result` and `briefs show` take the same.
    """
    from watchbill.workflows.results.store import RunFolder

    names = [run_id]
    while RunFolder(home, names[-1]).has_record:
        names.append(derive_id(run_id, str(len(names))))
    return names


def _receipt(outcome: "Outcome", definition: Definition, secrets: Secrets) -> Receipt:
    run, report = outcome.run, outcome.markdown
    if len(report) > _LONGEST_REPORT:
        report = f"{report[:_LONGEST_REPORT]}\n\n[All of it: watchbill briefs show {run.run_id}]"
    return Receipt(
        failure=run.failure,
        began=run.prompt_sent,
        prompt_sent=run.prompt_sent,
        usage=run.usage,
        result=Result(output=report, data=run.model_dump(mode="json", include=_RECORD_KEYS)),
        key_fingerprint=fingerprint_of_key(definition, secrets),
    )
