"""What a run tells whoever is watching it."""

from collections.abc import Callable, Iterator
from enum import StrEnum

from watchbill.base.phrases import count, dollars
from watchbill.base.records import Record
from watchbill.workflows.results.records import WorkflowRun


class Stage(StrEnum):
    LOADING = "loading"
    PREPARING = "preparing"
    PLANNED = "planned"
    ASKING = "asking"
    REUSED = "reused"
    ANSWERED = "answered"
    CLEANING = "cleaning"
    WRITING = "writing"
    """The terminal decision has been made."""
    DONE = "done"


class Event(Record):
    stage: Stage
    label: str = ""
    """Which call, while asking and when answered."""
    problem: str = ""
    parts: int = 0
    calls: int = 0
    """When planned: how many calls the parts and the later steps take."""


Listener = Callable[[Event], None]
Voice = Callable[[str], None]


def narrator(say: Voice, *, review: bool) -> Listener:
    """A listener that gives a line for the start and the end of each call."""

    def listen(event: Event) -> None:
        if event.stage is Stage.PLANNED:
            calls, parts = count(event.calls + review, "call"), count(event.parts, "part")
            say(f"This takes {calls}, for {parts}. A part that the model cannot take is halved.")
        elif event.stage is Stage.REUSED:
            say(f"{event.label}: reused")
        elif event.stage is Stage.ASKING:
            say(f"{event.label} ...")
        elif event.stage is Stage.ANSWERED:
            say(f"{event.label}: {event.problem or 'answered'}")

    return listen


def usage_words(run: WorkflowRun) -> str:
    if run.finished_at is None:
        return "unknown"
    calls = count(len(run.calls), "call")
    tokens = "unknown" if run.usage.tokens is None else f"{run.usage.tokens:,}"
    cost = "unknown cost" if run.usage.cost is None else dollars(run.usage.cost)
    reused = f"; {count(run.reused, 'answer')} reused" if run.reused else ""
    return f"{calls}, {tokens} tokens, {cost}{reused}"


def closing_words(run: WorkflowRun) -> Iterator[str]:
    yield f"Used {usage_words(run)}."
    for error in run.cleanup_errors:
        yield f"Clean-up failed: {error}"
    if run.outputs:
        yield f"Open {run.outputs[-1].as_uri()}"
    if run.failure is not None:
        yield f"Error [{run.failure.code}]: {run.failure.message}\n{run.failure.remedy}"
        if run.reused or any(call.failure is None for call in run.calls):
            yield f"To reuse the answers paid for: watchbill brief --resume {run.run_id[:8]}"
