"""A run's way to its model: the kernel's host, on top of a runner, with one meter for all calls."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from watchbill.agents.journal import Journal
from watchbill.agents.turn import Agent, Ceiling, Reply, Runner, Turn, Usage
from watchbill.base.cancel import CancelSignal
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.base.secrets import Secrets
from watchbill.workflows.kernel.runtime import Answer, Call
from watchbill.workflows.results.records import CallRecord
from watchbill.workflows.running.progress import Event, Listener, Stage
from watchbill.workflows.running.reuse import PaidAnswers

N = TypeVar("N", int, float)

TOO_LONG = "prompt-too-long"
UNKNOWN_USAGE = Usage(requests=1, input_tokens=None, output_tokens=None, cost=None)


@dataclass(frozen=True)
class ModelAccess:
    """The model that a run may use, and how much of it over all its calls."""

    agent: Agent
    runner: Runner
    secrets: Secrets
    journal: Journal
    max_total_tokens: int | None = None
    max_cost: float | None = None
    ceiling: Ceiling = field(default_factory=Ceiling)
    budget_sets_ceiling: bool = False
    used_before: Usage = field(default_factory=Usage)
    """What the run had used of these before it was put off."""
    closing_note: str = ""
    """Follows each prompt. It is no part of the request by which a paid answer is known."""


class MeteredHost:
    def __init__(
        self,
        access: ModelAccess,
        run_id: str,
        workspace: Path,
        cancel: CancelSignal,
        tell: Listener,
        paid: PaidAnswers,
    ) -> None:
        self.calls: list[CallRecord] = []
        self.reported = Usage()
        self.answers: dict[str, str] = {}
        self.reused = 0
        self._paid = paid
        self._access = access
        self._run_id = run_id
        self._workspace = workspace
        self._cancel = cancel
        self._tell = tell
        self._spending = asyncio.Lock()

    @property
    def constrains_decoding(self) -> bool:
        return self._access.agent.model.embedded

    @property
    def cancelled(self) -> bool:
        return self._cancel.reason is not None

    @property
    def usage(self) -> Usage:
        return sum((call.usage for call in self.calls), Usage())

    def expect(self, parts: int, calls: int) -> None:
        self._tell(Event(stage=Stage.PLANNED, parts=parts, calls=calls))

    async def ask(self, call: Call) -> Answer:
        answer = self._reuse(call) or await self._pay_for(call)
        if answer.error is None:
            self._paid.keep(call, answer.value)
        return answer

    def _reuse(self, call: Call) -> Answer | None:
        if (value := self._paid.find(call)) is None:
            return None
        value = self._access.secrets.redact(value)
        self.reused += 1
        self.answers[call.label] = json.dumps(value, ensure_ascii=False)
        self._tell(Event(stage=Stage.REUSED, label=call.label))
        return Answer(value)

    async def _pay_for(self, call: Call) -> Answer:
        access = self._access
        async with AsyncExitStack() as held:
            # Two calls at once could each spend all that is left under a cap.
            if access.max_total_tokens or access.max_cost or access.budget_sets_ceiling:
                await held.enter_async_context(self._spending)
            self._cancel.check(Phase.MODEL)
            reply = await self._take_turn(call)
        failure = reply.failure
        if failure is None:
            return Answer(access.secrets.redact(reply.data))
        if _ends_the_run(failure):
            raise Failed(**dict(failure))
        message = access.secrets.redact(failure.message)
        too_long = failure.code == TOO_LONG
        return Answer(error=message, answered=failure.phase is Phase.OUTPUT, too_long=too_long)

    async def _take_turn(self, call: Call) -> Reply:
        access = self._access
        used, reported = access.used_before + self.usage, access.used_before + self.reported
        turn = Turn(
            run_id=self._run_id,
            agent=access.agent,
            prompt="\n\n".join(filter(None, [call.prompt, access.closing_note])),
            workspace=self._workspace,
            max_output_tokens=call.max_output_tokens,
            max_total_tokens=_left(access.max_total_tokens, used.tokens, "token"),
            max_cost=_left(access.max_cost, used.cost, "cost"),
            ceiling=Ceiling(
                tokens=_left(access.ceiling.tokens, reported.tokens or 0, "token"),
                cost=_left(access.ceiling.cost, reported.cost or 0, "cost"),
            ),
            output_schema=call.schema,
            may_block_in_json=bool(access.closing_note),
            follows_work=any(each.failure is None for each in self.calls),
        )
        self._tell(Event(stage=Stage.ASKING, label=call.label))
        reply = Reply(prompt_sent=True, usage=UNKNOWN_USAGE)  # In case the runner breaks.
        journal = access.journal.labelled(call.label)
        try:
            reply = await access.runner.run(turn, access.secrets, journal, self._cancel)
        finally:
            self._record(call.label, reply)
        return reply

    def _record(self, label: str, reply: Reply) -> None:
        secrets = self._access.secrets
        failure = reply.failure and redacted(reply.failure, secrets)
        self.reported += reply.reported
        self.answers[label] = secrets.redact(reply.text)
        self.calls.append(
            CallRecord(
                label=label, usage=reply.usage, prompt_sent=reply.prompt_sent, failure=failure
            )
        )
        problem = failure.message if failure else ""
        self._tell(Event(stage=Stage.ANSWERED, label=label, problem=problem))


def redacted(failure: Failure, secrets: Secrets) -> Failure:
    return failure.but(message=secrets.redact(failure.message))


def _ends_the_run(failure: Failure) -> bool:
    """Whether every further call would meet the same, so that it is no fault of one item."""
    if failure.code in ("token-cap", "cost-cap") or failure.retry_after is not None:
        return True
    return failure.failure_class not in (FailureClass.PROVIDER, FailureClass.EXECUTION)


def _left(cap: N | None, used: N | None, what: str) -> N | None:
    if cap is None:
        return None
    if used is None:
        message = f"A call's usage is unknown, so the {what} cap cannot be kept."
        remedy = "Use a priced model that reports its usage, or remove the cap."
        raise Failed(FailureClass.PROVIDER, Phase.MODEL, "unreported-usage", message, remedy)
    if used >= cap:
        message = f"The run has used {used:,} of its {what} cap of {cap:,}, and is not finished."
        remedy = "Raise the cap, or give less material."
        raise Failed(FailureClass.EXECUTION, Phase.MODEL, f"{what}-cap", message, remedy)
    return cap - used
