"""Runs, as people read them."""

import json
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

from watchbill.base import phrases
from watchbill.cli.output import fields, local, note, one_line, say, table

if TYPE_CHECKING:
    from watchbill.agents.journal import JournalEntry
    from watchbill.agents.turn import ToolCall, Usage
    from watchbill.automations.runs.history import FullRun, Run
    from watchbill.automations.runs.journal import JournalLine
    from watchbill.changes.diffs import FileDiff
    from watchbill.changes.work import Edits
    from watchbill.learning.verdicts import JudgedFullRun, JudgedRun

_STEP_WIDTH = 100


def print_history(runs: "list[JudgedRun]") -> None:
    rows = [
        (
            run.run_id[:8],
            run.automation_id,
            local(run.scheduled_at),
            _status(run, _judgement(run)),
            _summary(run),
        )
        for run in runs
    ]
    empty = "Nothing has run yet. `watchbill why ID` says why."
    table(("RUN", "AUTOMATION", "SCHEDULED", "STATUS", "RESULT"), rows, empty=empty)


class StepPrinter:
    """Prints a journal, one line for each step."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._attempt = 1

    def __call__(self, line: "JournalLine") -> None:
        if line.attempt != self._attempt:
            self._attempt = line.attempt
            self._write(f"Attempt {line.attempt}")
        if (words := _step(line.entry)) is not None:
            words = one_line(f"{line.label}: {words}" if line.label else words, _STEP_WIDTH)
            self._write(f"{line.at.astimezone():%H:%M:%S}  {line.entry.kind:<10} {words}".rstrip())


def print_result(run: "JudgedFullRun") -> None:
    """A run with no answer to show, since it is live or was lost, shows its steps."""
    print_run(run)
    if run.journal and (run.ended_at is None or run.status == "unknown"):
        say()
        print_step = StepPrinter(say)
        for line in run.journal:
            print_step(line)


def print_run(run: "JudgedFullRun") -> None:
    from watchbill.automations.views.endings import outcome_words, remedy_words

    agent = run.definition.agent if run.definition else None
    diagnostic = run.diagnostic
    failed = diagnostic and diagnostic.failure_class
    delivery = f"{run.delivery} ({run.delivery_reason})" if run.delivery_reason else run.delivery
    channel = run.definition.route.channel if run.definition else "?"
    fields(
        [
            ("run", f"{run.run_id[:8]} of {run.automation_id}"),
            ("status", _status(run)),
            ("objective", _judgement(run)),
            ("event", run.event and one_line(run.event, 200)),
            ("scheduled", local(run.scheduled_at)),
            ("took", _took(run)),
            ("model", agent and agent.model),
            ("usage", _usage_of(run)),
            ("tool calls", "\n".join(map(_call, run.tool_calls))),
            ("sandbox", "\n".join(run.sandbox)),
            ("attempts", _attempts(run)),
            ("delivery", delivery and f"{channel}: {delivery}"),
            ("base", run.base and run.base.words),
            ("branch", run.branch and f"{run.branch.name}\n{run.branch.diffstat}"),
            ("changed", run.edits and _edits(run.edits)),
            ("would change", run.would_change and run.would_change.diffstat),
            ("held calls", _held(run)),
            ("kept", run.kept and run.kept.words),
            ("verify", _verification(run)),
            ("cause" if failed else "note", outcome_words(run)),
            ("diagnostic", _diagnostic(run)),
            ("remedy", remedy_words(run)),
            ("decision", run.decision and run.decision.words),
        ]
    )
    if run.output:
        say(f"\n{run.output.rstrip()}")
    if run.cut_off:
        say("\n[Cut off by the limit on output tokens.]")
    for caution in run.cautions:
        say(f"\n[{caution}]")
    if run.mode == "dry-run" and run.ended_at:
        diff = f" Its diff: watchbill result {run.run_id[:8]} --diff" if run.would_change else ""
        say(f"\n[A dry run: nothing was kept or delivered, and no held call will be made.{diff}]")
    if run.ended_at and not run.result_stored and run.status != "unknown":
        say("\n[The result has been pruned.]")


def print_diff(files: "list[FileDiff]") -> None:
    if not files:
        note("No change to a file is on record for this run.")
    if checks := [each.path for each in files if each.is_check]:
        note(f"These come first, since the check depends on them: {', '.join(checks)}")
    for each in files:
        say(each.patch.removesuffix("\n"))
        if each.is_cut:
            say("[Cut short, since it is too long.]")


def print_transcript(run: "FullRun") -> None:
    for entry in run.transcript:
        say(f"\n--- {entry.role}\n{textwrap.indent(entry.text.rstrip(), '  ')}")
    if run.trimmed:
        say("\n[The transcript was trimmed to fit the ledger.]")


def _status(run: "Run", objective: str | None = None) -> str:
    marks = {"late": run.late, "preview": run.mode == "preview", "probe": run.trigger == "probe"}
    marks["backfill"] = run.trigger == "backfill"
    marks["dry run"] = run.mode == "dry-run"
    marks[f"judged {objective}"] = objective is not None
    return ", ".join([run.status, *(mark for mark, applies in marks.items() if applies)])


def _judgement(run: "JudgedRun") -> str | None:
    return None if run.objective == "unknown" else run.objective


def _summary(run: "Run") -> str:
    code = run.diagnostic.code if run.diagnostic else "ok"
    outcome = one_line(run.preview, 60) if code == "ok" else phrases.words(code)
    return f"[{one_line(run.event, 60)}] {outcome}" if run.event else outcome


def _took(run: "Run") -> str | None:
    if run.started_at is None or run.ended_at is None:
        return None
    return f"{(run.ended_at - run.started_at).total_seconds():,.1f} s"


def _step(entry: "JournalEntry") -> str | None:
    """None for what is not worth a line."""
    match entry.kind:
        case "request":
            return "Asking the model."
        case "reply" | "note" | "result":
            return entry.text if entry.text.strip() else None
        case "call":
            return f"{entry.tool} {json.dumps(entry.arguments, ensure_ascii=False)}"
        case "wait":
            return f"{entry.seconds:,.1f} s: {entry.reason}"
        case "connection":
            return f"{entry.host}:{entry.port}{'' if entry.allowed else ' (denied)'}"
        case "usage":
            return None


def _usage_of(run: "Run") -> str | None:
    return f"at least {_usage(run.reported_usage)}" if run.reported_usage else _usage(run.usage)


def _usage(usage: "Usage | None") -> str | None:
    if usage is None or usage.tokens == 0:
        return None
    if usage.tokens is None:
        return "unknown"
    cost = "cost unknown" if usage.cost is None else phrases.dollars(usage.cost)
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, {cost}"


def _call(call: "ToolCall") -> str:
    arguments = one_line(json.dumps(call.arguments, ensure_ascii=False), 70)
    mark = " (denied)" if not call.allowed else "" if call.has_returned else " (no result)"
    return f"{call.tool} {arguments}{' (held)' if call.held else mark}"


def _held(run: "FullRun") -> str:
    """Whole, since the owner decides on them."""
    if run.mode != "dry-run":
        return "\n".join(call.words for call in run.held_calls)
    held = (call for call in run.tool_calls if call.held)
    return "\n".join(f"{c.tool} {json.dumps(c.arguments, ensure_ascii=False)}" for c in held)


def _attempts(run: "FullRun") -> str | None:
    if run.attempts < 2:
        return None
    return "\n".join(f"{a.number}: {a.status} ({a.diagnostic.code})" for a in run.attempt_log)


def _verification(run: "FullRun") -> str | None:
    check = run.verification
    if check is None:
        return None
    if check.verified:
        changed = ", ".join(check.check_files)
        return check.summary + (f"\nalso with these as they were: {changed}" if changed else "")
    if check.needs_changes and (held := check.with_base_files):
        parts = [check.check_diff, f"Without those changes it exits with {held.exit_code}:"]
        return "\n".join(part.strip() for part in [check.summary, *parts, held.output] if part)
    return f"{check.summary}\n{check.output.strip()}".strip()


def _edits(edits: "Edits") -> str:
    unrecorded = [f" {path} (no copy was kept)" for path in edits.unrecorded]
    return "\n".join([*filter(None, [edits.diffstat]), *unrecorded])


def _diagnostic(run: "Run") -> str | None:
    found = run.diagnostic
    if found is None or found.failure_class is None:
        return None
    sent = {True: "sent", False: "not sent", None: "may have been sent"}[found.prompt_sent]
    return (
        f"{found.code} (class {found.failure_class}, phase {found.phase})\n"
        f"prompt {sent}; side effects {found.side_effects}; budget {found.budget}"
    )
