"""Filling in a template, inside the frame that every page has."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Form
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.responses import HTMLResponse, RedirectResponse, Response

from watchbill.automations.incidents import incidents
from watchbill.automations.views import timeline
from watchbill.automations.views.endings import outcome_words
from watchbill.base.phrases import count, words
from watchbill.delivery import inbox
from watchbill.delivery.links import page_of
from watchbill.learning.promotion import trials
from watchbill.learning.promotion.trials import Trial
from watchbill.ledger import duty
from watchbill.policy import halt, proposals
from watchbill.policy.halt import Halt
from watchbill.runbooks.operations import overview
from watchbill.web import assets, audit_lines, charts, formatting, patches, prose, remedies, steps
from watchbill.web.parts import Reading

MOST_COUNTED = 100

Typed = Annotated[str, Form()]
Back = Typed
"""The page that a form was on."""

_FILTERS = (
    *(audit_lines.audit_line, patches.grouped, patches.patch_lines, steps.call_summary),
    *(prose.markdown, prose.spelt_out, prose.indented, prose.excerpt, formatting.unmarked),
    *(formatting.tone, words, formatting.dollars, formatting.number, formatting.requester),
    *(formatting.clock_time, formatting.clock_date, formatting.relative, formatting.duration),
    *(formatting.seconds, charts.hour_marks, charts.lane_words, charts.length_of),
    *(incidents.queue_of, outcome_words),
)
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")
_SETTLED_AT = {
    **dict.fromkeys(("circuit-open", "incident-open"), "/incidents"),
    **dict.fromkeys(("dead-letters", "deliveries-unknown", "notices-pending"), "/deliveries"),
    **dict.fromkeys(("deliveries-blocked", "deliveries-unrouted"), "/deliveries"),
    **dict.fromkeys(("deliveries-waiting", "channel-failing"), "/deliveries"),
}
"""By the code of a finding, the page whose buttons answer it."""
_DONE = {
    "approved": "Approved.",
    "rejected": "Rejected.",
    "applied": "Applied.",
    "saved": "Saved.",
    "call-failed": "A held call did not succeed. The list of calls says how each went.",
    "undone": "Undone.",
    "judged": "Your verdict is recorded.",
    "noted": "Noted.",
    "read": "Marked as read.",
    "paused": "Paused.",
    "resumed": "Resumed.",
    "queued": "Queued for the daemon.",
    "cancelled": "It was told to stop.",
    "answered": "Answered. The work can go on.",
    "revising": "Your idea is recorded. The runbook stays paused until it is revised.",
    "ended": "Ended.",
    "marked": "Your mark is recorded.",
    "retired": "Retired.",
    "in-use": "Later runs get this style.",
    "released": "Its conversations are free.",
    "turned-on": "Recovery is on.",
    "previewed": "Previewed. Nothing was changed.",
    "rolled-back": "Rolled back.",
    "given-up": "It will not be sent.",
    "tested": "The channel took the test message.",
    "halted": "Halted. Running work is being cancelled.",
    "unhalted": "The halt is lifted.",
}


@dataclass(frozen=True)
class Frame:
    halt: Halt | None
    on_duty: bool
    waiting: int
    unread: int
    trials: Mapping[str, Trial]


def render(read: Reading, template: str, **shown: object) -> Response:
    request, tx = read.request, read.tx
    on_trial = trials.under_way(tx)
    canaries = sum(trial.awaits_verdict for trial in on_trial.values())
    frame = Frame(
        trials=on_trial,
        halt=halt.current(tx),
        on_duty=duty.current(tx).is_alive(tx.now),
        waiting=len(proposals.pending(tx)) + overview.count_asking(tx) + canaries,
        unread=inbox.count_unread(tx, MOST_COUNTED),
    )
    query = {name: value for name, value in request.query_params.items() if name != "done"}

    def here(**changes: object) -> str:
        kept = {name: value for name, value in (query | changes).items() if value}
        return f"{quote(request.scope['path'])}?{urlencode(kept)}".rstrip("?")

    done = _DONE.get(request.query_params.get("done", ""))
    context = {"frame": frame, "now": tx.now, "csrf": request.state.csrf, "done": done}
    page = templates().get_template(f"{template}.html")
    return HTMLResponse(page.render(**context, here=here, **shown))


def entrance() -> Response:
    """The page that holds nothing, and whose script asks for the real one with the key."""
    return HTMLResponse(templates().get_template("enter.html").render())


def go_to(page: str, done: str | None = None) -> Response:
    """End a change by showing a page, so that reloading repeats nothing."""
    page = page if _OWN_PAGE.fullmatch(page) else "/"
    note = f"{'&' if '?' in page else '?'}done={done}" if done else ""
    return RedirectResponse(page + note, 303)


def _sentence(*, acts: bool) -> Callable[..., Markup]:
    @pass_context
    def show(page: Context, text: str, run: str = "", automation: str = "") -> Markup:
        here = page["here"]() if "here" in page else ""
        return remedies.with_code(text, run, automation, here=here, acts=acts)

    return show


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("watchbill.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS} | {"counted": count}
    environment.filters |= {"with_code": _sentence(acts=False), "remedy": _sentence(acts=True)}
    environment.globals |= {
        "asset": assets.asset,
        "page_of": page_of,
        "CELL": timeline.CELL,
        "MOST_COUNTED": MOST_COUNTED,
        "SETTLED_AT": _SETTLED_AT,
        "HEALTH_PAGES": ("Health", "Incidents", "Deliveries", "Recovery", "Audit"),
        "LEARNING_PAGES": ("Guidance", "Preferences", "Goals"),
    }
    return environment
