"""Runs that start from an earlier one: with its input, or where it left off.

A run that continues another is a fresh agent that is told the journal, so it works on every runner.
Watchbill replays no call. Calls that were only held are never made once a later run takes over, so
the agent asks again for those that still fit. The work that a runbook left is continued as a run's
is, under the runbook's key. A run that sent no prompt has only its event to pass on.
"""

import json
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

from watchbill.agents.journal import CallEntry, Outcome, ReplyEntry, ResultEntry
from watchbill.agents.tools.holding import fingerprint
from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.executors import prompts
from watchbill.automations.executors.executor import Earlier, Snapshot
from watchbill.automations.runs import history, journal
from watchbill.automations.runs.history import FullRun
from watchbill.automations.runs.payloads import payload_of
from watchbill.automations.states import Mode, RunStatus, Trigger
from watchbill.automations.tables import occurrences, origins
from watchbill.base.errors import BadInput, Refused
from watchbill.base.records import Record
from watchbill.changes import store
from watchbill.changes.decisions import Decision, WorkState
from watchbill.changes.held_calls import CallState
from watchbill.changes.store import Held
from watchbill.changes.work import Work, shortened
from watchbill.ledger import Tx

MAX_ACCOUNT_CHARACTERS = 60_000
MAX_SAID_CHARACTERS = 20_000

_IN_FULL, _IN_SHORT = 4000, 200
"""How much is told of the text of a recent step, and of an old one."""


class Origin(Record):
    earlier_id: str
    continues: bool = False
    """Otherwise only its input is taken: by a real run, only its event."""
    said: str | None = None


def expand_id(tx: Tx, typed: str) -> str:
    """The id of a run, or else the key of a runbook that left work."""
    try:
        return history.expand_id(tx, typed)
    except BadInput as error:
        if error.code != "ambiguous-id":
            with suppress(BadInput):
                return store.expand_id(tx, typed)
        raise


def left_by_runbook(tx: Tx, earlier_id: str) -> Held | None:
    held = store.find(tx, earlier_id)
    return held if held and held.work.is_runbook else None


def job_after_runbook(tx: Tx, earlier_id: str) -> Definition | None:
    """What goes on from a runbook's work. None for the id of a run."""
    held = left_by_runbook(tx, earlier_id)
    digest = held and held.work.goes_on_as
    return definitions.load(tx, [digest]).get(digest) if digest else None


def attach(tx: Tx, run_id: str, origin: Origin) -> None:
    tx.insert(origins, [dict(origin)], run_id=run_id)


def find(tx: Tx, run_id: str) -> Origin | None:
    row = tx.row(origins.select().filter_by(run_id=run_id))
    return Origin.model_validate(row._asdict(), extra="ignore") if row else None


def continued_by(tx: Tx, run_id: str) -> list[str]:
    """The runs that this one continues, oldest first."""
    chain: list[str] = []
    while (origin := find(tx, run_id)) and origin.continues:
        chain.insert(0, run_id := origin.earlier_id)
    return chain


def event_of(tx: Tx, run_id: str) -> str | None:
    """The payload of its own event, or of the one that it took from an earlier run."""
    while (payload := payload_of(tx, run_id)) is None and (origin := find(tx, run_id)):
        run_id = origin.earlier_id
    return payload


def has_only_its_event(tx: Tx, run_id: str) -> bool:
    """Whether it ended short of success with no prompt sent, as a command always does."""
    if left_by_runbook(tx, run_id) or event_of(tx, run_id) is None:
        return False
    run = history.full(tx, run_id)
    is_unfinished = run.ended_at is not None and run.status is not RunStatus.SUCCEEDED
    return is_unfinished and run.mode is Mode.PRODUCTION and _prompt_of(run) is None


def continuations_of(tx: Tx, run_id: str) -> list[tuple[str, str | None]]:
    """Each run that goes on from this one, oldest first, with what the owner said."""
    query = (
        origins.select()
        .filter_by(earlier_id=run_id, continues=True)
        .join(occurrences, occurrences.c.id == origins.c.run_id)
        .where(occurrences.c.skip_reason.is_(None))
        .order_by(occurrences.c.scheduled_at)
    )
    return [(row.run_id, row.said) for row in tx.rows(query)]


