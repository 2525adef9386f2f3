"""Watchbill's own sentences in the console: a command becomes a link to the page that does it.

Errors and findings are worded once, for a terminal. A command that no page can stand in for, such
as `watchbill serve`, stays a command.
"""

import re
from dataclasses import dataclass
from urllib.parse import quote

from markupsafe import Markup, escape


@dataclass(frozen=True)
class _Page:
    path: str
    name: str
    deed: str | None = None
    """What stands for "run this command", where that is more than opening the page."""


_RUN, _AUTOMATION = ("/runs/{}", "the run's page"), ("/automations/{}", "the automation's page")
_REVIEW, _RUNBOOK = ("/proposals/{}", "the proposal's page"), ("/runbooks/{}", "the runbook's page")
_OF_ONE = {
    "result": _Page(*_RUN),
    "cancel": _Page(*_RUN, "cancel the run"),
    "verdict": _Page(*_RUN, "give your verdict"),
    "why": _Page(*_AUTOMATION),
    "memory": _Page(*_AUTOMATION),
    "apply": _Page("/editor?id={}", "the editor"),
    "history": _Page("/runs?automation={}", "the list of its runs"),
    "run": _Page(*_AUTOMATION, "run it now"),
    "probe": _Page(*_AUTOMATION, "try it again"),
    "resume": _Page(*_AUTOMATION, "resume it"),
    **dict.fromkeys(("pending", "approve", "reject", "undo"), _Page(*_REVIEW)),
    "runbook cancel": _Page(*_RUNBOOK, "end the runbook"),
    "briefs show": _Page("/briefs/{}", "the brief's page"),
}
"""Commands that are followed by an id."""
_OF_ALL = {
    **dict.fromkeys(("history", "result", "cancel", "verdict"), "Runs"),
    **dict.fromkeys(("list", "why", "probe", "resume"), "Automations"),
    **dict.fromkeys(("pending", "approve", "reject"), "Decisions"),
    **dict.fromkeys(("runbook status", "runbook resume", "runbook cancel"), "Runbooks"),
    **dict.fromkeys(("guidance list", "guidance advise", "guidance retire"), "Guidance"),
    **dict.fromkeys(("preferences list", "preferences resume"), "Preferences"),
    "preferences rollback": "Preferences",
    "goal list": "Goals",
    "recovery status": "Recovery",
    "doctor": "Health",
    **{name: name.capitalize() for name in ("deliveries", "inbox", "briefs", "audit")},
}
_UNHALT = _Page("/", "Today", "lift the halt")

_CODE = re.compile(
    r"(?P<lead>\b(?:[Rr]un|[Uu]se|with) )?`(?P<quoted>[^`]+)`"
    r"|(?<=: )(?P<bare>watchbill [^\n`]*?)(?=\.?(?:\n|$)|\. )"
)
_ID = re.compile(r"\w[\w.:@-]*")


def with_code(text: str, run: str | None = None, automation: str | None = None) -> Markup:
    """Backticks mark code. `run` and `automation` are the ids that RUN and ID stand for."""
    meant, parts, done = {"RUN": run, "ID": automation, "FILE": None}, [], 0
    for found in _CODE.finditer(text):
        code, lead = found["quoted"] or found["bare"], found["lead"] or ""
        parts.append(escape(text[done : found.start()]))
        if page := _page_for(code, meant):
            starts_sentence = bool(re.search(r"(^|[.!?] |\n)\Z", text[: found.start()][-3:]))
            parts.append(_link(page, lead, starts_sentence=starts_sentence))
        else:
            parts.append(Markup("{}<code>{}</code>").format(lead, _with_id(code, run)))
        done = found.end()
    return Markup().join([*parts, text[done:]])


def _with_id(code: str, run: str | None) -> str:
    return re.sub(r"(?<= )RUN\b", run[:8], code) if run and code.startswith("watchbill ") else code


def _page_for(code: str, meant: dict[str, str | None]) -> _Page | None:
    program, *words = code.split() or [""]
    if program != "watchbill":
        return None
    if words == ["unhalt"]:
        return _UNHALT
    if words[::2] == ["approve", "--unverified"] and _ID.fullmatch(words[1]):
        return _Page(f"/review/{words[1]}#approve-unverified", "approve it unverified")
    for length in (2, 1):
        command, typed = " ".join(words[:length]), "".join(words[length : length + 1])
        subject = meant["ID"] if command == "apply" else meant.get(typed, typed)
        if (page := _OF_ONE.get(command)) and subject and _ID.fullmatch(subject):
            return _Page(page.path.format(quote(subject)), page.name, page.deed)
        if name := _OF_ALL.get(command):
            path = {"Decisions": "/proposals"}.get(name, f"/{name.lower()}")
            return _Page(path, f"the {name} page")
    return None


def _link(page: _Page, lead: str, *, starts_sentence: bool) -> Markup:
    before, words = "", page.name
    if lead == "with ":
        before = "on "
    elif lead:
        words = page.deed or f"open {page.name}"
    if starts_sentence and not before:
        words = words[0].upper() + words[1:]
    return Markup('{}<a href="{}">{}</a>').format(before, page.path, words)
