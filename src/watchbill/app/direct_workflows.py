"""A workflow that the owner or an agent asks for and waits for, as a direct run in this process.

The ledger admits it, cancels it and records it. Its inputs stay out of its stored definition, which
is never pruned: they go to an executor that is made for this one run.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from watchbill.agents.resolve import resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Agent
from watchbill.app.assembly import assemble
from watchbill.app.workflow_executor import WorkflowExecutor
from watchbill.automations.definitions.definition import Definition, PinnedWorkflow, WorkflowWork
from watchbill.automations.dispatch import direct
from watchbill.automations.engine import Engine
from watchbill.automations.scheduler.coordinator import Coordinator, Submit
from watchbill.automations.states import Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.durations import parse_duration
from watchbill.base.errors import BadInput, Refused
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.unattended import require_owner
from watchbill.config.automations import Limits
from watchbill.config.policy import Action, Initiator, ResourceKind, SubjectKind
from watchbill.instance import Instance
from watchbill.policy import halt, owners
from watchbill.policy.rules import Permission, Request, Subject
from watchbill.workflows.inputs import urls
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.inputs.snapshot import load_inputs, with_files_read
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results import outputs
from watchbill.workflows.results.records import Outcome, WorkflowRun
from watchbill.workflows.results.store import Scope, find_folder
from watchbill.workflows.running.execution import Execution, RunRequest
from watchbill.workflows.running.progress import Listener, Voice, narrator

AGENTS_TIMEOUT = timedelta(minutes=30)

_OWNERS_REMEDIES = {"deadline": "Give a longer --timeout."}
_AGENTS_REMEDIES = dict.fromkeys(("deadline", "token-cap", "cost-cap"), "Give less material.")


@dataclass(frozen=True)
class Caller:
    """All that the owner fixed in starting an agent's server."""

    workspace: Path
    preset: str
    tool: str
    budget: str
    """The name of a built-in budget."""
    model: str | None = None


def run_for_owner(
    workflow: Workflow,
    request: RunRequest,
    *,
    files: Sequence[str],
    preset: str,
    model: str | None,
    timeout: str,
    say: Voice,
) -> Outcome:
    """Run with no budget, until the end or a signal. Bad input raises, and leaves no record.

    `files` are materials that the owner typed, so they may be outside the workspace.
    """
    require_owner("run a workflow with no budget")
    try:
        limits = Limits(timeout=parse_duration(timeout))
    except ValueError as error:
        raise BadInput("invalid-input", f"--timeout: {error}", "Nothing was run.") from None
    with closing(assemble(Instance.open())) as assembly:
        instance = assembly.instance
        with instance.ledger.read() as tx:
            halt.require_lifted(tx)  # Before the files are read, which may take a while.
        agent = resolve_agent(instance.config.load(), preset=preset, model=model)
        resume = tuple(find_folder(instance.home, each).path.name for each in request.resume)
        request = request.but(resume=resume, remedies=_OWNERS_REMEDIES)
        reader = Reader(workflow, say, urls.fetch, request.notes)
        request = _with_files_read(instance, reader, request, files)
        say(f"Using {agent.model}.")
        subject = Subject(SubjectKind.AUTOMATION, _name(workflow), str(request.workspace.resolve()))
        permission = Permission(Action.RUN, ResourceKind.AUTOMATION, subject.id)
        submit = partial(_submit, workflow, agent, subject, permission, limits, None)
        cancel = CancelSignal()
        with stopping_on_signals(partial(cancel.set, CancelReason.OWNER), pass_on=False):
            executor = _Executor(instance, workflow, request, narrator(say, review=request.review))
            return _run(assembly.engine, executor, submit, cancel)