def require_usable(
    tx: Tx, origin: Origin, definition: Definition, driven: Container[Trigger]
) -> None:
    short = origin.earlier_id[:8]
    if len(origin.said or "") > MAX_SAID_CHARACTERS:
        message = f"--say takes at most {MAX_SAID_CHARACTERS:,} characters."
        raise BadInput("invalid-input", message, "Shorten it.")
    if job := job_after_runbook(tx, origin.earlier_id):
        _require_same_place(job, definition, short)
        return
    run = history.full(tx, origin.earlier_id)
    if has_only_its_event(tx, run.run_id):
        return
    if not isinstance(definition.work, AgentWork):
        message = f"{definition.id} is a {definition.work.kind}, which has no prompt of its own."
        raise BadInput("no-prompt", message, "Leave out --like and --continue.")
    is_uncollected = run.decision and run.decision.state is WorkState.INTERRUPTED
    if origin.continues and (run.ended_at is None or is_uncollected):
        remedy = "Wait for it or cancel it. If its process was killed, try again in a minute."
        raise Refused("still-running", f"The run {short} has not ended.", remedy)
    if _prompt_of(run) is None:
        message = f"No prompt of the run {short} is on record: it sent none, or it has been pruned."
        raise Refused("nothing-to-start-from", message, "Name another run, or run the job afresh.")
    if origin.continues:
        _require_continuable(run, definition, driven)
        _require_whole_record(tx, run.run_id)


def add_to(tx: Tx, snapshot: Snapshot, origin: Origin) -> None:
    if not left_by_runbook(tx, origin.earlier_id):
        snapshot.payload = event_of(tx, origin.earlier_id)
        is_afresh = snapshot.mode is Mode.PRODUCTION and not origin.continues
        if not is_afresh and (prompt := _prompt_of(history.full(tx, origin.earlier_id))):
            given = prompts.inputs_in(prompt)
            snapshot.inputs = given.but(payload=None)
            snapshot.payload = snapshot.payload or given.payload
    snapshot.earlier = _earlier(tx, origin) if origin.continues else None


def _earlier(tx: Tx, origin: Origin) -> Earlier:
    chain = [*continued_by(tx, origin.earlier_id), origin.earlier_id]
    runbook = left_by_runbook(tx, chain[0])
    runs = [history.full(tx, run_id) for run_id in chain[1 if runbook else 0 :]]
    last: FullRun | Work
    decision: Decision | None
    if runbook and not runs:
        last, decision = runbook.work, runbook.decision
    else:
        last, decision = runs[-1], runs[-1].decision
    is_merged = decision and decision.state in (WorkState.LANDED, WorkState.UNDONE)
    branch = None if is_merged else last.branch
    said = [each.said for each in (*(find(tx, run_id) for run_id in chain), origin) if each]
    return Earlier(
        run_id=last.run_id,
        account=_fitted([*_left(runbook), *(step for run in runs for step in _steps(run))]),
        said=tuple(filter(None, said)),
        made=tuple({call for run in runs for call in _made(run)}),
        base=last.base if branch else None,
        commit=branch and branch.commit,
        kept=last.kept and last.kept.folder,
    )


def _require_continuable(run: FullRun, definition: Definition, driven: Container[Trigger]) -> None:
    short = run.run_id[:8]
    if run.mode is not Mode.PRODUCTION or run.trigger in driven or not run.journal:
        message = f"The run {short} left no work of its own to go on with."
        remedy = f"To use its input again: watchbill run --like {short}"
        raise Refused("cannot-continue", message, remedy)
    _require_same_place(run.definition, definition, short)


def _require_whole_record(tx: Tx, run_id: str) -> None:
    """Or a call that an earlier run made could be made again."""
    for earlier in continued_by(tx, run_id):
        if not (left_by_runbook(tx, earlier) or journal.read(tx, earlier, kinds=["request"])):
            message = f"The run {run_id[:8]} went on from {earlier[:8]}, which has been pruned."
            raise Refused("nothing-to-start-from", message, "Run the job afresh.")


