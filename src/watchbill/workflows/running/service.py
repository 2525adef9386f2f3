"""Admitting workflow runs, and answering for each until its terminal record is written."""

import asyncio
from collections.abc import Awaitable, Callable

from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.clock import Clock
from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.workflows.programs.registry import find_workflow
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.records import Outcome
from watchbill.workflows.running.calls import ModelAccess
from watchbill.workflows.running.execution import Execution, RunRequest
from watchbill.workflows.running.progress import Listener


class Workflows:
    """The runs of one event loop."""

    def __init__(self, home: Home, clock: Clock | None = None) -> None:
        self._home = home
        self._clock = clock or Clock()
        self._owned: dict[asyncio.Task[Outcome], CancelSignal] = {}
        self._admitting = True

    async def run(
        self,
        request: RunRequest,
        access: ModelAccess,
        cancel: CancelSignal,
        *,
        workflow: Workflow | None = None,
        listener: Listener | None = None,
        clean_up: Callable[[], Awaitable[None]] | None = None,
    ) -> Outcome:
        """Run a workflow, which is looked up by name unless it is given, to its terminal record.

        An unknown workflow raises `BadInput`, and a run after shutdown `Refused`. Whatever goes
        wrong once a run is admitted, bad input included, is in the record that is returned.
        """
        if not self._admitting:
            raise Refused("shutting-down", "Watchbill is stopping.", "Run it again afterwards.")
        workflow = workflow or find_workflow(request.workflow, self._home)
        execution = Execution(self._home, self._clock, workflow, request, access, cancel, listener)
        task = asyncio.create_task(execution.settle(clean_up))
        self._owned[task] = cancel
        task.add_done_callback(self._owned.pop)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            cancel.set(CancelReason.OWNER)
            await asyncio.wait([task])
            raise

    async def shutdown(self) -> None:
        """Admit no more, cancel every run, and wait until each has told its listener the end."""
        self._admitting = False
        for cancel in self._owned.values():
            cancel.set(CancelReason.SHUTDOWN)
        if self._owned:
            await asyncio.wait(list(self._owned))
