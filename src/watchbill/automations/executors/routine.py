"""Calling a routine."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic_core import to_jsonable_python

from watchbill.agents.turn import Entry, Gate
from watchbill.automations.definition import Definition, RoutineWork
from watchbill.automations.executor import Executor, Snapshot
from watchbill.automations.executors.threads import Threads
from watchbill.automations.receipts import NO_RESULT, Receipt, Result, SideEffects, not_begun
from watchbill.automations.routines import Routine, RoutineRun, Routines, TransientFailure
from watchbill.automations.states import Mode, Skip, explain_skip
from watchbill.cancel import CancelSignal, stopped
from watchbill.failures import Failed, Failure, FailureClass, Phase
from watchbill.ledger.schema import storable
from watchbill.secrets import Secrets

_LONGEST_MESSAGE = 2000


class RoutineExecutor(Executor):
    def __init__(self, routines: Routines, secrets: Callable[[], Secrets]) -> None:
        self._routines = routines
        self._secrets = secrets
        self._threads = Threads()

    def is_available(self, definition: Definition) -> bool:
        return definition.queue is not None or self._routine(definition) is not None

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        definition = snapshot.definition
        routine = self._routine(definition)
        preview = snapshot.mode is Mode.PREVIEW
        if routine is None:
            return _refused(Skip.UNAVAILABLE, *explain_skip(Skip.UNAVAILABLE, definition.id))
        if preview and not routine.supports_preview:
            remedy = "Register it with supports_preview=True, and have it honour run.preview."
            return _refused("no-preview", f"The routine {routine.id} has no preview.", remedy)
        run = RoutineRun(
            snapshot.run_id,
            definition.id,
            snapshot.attempt,
            snapshot.scheduled_at,
            Path(definition.workspace),
            preview,
            cancel,
            snapshot.payload,
        )
        try:
            result = self._result(await _call(self._threads, routine.function, run, cancel))
        except _Raised as raised:
            return self._raised(raised.error)
        except Failed as error:
            return Receipt(failure=error.failure, side_effects=SideEffects.POSSIBLE)
        # One that returns after the signal may have stopped half-way, so that is no success.
        failure = stopped(cancel.reason, Phase.WORK).failure if cancel.reason else None
        return Receipt(failure=failure, result=result, side_effects=SideEffects.POSSIBLE)

    async def close(self) -> None:
        self._threads = Threads()  # The old ones belong to the loop that is closing.

    def _routine(self, definition: Definition) -> Routine | None:
        assert isinstance(definition.work, RoutineWork)
        return self._routines.matching(definition.work)

    def _result(self, returned: object) -> Result:
        if returned is None:
            return NO_RESULT
        if isinstance(returned, str):
            return Result(output=self._secrets().redact(returned))
        try:
            plain = to_jsonable_python(returned, fallback=repr, inf_nan_mode="strings")
            data = self._secrets().redact(plain)
            return Result(output=json.dumps(data, ensure_ascii=False), data=data)
        except ValueError:  # Such as a cycle. The work is done all the same.
            return Result(output=self._secrets().redact(repr(returned)))

    def _raised(self, error: BaseException) -> Receipt:
        if isinstance(error, Failed):  # One of Watchbill's own, which knows its diagnosis.
            return Receipt(failure=error.failure, side_effects=SideEffects.POSSIBLE)
        redact = self._secrets().redact
        transient = isinstance(error, TransientFailure)
        failure = Failure(
            failure_class=FailureClass.EXECUTION,
            phase=Phase.WORK,
            code="routine-transient" if transient else "routine-raised",
            message=storable(redact(f"{type(error).__name__}: {error}")[:_LONGEST_MESSAGE]),
            remedy="Read the traceback with `watchbill result RUN --transcript`.",
            retryable=transient,
        )
        trace = Entry(role="system", text=redact("".join(traceback.format_exception(error))))
        effects = SideEffects.NONE if transient else SideEffects.POSSIBLE
        return Receipt(failure=failure, side_effects=effects, result=Result(transcript=(trace,)))


class _Raised(Exception):
    """Wraps whatever a routine raised, since asyncio lets `SystemExit` stop the whole loop."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


async def _call(
    threads: Threads,
    function: Callable[[RoutineRun], object],
    run: RoutineRun,
    cancel: CancelSignal,
) -> object:
    if inspect.iscoroutinefunction(function):
        return await cancel.guard(_wrapping(lambda: function(run), cancel), Phase.WORK)
    returned = await threads.call(lambda: _catching(function, run))
    if isinstance(returned, _Raised):
        raise returned
    if inspect.isawaitable(returned):  # An async function behind a plain decorator.
        return await cancel.guard(_wrapping(lambda: returned, cancel), Phase.WORK)
    return returned


async def _wrapping(begin: Callable[[], Awaitable[object]], cancel: CancelSignal) -> object:
    try:
        return await begin()
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and cancel.reason:
            raise
        raise _Raised(error) from error


def _catching(function: Callable[[RoutineRun], object], run: RoutineRun) -> object:
    try:
        return function(run)
    except BaseException as error:
        return _Raised(error)


def _refused(code: str, message: str, remedy: str) -> Receipt:
    return not_begun(Failed(FailureClass.EXECUTION, Phase.SETUP, code, message, remedy).failure)
