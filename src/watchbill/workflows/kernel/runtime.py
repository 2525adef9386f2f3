"""What a program runs on: bounded agent calls, checks, and one way to end.

- A call is counted before it is made, and none is made past the limit or after a cancel.
- A batch is always awaited whole, so no call outlives the program, whatever its neighbour raised.
- No answer is asked for twice or repaired. Each is validated here, whatever the host promised.

Each workflow has its own copy of these classes, so a host knows an exception by its `ending`.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from .contracts import Json, violations

Inputs = Mapping[str, Json]

SUCCEEDED = "succeeded"
INVALID_OUTPUT = "invalid_output"
TOO_MANY_ITEMS = "too_many_items"
TOO_LARGE = "too_large"

MAX_VALUE_SIZE = 32_000_000


@dataclass(frozen=True)
class Task:
    """The fixed part of an agent call."""

    name: str
    prompt: str
    schema: Json
    max_output_tokens: int
    narrow: Callable[[Inputs, Json], tuple[Inputs, Json]] | None = None
    """For a host that constrains decoding: the inputs to show, and a stricter schema."""
    fit: Callable[[Inputs, bool], list[Inputs]] | None = None
    """See `fitting`."""
    calls_after: int = 0
    """How many single calls come later in the program."""


@dataclass(frozen=True)
class Call:
    label: str
    prompt: str
    schema: Json
    max_output_tokens: int


@dataclass(frozen=True)
class Answer:
    value: Json = None
    error: str | None = None
    """Why there is no value."""
    answered: bool = True
    """False when the model gave nothing at all, so that the fault is not in its output."""
    too_long: bool = False
    """Whether the prompt was more than the model can take."""


@dataclass(frozen=True)
class Check:
    name: str
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    """How a program ended by its own rules. Only `SUCCEEDED` is a success."""

    status: str
    value: Json = None
    message: str = ""
    """For any other status: what is wrong, and what to supply."""


class Host(Protocol):
    """The way to a model."""

    @property
    def constrains_decoding(self) -> bool: ...

    @property
    def cancelled(self) -> bool: ...

    async def ask(self, call: Call) -> Answer:
        """Make one call with no tools. Raise only for what must end the whole run."""

    def expect(self, parts: int, calls: int) -> None:
        """Hear, before the first of them, that so many parts take so many calls in all."""


class Cancelled(Exception):
    """The host's cancel signal was set."""

    ending = "cancelled"


class CallLimitExceeded(Exception):
    """The program asked for more calls than it declared."""

    ending = "call-limit"


class NoAnswer(Exception):
    """A call that the program cannot do without gave nothing."""

    ending = "no-answer"


class Rejected(Exception):
    """Something broke its schema or a check, which ends the program as a business failure."""

    def __init__(self, message: str, status: str = INVALID_OUTPUT) -> None:
        super().__init__(message)
        self.status = status


