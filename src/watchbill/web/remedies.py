"""Watchbill's own sentences in the console: a command becomes a button, or a link to its page.

Errors and findings are worded once, for a terminal. A command that no page can stand in for, such
as `watchbill serve`, stays a command.
"""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote

from markupsafe import Markup, escape


@dataclass(frozen=True)
class _Page:
    path: str
    name: str
    deed: str | None = None
    """What stands for "run this command", where that is more than opening the page."""
    action: str | None = None
    """Where a button posts, if the deed needs no more than that."""


_RUN, _AUTOMATION = ("/runs/{}", "the run's page"), ("/automations/{}", "the automation's page")
_REVIEW, _RUNBOOK = ("/proposals/{}", "the proposal's page"), ("/runbooks/{}", "the runbook's page")
_OF_ONE = {
    "result": _Page(*_RUN),
    "cancel": _Page(*_RUN, "cancel the run", "/runs/{}/cancel"),
    "verdict": _Page("/runs/{}#verdict", "the run's page", "give your verdict"),
    "promote": _Page("/runs/{}#promote", "choose a schedule"),
    "why": _Page(*_AUTOMATION),
    "memory": _Page("/automations/{}#memory", "its memory"),
    "apply": _Page("/editor?id={}", "the editor"),
    "history": _Page("/runs?automation={}", "the list of its runs"),
    "run": _Page(*_AUTOMATION, "run it now", "/automations/{}/run"),
    "run --continue": _Page(*_RUN),
    "probe": _Page(*_AUTOMATION, "try it again", "/automations/{}/probe"),
    "resume": _Page(*_AUTOMATION, "resume it", "/automations/{}/resume"),
    **dict.fromkeys(("pending", "approve", "reject", "undo"), _Page(*_REVIEW)),
    "runbook cancel": _Page(*_RUNBOOK, "end the runbook"),
    "briefs show": _Page("/briefs/{}", "the brief's page"),
    "channel test": _Page("/health", "the Health page", "test the channel", "/channels/{}/test"),
}
"""Commands that are followed by an id."""
_OF_ALL = {
    **dict.fromkeys(("history", "result", "cancel", "verdict"), "Runs"),
    **dict.fromkeys(("list", "why", "probe", "resume"), "Automations"),
    **dict.fromkeys(("pending", "approve", "reject"), "Decisions"),
    **dict.fromkeys(("runbook status", "runbook resume", "runbook cancel"), "Runbooks"),
    **dict.fromkeys(("guidance", "promotions"), "Guidance"),
    "goal list": "Goals",
    "doctor": "Health",
    **{name: name.capitalize() for name in ("deliveries", "inbox", "briefs", "audit")},
    **{name: name.capitalize() for name in ("preferences", "recovery")},
}
_DIFF = _Page("/review/{}#changes", "the review of its work")
_UNHALT = _Page("/", "Today", "lift the halt", "/unhalt")

_CODE = re.compile(
    r"(?P<lead>\b(?:[Rr]un|[Uu]se|with) )?`(?P<quoted>[^`]+)`"
    r"|(?<=: )(?P<bare>watchbill [^\n`]*?)(?=\.?(?:\n|$)|\. )"
)
_ID = re.compile(r"\w[\w.:@-]*")


def with_code(
    text: str, run: str = "", automation: str = "", *, here: str = "", acts: bool = False
) -> Markup:
    """Backticks mark code. `run` and `automation` are the ids that RUN and ID stand for.

    `here` is the page that it is shown on. Only text that no model had a part in may have `acts`,
    which gives it buttons.
    """
    meant, parts, done = {"RUN": run, "ID": automation, "FILE": ""}, [], 0
    for found in _CODE.finditer(text):
        code, lead = found["quoted"] or found["bare"], found["lead"] or ""
        parts.append(escape(text[done : found.start()]))
        if page := _page_for(code, meant):
            starts_sentence = bool(re.search(r"(^|[.!?] |\n)\Z", text[: found.start()][-3:]))
            way = _button(page, lead) if acts and page.action else _link(page, lead, here)
            parts.append(way.shown(starts_sentence=starts_sentence))
        else:
            parts.append(Markup("{}<code>{}</code>").format(lead, code))
        done = found.end()
    return Markup().join([*parts, text[done:]])


def _page_for(code: str, meant: dict[str, str]) -> _Page | None:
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
        page = _DIFF if words[::2] == ["result", "--diff"] and length == 1 else _OF_ONE.get(command)
        if page and subject and _ID.fullmatch(subject):
            if page.action and len(words) > length + 1:  # With options, it is another deed.
                page = _Page(page.path, page.name)
            action = page.action and page.action.format(quote(subject))
            return replace(page, path=page.path.format(quote(subject)), action=action)
        if typed == "RUN" and meant["ID"]:
            return _page_for(f"watchbill history {meant['ID']}", meant)
        if name := _OF_ALL.get(command):
            path = {"Decisions": "/proposals"}.get(name, f"/{name.lower()}")
            return _Page(path, f"the {name} page")
    return None


@dataclass(frozen=True)
class _Way:
    """What takes a command's place in its sentence."""

    before: str
    words: str
    around: Markup

    def shown(self, *, starts_sentence: bool) -> Markup:
        is_first = starts_sentence and not self.before
        words = self.words[0].upper() + self.words[1:] if is_first else self.words
        return self.before + self.around.format(words)


def _button(page: _Page, lead: str) -> _Way:
    button = Markup('<button form="deed" formaction="{}">{{}}</button>').format(page.action)
    return _Way("with " if lead == "with " else "", str(page.deed), button)


def _link(page: _Page, lead: str, here: str) -> _Way:
    before, is_order = "on " if lead == "with " else "", lead not in ("", "with ")
    is_this_run = page.path.startswith("/runs/") and here.startswith(page.path)  # By a short id.
    if is_this_run or page.path in (here, here.partition("?")[0]):
        return _Way(
            before, (page.deed or "see this page") if is_order else "this page", Markup("{}")
        )
    words = (page.deed or f"open {page.name}") if is_order else page.name
    return _Way(before, words, Markup('<a href="{}">{{}}</a>').format(page.path))
