"""The calls that a run held, and what became of each.

They are copied from the journal when the run succeeds, and outlast it. A call is marked `unknown`
before it is made, and only a waiting call can be marked so. However a process dies, no call is made
twice, and none needs repair.
"""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from pydantic import JsonValue

from watchbill.agents.journal import Outcome
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import journal
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import HELD_CALL, CallState
from watchbill.automations.tables import held_calls
from watchbill.base.errors import BadInput
from watchbill.base.records import Record
from watchbill.ledger import Tx


class HeldCall(Record):
    number: int
    """Its place in the order, from one."""
    tool: str
    arguments: JsonValue
    state: CallState
    result: str | None = None
    changed_at: datetime

    @property
    def words(self) -> str:
        return f"{self.number}. {self.tool} {json.dumps(self.arguments, ensure_ascii=False)}"


def keep(tx: Tx, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    """Of each successful run, but not of an earlier try that came to nothing."""
    for (task, definition, _), receipt in ended:
        if definition.hold and task.is_production and receipt.prompt_sent and not receipt.failure:
            calls = journal.calls_of_last_try(tx, task.id, Outcome.HELD)
            rows = [
                {"number": number, "tool": call.tool, "arguments": json.dumps(call.arguments)}
                for number, call in enumerate(calls, start=1)
            ]
            tx.insert(held_calls, rows, run_id=task.id, state=CallState.HELD, changed_at=tx.now)


def of_run(tx: Tx, run_id: str) -> list[HeldCall]:
    rows = tx.rows(held_calls.select().filter_by(run_id=run_id).order_by(held_calls.c.number))
    return [
        HeldCall.model_validate(
            {**row._asdict(), "arguments": json.loads(row.arguments)}, extra="ignore"
        )
        for row in rows
    ]


def require_numbers(tx: Tx, run_id: str, numbers: Collection[int]) -> None:
    calls = of_run(tx, run_id)
    for number in set(numbers) - {call.number for call in calls}:
        message = f"Run {run_id[:8]} has no held call {number}."
        raise BadInput("unknown-call", message, f"See them with: watchbill result {run_id[:8]}")


def approve(tx: Tx, run_id: str, left_out: Collection[int] = ()) -> None:
    _move_all(tx, run_id, CallState.LEFT_OUT, left_out)
    _move_all(tx, run_id, CallState.APPROVED)


def drop(tx: Tx, run_id: str) -> None:
    """Those that have not been begun never will be."""
    _move_all(tx, run_id, CallState.LEFT_OUT)


def begin(tx: Tx, run_id: str, number: int) -> bool:
    """Whether the caller, and nobody else, may make the call once this is committed."""
    return _move(tx, run_id, number, CallState.UNKNOWN)


def end(tx: Tx, run_id: str, number: int, state: CallState, result: str) -> None:
    _move(tx, run_id, number, state, result=result)


def _move(tx: Tx, run_id: str, number: int, state: CallState, **values: object) -> bool:
    moving = HELD_CALL.move(held_calls, state).filter_by(run_id=run_id, number=number)
    return tx.execute(moving.values(changed_at=tx.now, **values)).rowcount == 1


def _move_all(
    tx: Tx, run_id: str, state: CallState, numbers: Collection[int] | None = None
) -> None:
    moving = HELD_CALL.move(held_calls, state).filter_by(run_id=run_id)
    chosen = [] if numbers is None else [held_calls.c.number.in_(numbers)]
    tx.execute(moving.where(*chosen).values(changed_at=tx.now))
