"""A journal as people read it: each call with its result, and nothing that is only accounting."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from watchbill.agents.journal import ResultEntry
from watchbill.automations.runs import journal
from watchbill.automations.runs.journal import JournalLine

_SUBJECTS = ("command", "cmd", "path", "file_path", "url")
_LONGEST_SUMMARY = 400


@dataclass(frozen=True)
class Step:
    line: JournalLine
    result: ResultEntry | None


def steps(lines: Sequence[JournalLine]) -> list[Step]:
    results = iter(result for _, result in journal.calls(lines))
    return [
        Step(line, next(results) if line.entry.kind == "call" else None)
        for line in lines
        if _is_told(line)
    ]


def call_summary(arguments: JsonValue) -> str:
    """What a call acts on, character for character, or else all of its arguments."""
    named = arguments if isinstance(arguments, dict) and "pattern" not in arguments else {}
    subject = next((named[key] for key in _SUBJECTS if key in named), arguments or "")
    if isinstance(subject, dict):
        subject = ", ".join(f"{name}: {_as_text(value)}" for name, value in subject.items())
    text = _as_text(subject)
    return text if len(text) <= _LONGEST_SUMMARY else f"{text[:_LONGEST_SUMMARY]} […]"


def _as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_told(line: JournalLine) -> bool:
    entry = line.entry
    if entry.kind == "request" or entry.kind == "reply":
        return bool(entry.text.strip())
    return entry.kind not in ("result", "usage")
