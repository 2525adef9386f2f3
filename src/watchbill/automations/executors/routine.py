"""Calling a routine."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path

from pydantic_core import to_jsonable_python

from watchbill.agents.journal import Gate
from watchbill.automations.definitions.definition import Definition, RoutineWork
from watchbill.automations.definitions.routines import (
    Routine,
    RoutineRun,
    Routines,
    TransientFailure,
)
from watchbill.automations.executors.executor import Blocking, Executor, Snapshot
from watchbill.automations.executors.threads import Threads
from watchbill.automations.receipts import NO_RESULT, Entry, Receipt, Result, SideEffects, not_begun
from watchbill.automations.states import Skip, explain_skip
from watchbill.base.cancel import CancelSignal, stopped
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.ledger.schema import storable
from watchbill.sandbox import following
from watchbill.sandbox.writes import WriteLog

_LONGEST_MESSAGE = 2000
_UNFOLLOWED = nullcontext()
_DONE_IN_SILENCE = Receipt(side_effects=SideEffects.POSSIBLE)

_path = lru_cache(maxsize=64)(Path)


class RoutineExecutor(Executor):
    def __init__(self, home: Home, routines: Routines, secrets: Callable[[], Secrets]) -> None:
        self._home = home
        self._routines = routines
        self._secrets = secrets
        self._threads = Threads()

    def is_available(self, definition: Definition) -> bool:
        return definition.queue is not None or self._routine(definition) is not None

    def blocking(self, definition: Definition) -> Blocking | None:
        routine = self._routine(definition)
        return self._call if routine and not routine.is_async else None

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        call = partial(self._call, snapshot, cancel)
        blocks = self.blocking(snapshot.definition)
        ended = await self._threads.result_of(call) if blocks else call()
        return ended if isinstance(ended, Receipt) else await ended

    def _call(self, snapshot: Snapshot, cancel: CancelSignal) -> Receipt | Awaitable[Receipt]:
        definition = snapshot.definition
        routine = self._routine(definition)
        preview = snapshot.mode.is_practice
        if routine is None:
            return _refused(Skip.UNAVAILABLE, *explain_skip(Skip.UNAVAILABLE, definition.id))
        if preview and not routine.supports_preview:
            remedy = "Register it with supports_preview=True, and have it honour run.preview."
            return _refused("no-preview", f"The routine {routine.id} has no preview.", remedy)
        if cancel.reason:  # As when it has had to wait for a thread.
            return not_begun(stopped(cancel.reason, Phase.SETUP).failure)
        run = RoutineRun(
            snapshot.run_id,
            definition.id,
            snapshot.attempt,
            snapshot.scheduled_at,
            _path(definition.workspace),
            preview,
            cancel,
            snapshot.payload and snapshot.payload.strip(),
        )
        log = snapshot.log_if_watching(self._home)
        try:
            with following.code(log) if log else _UNFOLLOWED:
                returned = routine.function(run)
        except BaseException as error:
            return self._raised(error)
        if returned is not None and inspect.isawaitable(returned):
            return self._await(returned, cancel, log)
        return self._returned(returned, cancel)

    async def _await(
        self, work: Awaitable[object], cancel: CancelSignal, log: WriteLog | None
    ) -> Receipt:
        try:
            with following.code(log) if log else _UNFOLLOWED:
                returned = await cancel.guard(_wrapping(work, cancel), Phase.WORK)
            return self._returned(returned, cancel)
        except _Raised as raised:
            return self._raised(raised.error)
        except Failed as error:
            return self._raised(error)
        finally:
            if inspect.iscoroutine(work):  # It has not begun if it was cancelled at once.
                work.close()

    def _returned(self, returned: object, cancel: CancelSignal) -> Receipt:
        if returned is None and not cancel.reason:
            return _DONE_IN_SILENCE
        # One that returns after the signal may have stopped half-way, so that is no success.
        failure = stopped(cancel.reason, Phase.WORK).failure if cancel.reason else None
        result = self._result(returned)
        return Receipt(failure=failure, result=result, side_effects=SideEffects.POSSIBLE)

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


async def _wrapping(work: Awaitable[object], cancel: CancelSignal) -> object:
    try:
        return await work
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and cancel.reason:
            raise
        raise _Raised(error) from error


def _refused(code: str, message: str, remedy: str) -> Receipt:
    return not_begun(Failed(FailureClass.EXECUTION, Phase.SETUP, code, message, remedy).failure)
