"""One run, from its first record to its last: work, clean up, decide, write.

- No model is called before a record exists, and clean-up happens whatever came before it.
- The decision is made once, with no await between the last look at the signal and the choice.
- After that only a failed write changes the status, and only to `failed`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from watchbill.base.cancel import CancelSignal, stopped
from watchbill.base.digests import digest
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.workflows.brief.findings import holds_a_brief
from watchbill.workflows.brief.review import review
from watchbill.workflows.inputs import urls
from watchbill.workflows.inputs.reader import Notes, Reader
from watchbill.workflows.inputs.snapshot import load_inputs, with_files_read
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import SUCCEEDED, Cancelled, Result
from watchbill.workflows.programs.packages import Facts, Installation, Verification
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results import outputs
from watchbill.workflows.results.records import (
    CheckResult,
    Coverage,
    Engine,
    Outcome,
    RunStatus,
    WorkflowRun,
)
from watchbill.workflows.results.store import RunFolder, find_folder
from watchbill.workflows.running.calls import (
    TOO_LONG,
    UNKNOWN_USAGE,
    MeteredHost,
    ModelAccess,
    redacted,
)
from watchbill.workflows.running.coverage import WatchedRuntime
from watchbill.workflows.running.endings import (
    explain_error,
    explain_result,
    is_kind,
    write_failure,
)
from watchbill.workflows.running.progress import Event, Listener, Stage
from watchbill.workflows.running.reuse import PaidAnswers

_REMEDIES = {
    TOO_LONG: "Give less, or use a model with a longer context. A brief reads a long material in "
    "parts with --long, which is the workflow source-brief-long."
}


class RunRequest(Record):
    run_id: str = ""
    """The ledger gives it."""
    inputs: dict[str, Any]
    workspace: Path
    pinned_hash: str | None = None
    """The run fails, before any call, if the workflow no longer has this hash."""
    may_fetch: bool = False
    """Whether the owner wrote the inputs, so that a URL among them is fetched."""
    notes: Notes = Field(default_factory=Notes)
    """Of the files that were read before the run began, and then of its own."""
    review: bool = False
    out: Path | None = None
    """A folder that gets a copy of the outputs."""
    resume: tuple[str, ...] = ()
    """Earlier runs whose answers are used where the request is the same."""
    remedies: dict[str, str] = {}
    """By failure code, where the usual remedy is not open to whoever asked."""


class Execution:
    def __init__(
        self,
        home: Home,
        workflow: Workflow,
        request: RunRequest,
        access: ModelAccess,
        cancel: CancelSignal,
    ) -> None:
        self._home = home
        self._clock = cancel.clock
        self._request = request
        self._access = access
        self._cancel = cancel
        self._listener: Listener | None = None
        self._workflow = workflow
        run_id = request.run_id
        self._folder = RunFolder(home, run_id)
        self._paid = PaidAnswers(self._folder)
        self._host = MeteredHost(access, run_id, request.workspace, cancel, self._tell, self._paid)
        self._run = WorkflowRun(
            run_id=run_id,
            workflow=workflow.name,
            candidate=workflow.hash,
            build=workflow.build,
            is_brief=workflow.is_brief,
            workspace=request.workspace.resolve(),
            preset=access.agent.preset,
            model=str(access.agent.model),
            narrowed=self._host.constrains_decoding and not workflow.bundle,
            started_at=self._clock.now(),
            out=request.out and request.out.absolute(),
        )
        self._runtime = workflow.runtime(self._host, workflow.max_calls)
        self._snapshot: Json = None

    async def settle(
        self,
        listener: Listener | None = None,
        clean_up: Callable[[], Awaitable[None]] | None = None,
    ) -> Outcome:
        """Whatever goes wrong, bad input included, is in the record that is returned."""
        self._listener = listener
        with ExitStack() as ownership:
            try:
                self._open(ownership)
                await self._work()
            except Exception as error:
                self._note_error(error)
            if clean_up is not None:
                await self._clean_up(clean_up)
            self._decide()
            self._tell(Event(stage=Stage.WRITING))
            outcome = await asyncio.to_thread(self._write)
        self._tell(Event(stage=Stage.DONE))
        return outcome

    def _open(self, ownership: ExitStack) -> None:
        self._folder.create()
        ownership.enter_context(self._folder.locked())
        self._folder.save(self._run)

    async def _work(self) -> None:
        self._cancel.check(Phase.ADMISSION)
        self._check_pin()
        self._tell(Event(stage=Stage.LOADING))
        loading = asyncio.to_thread(self._load)
        given, self._snapshot = await self._cancel.guard(loading, Phase.CONTEXT)
        await asyncio.to_thread(self._record_input, given)
        self._tell(Event(stage=Stage.PREPARING))
        await self._cancel.guard(self._access.runner.prepare(self._access.agent), Phase.SETUP)

        result, coverage = await (self._in_dsh(given) if self._workflow.bundle else self._here())
        self._run = self._run.but(
            engine=Engine.COMPLETED,
            business_status=result.status,
            value=result.value,
            coverage=coverage,
            failure=explain_result(result, self._host.calls, coverage),
        )
        wanted = self._request.review and result.status == SUCCEEDED
        if wanted and holds_a_brief(self._run, self._snapshot):
            marks, error = await review(self._host, result.value)
            self._run = self._run.but(marks=marks, review_error=error)

    async def _here(self) -> tuple[Result, Coverage]:
        watched: Any = WatchedRuntime(self._runtime)
        program = self._workflow.program
        result = await self._runtime.execute(
            lambda _, inputs: program(watched, inputs), self._snapshot
        )
        materials = self._snapshot["materials"] if self._workflow.takes_materials else []
        return result, watched.coverage(materials)

    async def _in_dsh(self, given: Json) -> tuple[Result, Coverage]:
        from watchbill.workflows.running.in_dsh import DshRun

        run = DshRun(self._workflow.bundle, self._host, self._access, self._cancel)
        try:
            return await run.execute(self._run.run_id, given)
        finally:
            self._runtime.checks += run.checks

    def _check_pin(self) -> None:
        if self._request.pinned_hash not in (None, self._workflow.hash):
            message = f"The workflow {self._workflow.name} has changed since it was approved."
            remedy = "Apply the automation again to accept the new version."
            raise Failed(
                FailureClass.CONFIGURATION, Phase.ADMISSION, "workflow-changed", message, remedy
            )

    def _load(self) -> tuple[Json, Json]:
        """The inputs with their files read, and the snapshot that is made of them."""
        secrets = self._access.secrets
        if key_name := self._access.agent.model.api_key_env:
            secrets.get(key_name)  # From now on it is redacted, whatever its name.
        request, workflow, home = self._request, self._workflow, self._home
        self._paid.take_from(find_folder(home, each) for each in request.resume)
        fetch = urls.fetch if request.may_fetch else urls.refuse
        reader = Reader(self._workflow, fetch=fetch, notes=request.notes)
        given = with_files_read(reader, request.inputs, request.workspace, home)
        return secrets.redact(given), load_inputs(workflow, given, request.workspace, secrets, home)

    def _record_input(self, given: Json) -> None:
        topic = self._snapshot.get("topic")
        topic = topic if isinstance(topic, str) else ""
        self._run = self._run.but(input_hash=digest(self._snapshot), topic=topic)
        unread, downloads, files = self._request.notes.for_record(self._access.secrets)
        self._run = self._run.but(unread=tuple(unread), downloads=tuple(downloads))
        self._folder.save_input(self._snapshot, given, files)
        # If the process dies from here on, nobody can say that nothing was sent or spent.
        self._folder.save(self._run.but(prompt_sent=True, usage=UNKNOWN_USAGE))

    def _note_error(self, error: Exception) -> None:
        failure = explain_error(error, self._host.calls)
        obeyed = (is_kind(error, Cancelled) or isinstance(error, Failed)) and self._host.cancelled
        engine = self._run.engine or (Engine.CANCELLED if obeyed else Engine.ERROR)
        self._run = self._run.but(engine=engine, failure=failure)

    async def _clean_up(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        self._tell(Event(stage=Stage.CLEANING))
        try:
            await clean_up()
        except Exception as error:
            message = self._access.secrets.redact(f"{type(error).__name__}: {error}")
            self._run = self._run.but(cleanup_errors=(message,))

    def _decide(self) -> None:
        failure: Failure | None = self._run.failure
        status = RunStatus.FAILED if failure else RunStatus.SUCCEEDED
        if (reason := self._cancel.reason) is not None:
            status = RunStatus.CANCELLED
            failure = stopped(reason, Phase.WORK).failure
        if failure and (remedy := (_REMEDIES | self._request.remedies).get(failure.code)):
            failure = failure.but(remedy=remedy)
        checks = [
            CheckResult(name=check.name, passed=not check.problems, problems=check.problems)
            for check in self._runtime.checks
        ]
        self._run = self._run.but(
            status=status,
            failure=failure and redacted(failure, self._access.secrets),
            finished_at=self._clock.now(),
            checks=tuple(checks),
            calls=tuple(self._host.calls),
            reused=self._host.reused,
            usage=self._host.usage,
            reported=self._host.reported,
            prompt_sent=any(call.prompt_sent for call in self._host.calls),
        )

    def _write(self) -> Outcome:
        try:
            self._folder.save_answers(self._host.answers)
            run = outputs.write(self._run, self._snapshot, self._folder.path)
            run = self._with_late_cancel(run)
            self._folder.save(run)
        except (OSError, ValueError) as error:
            failure = write_failure(error)
            run = self._with_late_cancel(self._run)
            run = run.but(status=RunStatus.FAILED, failure=failure, write_error=failure.message)
            run = self._save_what_can_be(run)
        self._note_package(run)
        return Outcome(run=run, markdown=outputs.markdown(run, self._snapshot))

    def _note_package(self, run: WorkflowRun) -> None:
        if run.build is not None:
            with suppress(OSError):  # The run's own record says the same, and stands.
                facts = Facts(self._home, run.build)
                facts.note(Installation(at=run.started_at))
                if run.status is RunStatus.SUCCEEDED:
                    facts.note(Verification(at=self._clock.now(), run_id=run.run_id))

    def _with_late_cancel(self, run: WorkflowRun) -> WorkflowRun:
        if run.status is RunStatus.CANCELLED:
            return run
        return run.but(late_cancel=self._cancel.reason)

    def _save_what_can_be(self, run: WorkflowRun) -> WorkflowRun:
        """The report was paid for, so keep it if there is any way, under the failed status."""
        with suppress(OSError, ValueError):
            run = outputs.write(run.but(out=None), self._snapshot, self._folder.path)
        with suppress(OSError, ValueError):
            self._folder.save(run)
        return run

    def _tell(self, event: Event) -> None:
        if self._listener is not None:
            with suppress(Exception):  # A closed terminal must not cost the run its record.
                self._listener(event)