def _require_same_place(then: Definition | None, definition: Definition, short: str) -> None:
    if then is None or _place(then) != _place(definition):
        message = f"The run {short} had another id, workspace, queue or isolate than this job."
        raise Refused("cannot-continue", message, "Continue it with the job that it ran.")


def _place(definition: Definition) -> tuple[object, ...]:
    isolate = definition.work.isolate if isinstance(definition.work, AgentWork) else None
    return definition.id, definition.workspace, definition.queue, isolate


def _prompt_of(run: FullRun) -> str | None:
    """That of its last attempt. A run of the first release has only a transcript."""
    lines = [line for line in run.journal if line.entry.kind == "request"]
    last = [line for line in lines if line.writer == lines[-1].writer]
    said = journal.transcript(last) or run.transcript
    return next((entry.text for entry in said if entry.role == "user"), None)


def _made(run: FullRun) -> Iterator[str]:
    """The changing calls that were made or begun, or that the owner may still have made."""
    for call, result in journal.calls(run.journal):
        if call.changing and (result is None or result.outcome is Outcome.RETURNED):
            yield fingerprint(call.tool, call.arguments)
    for held in run.held_calls:
        if held.state in (CallState.MADE, CallState.UNKNOWN) or _still_waits(run, held.state):
            yield fingerprint(held.tool, held.arguments)


def _still_waits(run: FullRun, state: CallState) -> bool:
    """Work that has landed is not taken over, and keeps its calls."""
    return state is CallState.HELD and bool(run.decision and run.decision.state is WorkState.LANDED)


def _left(runbook: Held | None) -> Iterator[tuple[str, str]]:
    if runbook and (branch := runbook.work.branch):
        yield "The runbook's work:", f"{runbook.work.account}\n{shortened(branch.diffstat)}"
        yield f"The owner's check: {runbook.work.check_words}.", ""
        if runbook.state is not WorkState.WAITING:
            yield f"That work is {runbook.state}.", runbook.progress.reason or ""


def _steps(run: FullRun) -> Iterator[tuple[str, str]]:
    """Each step's heading and its text."""
    results = iter(result for _, result in journal.calls(run.journal))
    for entry in (line.entry for line in run.journal):
        if isinstance(entry, ReplyEntry) and entry.text.strip():
            yield "You said:", entry.text
        elif isinstance(entry, CallEntry):
            yield f"You called {entry.tool}:", json.dumps(entry.arguments, ensure_ascii=False)
            yield _outcome(next(results))
    why = run.diagnostic.message if run.diagnostic else ""
    yield f"That run ended: {run.status}.", why
    if (check := run.verification) and not check.verified:
        yield f"The owner's check: {check.summary}.", check.output
    if not (run.branch or run.edits or run.kept):
        yield "No change of its to a file is on record.", ""
    elif run.decision and run.decision.state is not WorkState.WAITING:
        yield f"Its work is {run.decision.state}.", run.decision.reason or ""
    for held in run.held_calls:
        if _still_waits(run, held.state):
            yield f"Its held call {held.words[:_IN_SHORT]} still waits. Do not ask again.", ""
        elif held.state is not CallState.HELD:
            yield f"Its held call {held.words[:_IN_SHORT]} is {held.state}.", held.result or ""


def _outcome(result: ResultEntry | None) -> tuple[str, str]:
    if result is None:
        return "It was begun, and may have had its effect. Check before you rely on it.", ""
    return ("It was held.", "") if result.outcome is Outcome.HELD else ("Result:", result.text)


def _fitted(steps: Sequence[tuple[str, str]]) -> str:
    """The newest steps get half of the room in full, and older ones the rest in short."""
    told, room = [], MAX_ACCOUNT_CHARACTERS
    for place in reversed(range(len(steps))):
        heading, text = steps[place]
        length = _IN_FULL if room > MAX_ACCOUNT_CHARACTERS / 2 else _IN_SHORT
        if len(text) > length:
            text = f"{text[: length // 2]} [...] {text[-length // 2 :]}"
        told.append(f"{heading} {text}".strip())
        room -= len(told[-1])
        if room <= 0 and place:
            told.append(f"[{place:,} earlier steps are left out.]")
            break
    return "\n".join(reversed(told))