class Runtime:
    def __init__(self, host: Host, max_calls: int) -> None:
        self.checks: list[Check] = []
        self.abridged: dict[str, int] = {}
        """For each task that was shown only part of its inputs: how much, in percent."""
        self._too_long: dict[str, int] = {}
        """For each task: the size of the smallest inputs that the model could not take."""
        self._host = host
        self._max_calls = max_calls
        self._calls = 0

    async def execute(self, program: "Program", inputs: Json) -> Result:
        try:
            return await program(self, inputs)
        except Rejected as rejection:
            return Result(rejection.status, message=str(rejection))

    async def agent(self, task: Task, inputs: Inputs) -> Json:
        """One call, whose valid answer the program needs in order to go on."""
        answer = await self._ask_in_parts(task, self._parts(task, inputs), task.name)
        if answer.error is not None and not answer.answered:
            raise NoAnswer(answer.error)
        self.require({f"{task.name}_schema": [] if answer.error is None else [answer.error]})
        return answer.value

    async def agent_map(
        self,
        task: Task,
        each_inputs: Sequence[Inputs],
        *,
        batch_size: int,
        items: Sequence[Json] | None = None,
        bound: int | None = None,
    ) -> list[Json]:
        """One call for each item. A row has its `item`, and `value` and `error`, one being null."""
        total = len(each_inputs)
        if bound is not None and total > bound:
            problem = f"{task.name} has {total} items; the limit is {bound}."
            self.require({f"{task.name}_bound": [problem]}, TOO_MANY_ITEMS)
        each_parts = [self._parts(task, inputs) for inputs in each_inputs]
        if task.fit is not None:
            self._plan(task, sum(map(len, each_parts)))
        answers = []
        for offset in range(0, total, batch_size):
            batch = enumerate(each_parts[offset : offset + batch_size], start=offset + 1)
            calls = [
                self._ask_in_parts(task, parts, f"{task.name} {n}/{total}") for n, parts in batch
            ]
            for answer in await asyncio.gather(*calls, return_exceptions=True):
                if isinstance(answer, BaseException):
                    raise answer
                answers.append(answer)
        return [
            {"item": item, "value": answer.value, "error": answer.error}
            for item, answer in zip(items or each_inputs, answers, strict=True)
        ]

    def check(
        self,
        name: str,
        found: list[str] | Mapping[str, Sequence[str]],
        *,
        status: str,
        message: str,
    ) -> None:
        """An assert. A check that has several parts names them itself."""
        self.require({name: found} if isinstance(found, list) else found, status, message)

    def require(
        self,
        problems_by_check: Mapping[str, Sequence[str]],
        status: str = INVALID_OUTPUT,
        message: str = "",
    ) -> None:
        """Record these checks, and end the program if any of them found a problem."""
        checks = [Check(name, tuple(problems)) for name, problems in problems_by_check.items()]
        self.checks += checks
        if problems := [problem for check in checks for problem in check.problems]:
            raise Rejected(" ".join([message, *problems]).strip(), status)

    def finish(self, result: Result, contract: Json) -> Result:
        """The result, provided that it is no success or that its value fits the contract."""
        _require_small(result.value, "The result")
        if result.status == SUCCEEDED:
            self.require({"output_contract": violations(contract, result.value)})
        return result

    def _parts(self, task: Task, inputs: Inputs, *, again: bool = False) -> list[Inputs]:
        is_narrowed = task.narrow is not None and self._host.constrains_decoding
        return [inputs] if task.fit is None or is_narrowed else task.fit(inputs, again)

    def _plan(self, task: Task, parts: int) -> None:
        if parts + task.calls_after > (left := self._max_calls - self._calls):
            raise Rejected(f"{task.name} has {parts} parts, and {left} calls are left.", TOO_LARGE)
        self._host.expect(parts, parts + task.calls_after)

    async def _ask_in_parts(self, task: Task, parts: list[Inputs], label: str) -> Answer:
        """One answer from those of all parts. If any part has none, there is none."""
        values = []
        for number, part in enumerate(parts, start=1):
            name = f"{label}{'.' if ', part ' in label else ', part '}{number}"
            answer = await self._ask_to_fit(task, part, name if len(parts) > 1 else label)
            if answer.error is not None:
                return answer
            values.append(answer.value)
        return Answer(reduce(_joined, values))

    async def _ask_to_fit(self, task: Task, inputs: Inputs, label: str) -> Answer:
        smaller = self._parts(task, inputs, again=True)
        if smaller == [inputs]:
            return await self._ask(task, inputs, label)
        size = _length(inputs)
        if size < self._too_long.get(task.name, MAX_VALUE_SIZE):
            answer = await self._ask(task, inputs, label)
            if not answer.too_long:
                return answer
            self._too_long[task.name] = min(size, self._too_long.get(task.name, size))
        if len(smaller) == 1:
            shown = self.abridged.get(task.name, 100)
            self.abridged[task.name] = shown * _length(smaller[0]) // size
            label = f"{label}, shorter"
        return await self._ask_in_parts(task, smaller, label)

    async def _ask(self, task: Task, inputs: Inputs, label: str) -> Answer:
        self._obey_cancel()
        if self._calls >= self._max_calls:
            raise CallLimitExceeded(f"The workflow may make only {self._max_calls} agent calls.")
        _require_small(dict(inputs), f"The input of {label}")
        self._calls += 1
        schema = task.schema
        if task.narrow is not None and self._host.constrains_decoding:
            inputs, schema = task.narrow(inputs, schema)
        call = Call(label, _render(task.prompt, inputs), schema, task.max_output_tokens)
        answer = await self._host.ask(call)
        self._obey_cancel()
        if answer.error is None and (lines := violations(task.schema, answer.value)):
            return Answer(error=f"The answer does not fit its schema: {'; '.join(lines)}.")
        return answer

    def _obey_cancel(self) -> None:
        if self._host.cancelled:
            raise Cancelled


Program = Callable[[Runtime, Json], Awaitable[Result]]


def _joined(first: Json, second: Json) -> Json:
    """Two answers as one. Lists are joined, and of anything else the first stands."""
    lists = {
        name: each + second[name]
        for name, each in first.items()
        if isinstance(each, list) and isinstance(second.get(name), list)
    }
    return {**second, **first, **lists}


def _length(inputs: Inputs) -> int:
    return len(_render("", inputs))


def _require_small(value: Json, what: str) -> None:
    """Steps can hold one value thousands of times over, which is free until it is written out."""
    pending, size = [value], 0
    while pending:
        each = pending.pop()
        if isinstance(each, dict | list):
            pending += [*each, *each.values()] if isinstance(each, dict) else each
        size += 4 + (len(each) if isinstance(each, str) else 0)
        if size > MAX_VALUE_SIZE:
            raise Rejected(f"{what} has over {MAX_VALUE_SIZE:,} characters.", TOO_LARGE)


def _render(prompt: str, inputs: Inputs) -> str:
    """Each input as one line of JSON, so that no text can pose as another part, then the task."""
    lines = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in inputs.items()]
    return "\n".join([*lines, "", prompt])