def run_for_agent(
    engine: Engine,
    workflow: Workflow,
    inputs: Json,
    caller: Caller,
    cancel: CancelSignal,
    resume: str | None = None,
) -> WorkflowRun:
    """Bad input raises, and costs nothing. Only a run of the caller's scope can be resumed."""
    instance, scope = engine.instance, Scope(caller.workspace, caller.preset)
    earlier = (find_folder(instance.home, resume, scope).path.name,) if resume else ()
    request = RunRequest(
        inputs=dict(inputs), workspace=caller.workspace, resume=earlier, remedies=_AGENTS_REMEDIES
    )
    request = _with_files_read(instance, Reader(workflow, notes=request.notes), request, [])
    agent = resolve_agent(instance.config.load(), preset=caller.preset, model=caller.model)
    subject = Subject(SubjectKind.AGENT, caller.preset, str(caller.workspace))
    permission = Permission(Action.CALL, ResourceKind.TOOL, caller.tool)

    def submit(ctx: WriteContext, requester: str) -> str:
        owners.require_paired(ctx.tx)
        limits = Limits(timeout=AGENTS_TIMEOUT)
        return _submit(workflow, agent, subject, permission, limits, caller.budget, ctx, requester)

    return _run(engine, _Executor(instance, workflow, request, None), submit, cancel).run


class _Executor(WorkflowExecutor):
    def __init__(
        self, instance: Instance, workflow: Workflow, request: RunRequest, listener: Listener | None
    ) -> None:
        super().__init__(instance.home, Runners(instance.home), instance.secrets)
        self.workflow = workflow
        self.outcome: Outcome | None = None
        self._request = request
        self._listener = listener

    def needs_preparing(self, definition: Definition) -> bool:
        """The workflow prepares its model itself, so that a failure there is in its record."""
        return False

    async def _find(self, pinned: PinnedWorkflow, workspace: Path) -> tuple[Workflow, RunRequest]:
        return self.workflow, self._request

    async def _settle(self, execution: Execution) -> Outcome:
        self.outcome = await execution.settle(self._listener, self._runners.close)
        return self.outcome


def _run(engine: Engine, executor: _Executor, submit: Submit, cancel: CancelSignal) -> Outcome:
    wiring = replace(engine.wiring, executors={**engine.wiring.executors, "workflow": executor})
    coordinator = Coordinator(replace(engine, wiring=wiring))
    run = coordinator.run_in_foreground(_name(executor.workflow), submit, cancel)
    if executor.outcome is None:
        assert run.diagnostic is not None
        raise Refused(run.diagnostic.code, run.diagnostic.message, run.diagnostic.remedy)
    return executor.outcome


def _submit(
    workflow: Workflow,
    agent: Agent,
    subject: Subject,
    permission: Permission,
    limits: Limits,
    budget: str | None,
    ctx: WriteContext,
    requester: str,
) -> str:
    pinned = PinnedWorkflow(
        name=workflow.name, hash=workflow.hash, max_calls=workflow.max_calls, inputs={}
    )
    return direct.submit(
        ctx,
        _name(workflow),
        WorkflowWork(workflow=pinned, agent=agent),
        Request(subject, permission, Initiator.FOREGROUND),
        workspace=subject.workspace,
        limits=limits,
        budget=budget,
        trigger=Trigger.AGENT if subject.kind is SubjectKind.AGENT else Trigger.MANUAL,
        requester=requester,
    )


def _name(workflow: Workflow) -> str:
    return f"workflow:{workflow.name}"


def _with_files_read(
    instance: Instance, reader: Reader, request: RunRequest, files: Sequence[str]
) -> RunRequest:
    """Refuse bad input before anything is admitted, and read no file twice."""
    workflow, workspace = reader.workflow, request.workspace
    groups = reader.materials(files, Path(), instance.home) if files else []
    typed = [material for group in groups for material in group]
    table = request.inputs | ({"materials": typed} if typed else {})
    inputs = with_files_read(reader, table, workspace, instance.home)
    snapshot = load_inputs(workflow, inputs, workspace, instance.secrets(), instance.home)
    if request.out is not None:
        materials = snapshot["materials"] if workflow.takes_materials else []
        sources = [workspace / each["sourceRef"] for each in materials]
        outputs.check_folder(request.out, sources, is_brief=workflow.is_brief)
    return request.but(inputs=inputs)
