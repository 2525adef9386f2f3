"""From written automations to definitions, or to everything that is wrong with them.

Checking stops at a fault. To find the others, the key at fault is set aside and the rest is checked
again. A fault that may only follow from such a gap is not reported.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from watchbill.automations.definitions import files
from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.definitions.files import Parsed, Written
from watchbill.automations.definitions.form import KINDS_OF_WORK
from watchbill.automations.definitions.resolve import Draft
from watchbill.automations.engine import Engine
from watchbill.base.errors import BadInput
from watchbill.base.records import MAX_PROBLEMS, tidy_key
from watchbill.base.userfiles import Invalid, Problem, problems_of
from watchbill.config.automations import TRIAL_BUDGET

_RESTS_ON = {
    "workspace": {"isolate", "base", "protect", "sandbox", "mcp_config", "workflow", "on"},
    "preset": {"model", "tools", "limits", "queue"},
    "model": {"limits", "budget"},
    "mcp_config": {"tools"},
    "fetch_hosts": {"tools"},
    "tools": {"hold", "read_only", "fetch_hosts"},
}
"""By key, the others whose checks depend on it."""


@dataclass(frozen=True)
class Checked:
    parsed: Parsed
    sealed: Sealed


def to_apply(engine: Engine, batch: Sequence[Written]) -> list[Checked]:
    """Raises `Invalid`, with the problems of all of them."""
    problems: list[Problem] = []
    parsed = []
    for written in batch:
        try:
            parsed.append(files.parse(written))
        except BadInput as error:
            problems += problems_of(error)
    return _resolved(engine, parsed, [*problems, *_unfit_to_apply(parsed)])


def to_run(engine: Engine, written: Written) -> Sealed:
    """One that is run by hand needs no schedule, and no budget of its own."""
    parsed = files.parse(written)
    if parsed.get("budget") is None and not engine.instance.config.load().allow_unbudgeted:
        parsed = replace(parsed, keys=parsed.keys | {"budget": TRIAL_BUDGET})
    return _resolved(engine, [parsed], [])[0].sealed


def _unfit_to_apply(batch: Sequence[Parsed]) -> Iterator[Problem]:
    seen: dict[str, Parsed] = {}
    for parsed in batch:
        name = str(parsed.get("id") or "").strip()
        if name and (first := seen.setdefault(name, parsed)) is not parsed:
            twice = BadInput(
                "duplicate-id", f"{name!r} is also the id of {first.source.name}.", "Rename one."
            )
            yield from parsed.source.blame(["id"], twice).problems
        if parsed.get("schedule") is None and parsed.get("on") is None:
            remedy = 'Add one, such as "daily at 8:30", or [on]. To run it once: watchbill run FILE'
            missing = BadInput("no-schedule", "It has no schedule.", remedy)
            yield from parsed.source.blame([], missing).problems


def _resolved(engine: Engine, batch: Sequence[Parsed], known: list[Problem]) -> list[Checked]:
    if not known:
        with suppress(Invalid):
            return list(map(Checked, batch, engine.resolve(*map(Draft.of, batch))))
    engine.instance.config.load()  # If that is what is broken, it is no fault of theirs.
    found: list[Problem] = []
    for parsed in batch:
        if len(found) <= MAX_PROBLEMS:
            found += sorted(_problems(engine, parsed), key=lambda each: each.line or 10**9)
    if found or known:
        raise Invalid.of(found + known)
    return list(map(Checked, batch, engine.resolve(*map(Draft.of, batch))))


def _problems(engine: Engine, parsed: Parsed) -> list[Problem]:
    found: dict[str, Problem] = {}
    keys = parsed.keys
    set_aside: set[str] = set()
    for _ in range(MAX_PROBLEMS):
        try:
            engine.resolve(Draft.of(replace(parsed, keys=keys)))
            break
        except BadInput as error:
            problems = problems_of(error)
        found |= {each.message: each for each in problems if not _follows(each, set_aside)}
        rest = _with_stand_ins(_without(keys, problems))
        if rest == keys:
            break
        set_aside |= {tidy_key(key) for key in keys if rest.get(key) != keys[key]}
        keys = rest
    return list(found.values())


def _follows(problem: Problem, set_aside: set[str]) -> bool:
    key = str(problem.key[0]) if problem.key else ""
    if any(key in _RESTS_ON.get(gone, ()) for gone in set_aside):
        return True
    if key in set_aside:  # Unless it is about another item of a list, it is about the gap.
        return not re.search(r"'.+'", problem.message)
    said = f"{problem.message.partition(f'{key}: ')[2]} {problem.remedy}"
    asked_for = re.findall(r"(?:Add|needs) (\w+)", said)
    if "no effect on" in said and set_aside & KINDS_OF_WORK:
        return True
    return not set_aside.isdisjoint(asked_for)


def _without(keys: dict[str, Any], problems: Sequence[Problem]) -> dict[str, Any]:
    """Of a list, only the items that a problem quotes are left out."""
    blamed = {tidy_key(each.key[0]): each.message.lower() for each in problems if each.key}
    rest = {}
    for key, value in keys.items():
        message = blamed.get(tidy_key(key))
        if message is None:
            rest[key] = value
        elif isinstance(value, list):
            others = [item for item in value if repr(item).lower() not in message]
            if 0 < len(others) < len(value):
                rest[key] = others
    return rest


def _with_stand_ins(keys: dict[str, Any]) -> dict[str, Any]:
    """For the two things without which nothing else can be checked."""
    given = {tidy_key(key) for key, value in keys.items() if value is not None}
    name = {} if "id" in given else {"id": "unnamed"}
    return keys | name | ({} if given & KINDS_OF_WORK else {"prompt": "None."})
