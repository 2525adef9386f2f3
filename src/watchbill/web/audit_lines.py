"""The audit as people read it. Its hashes, ids and codes are for `watchbill audit` and the API."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from watchbill.base.phrases import words
from watchbill.policy.audit import AuditEntry
from watchbill.web import formatting, steps

_DEEDS = {
    "advise": "Add",
    "configure": "Change",
    "decide": "Decide on",
    "forget-jobs": "Forget the background jobs of",
    "grant": "Give rights to",
    "lose-lease": "Break off the checks of",
    "probe": "Retry",
    "reserve": "Reserve a part of",
    "respond": "Respond to",
    "revoke": "Take the rights of",
    "rotate": "Replace",
    "send": "Send to",
    "unhalt": "Lift the halt on",
    "verdict": "Judge",
}
_TARGETS = {
    "automation": ("{}", "/automations/{}"),
    "budget": ("the budget", None),
    "delivery": ("a message", "/deliveries"),
    "goal": ("the goal {}", "/goals"),
    "ledger": ("the ledger", None),
    "memory": ("the memory of {}", "/automations/{}"),
    "preference": ("the preference for {}", "/preferences"),
    "promotion": ("a run", "/guidance"),
    "proposal": ("a change", "/proposals/{}"),
    "rule": ("advice", "/guidance"),
    "run": ("a run", "/runs/{}"),
    "runbook": ("the runbook {}", "/runbooks"),
    "token": ("the {} token", None),
    "tool": ("{}", None),
}
"""By kind: its name and its page, in which the id fills the braces."""
_UNMARKED = {"propose": "proposal", "decide": "proposal", "advise": "rule", "retire": "rule"}
"""The actions whose target is an id with no kind before it."""
_RULING = re.compile(
    r"(?P<ground>[\w -]+)(, (?:fore|back)ground)?(, run (?P<run>\w+)|, delivery \S+)?"
    r"(, (?P<arguments>.*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class Line:
    deed: str
    target: str
    page: str | None
    who: str
    detail: str


def audit_line(entry: AuditEntry) -> Line:
    kind, _, id = entry.target.partition(":")
    if not id:
        kind, id = _UNMARKED.get(entry.action, kind), kind
    name, page = _TARGETS.get(kind, ("{}" if kind == id else f"the {words(kind)} {{}}", None))
    is_only_wished = kind == "automation" and entry.action == "propose"
    page = page.format(quote(id)) if page and not is_only_wished else None
    if entry.outcome in ("allowed", "denied") and (ruling := _RULING.fullmatch(entry.detail)):
        page = f"/runs/{ruling['run']}" if ruling["run"] else page
        detail = _ruling(ruling["ground"], ruling["arguments"])
    else:
        reword = _in_words if kind == "delivery" else _DETAILS.get(entry.action)
        detail = reword(entry.detail) if reword else ""
    deed = _DEEDS.get(entry.action) or words(entry.action).capitalize()
    return Line(deed, name.format(id), page, formatting.requester(entry.actor), detail)


def _ruling(ground: str, arguments: str | None) -> str:
    try:
        call = steps.call_summary(json.loads(arguments or "null"))
    except ValueError:  # Only their start was kept.
        call = arguments or ""
    why = "" if ground == "granted" else words(ground).capitalize()
    return ": ".join(filter(None, [why, call]))


def _in_words(detail: str) -> str:
    return re.sub(r"(?<=, )(was )?(\S+?)(?=,|$)", lambda m: (m[1] or "") + words(m[2]), detail)


def _tools(rights: str) -> str:
    tools = re.findall(r"(?:^|, )call ([^\s,]+)", rights)
    return f"It may call {', '.join(tools)}" if tools else ""


def _pruned(detail: str) -> str:
    return f"Those before {formatting.clock_date(datetime.fromisoformat(detail.split()[-1]))}"


_DETAILS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("halt", "undo", "decide", "restore", "move", "advise", "retire"), str),
    "configure": lambda detail: re.sub(r"(digest|hash) \w+; ", "", detail),
    "grant": _tools,
    "propose": lambda detail: "" if " work:" in detail else detail.replace(":", " ", 1),
    "prune": _pruned,
    "respond": words,
}
"""The details that mean something to a person."""
