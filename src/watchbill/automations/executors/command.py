"""A shell command with no model, whose output is the result.

It is the owner's own program, and nothing steers it, so it runs outside the sandbox as `context`
does.
"""

from collections.abc import Callable
from pathlib import Path

from watchbill.agents.journal import Gate
from watchbill.automations.definitions.definition import CommandWork
from watchbill.automations.executors import context
from watchbill.automations.executors.executor import Executor, Snapshot
from watchbill.automations.receipts import (
    REPEATED,
    Entry,
    Receipt,
    Result,
    SideEffects,
    not_begun,
)
from watchbill.automations.states import Mode
from watchbill.base.cancel import CancelSignal
from watchbill.base.digests import digest_bytes
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.processes import Completed
from watchbill.base.secrets import Secrets


class CommandExecutor(Executor):
    def __init__(self, home: Home, secrets: Callable[[], Secrets]) -> None:
        self._home = home
        self._secrets = secrets

    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        work = snapshot.definition.work
        assert isinstance(work, CommandWork)
        if snapshot.mode is not Mode.PRODUCTION:  # Nothing that it does could be taken back.
            return Receipt(code="not-run", result=Result(output=f"It would run: {work.command}"))
        try:
            secrets = self._secrets()
        except BadInput as error:
            details = ("unreadable-secrets", error.message, "Fix secrets.env in Watchbill's home.")
            return not_begun(Failed(FailureClass.CONFIGURATION, Phase.SETUP, *details).failure)
        workspace = Path(snapshot.definition.workspace)
        running = context.run(work.command, snapshot, workspace, secrets, {}, self._home)
        try:
            done = await cancel.guard(running, Phase.WORK)
        except Failed as error:
            return Receipt(failure=error.failure, side_effects=SideEffects.POSSIBLE)
        return _receipt(work, done, snapshot)


def _receipt(work: CommandWork, done: Completed, snapshot: Snapshot) -> Receipt:
    said = context.error_output(done)
    cut = f"The command printed too much. The {done.left_out:,} bytes in the middle are left out."
    result = Result(
        output=done.stdout.rstrip(),
        cautions=(cut,) if done.left_out else (),
        transcript=(Entry(role="system", text=said),) if said else (),
    )
    receipt = Receipt(result=result, side_effects=SideEffects.POSSIBLE)
    if fault := context.fault(work.command, done, work.ok_exit, "command"):
        remedy = "Fix the command, or add its exit code to ok_exit."
        failed = Failed(FailureClass.EXECUTION, Phase.WORK, "command-failed", fault, remedy)
        return receipt.but(failure=failed.failure)
    digest, previous = digest_bytes(done.stdout.encode()), snapshot.previous
    is_repeat = work.only_on_change and previous and previous.context_digest == digest
    return receipt.but(code=REPEATED if is_repeat else "ok", context_digest=digest)
