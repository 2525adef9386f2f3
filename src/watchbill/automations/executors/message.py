"""Fixed text, with no model."""

from watchbill.agents.journal import Gate
from watchbill.automations.definitions.definition import MessageWork
from watchbill.automations.executors.executor import Executor, Snapshot
from watchbill.automations.receipts import Receipt, Result
from watchbill.base.cancel import CancelSignal


class MessageExecutor(Executor):
    async def execute(self, snapshot: Snapshot, gate: Gate, cancel: CancelSignal) -> Receipt:
        work = snapshot.definition.work
        assert isinstance(work, MessageWork)
        return Receipt(result=Result(output=work.text))
