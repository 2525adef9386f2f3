"""The heartbeat: a system-owned automation that goes through one checklist file."""

import re
from contextlib import suppress
from datetime import timedelta

from watchbill.automations.definitions.definition import Sealed, seal
from watchbill.automations.definitions.form import AutomationForm
from watchbill.automations.definitions.resolve import Draft
from watchbill.automations.engine import Engine
from watchbill.automations.executors.reports import AS_BEFORE
from watchbill.automations.incidents import incidents
from watchbill.automations.operations.system import SystemOwner
from watchbill.automations.states import AutomationState
from watchbill.base.errors import BadInput, Refused
from watchbill.base.userfiles import Source, read_text, user_path
from watchbill.config.automations import Overlap

MAX_CHECKLIST_BYTES = 64 * 1024
ALL_WELL = "HEARTBEAT_OK"
REPEAT_AFTER = timedelta(days=1)

_OWNER = SystemOwner("heartbeat")
_PAUSED = "heartbeat-paused"
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_NO_ITEM = re.compile(r"#.*|[-*_=\s]*|(?:[-*+]|\d+[.)])\s*(?:\[[ xX]?\])?|```\w*")
"""A heading, a blank line or a rule, an empty bullet, or a fence."""


def wanted(engine: Engine) -> Sealed | None:
    """The definition that the configuration and checklist call for. None means none or empty."""
    instance = engine.instance
    settings = instance.config.latest().heartbeat
    if settings is None:
        return None
    file = instance.home.path / user_path(settings.checklist)
    checklist = _COMMENT.sub("", read_text(file, MAX_CHECKLIST_BYTES)).strip()
    if all(_NO_ITEM.fullmatch(line.strip()) for line in checklist.splitlines()):
        return None
    timing = {"every", "active_hours", "timezone"}
    written = {
        "id": _OWNER.name,
        "prompt": f"Go through this checklist.\n\n{checklist}\n\nIf nothing needs the owner's"
        f" attention, answer exactly {ALL_WELL}. Otherwise say briefly what does. If that is"
        f" just what the last report said, and no worse, answer exactly {AS_BEFORE}.",
        "remember_last": True,
        "schedule": settings.model_dump(include=timing),
        "overlap": Overlap.QUEUE_ONE,
        "suppress_exact": [ALL_WELL],
        **{key: value for key, value in settings if key not in {*timing, "checklist"}},
    }
    source = Source("[heartbeat] in config.toml")
    draft = Draft(source.validate(AutomationForm, written), source, file.parent)
    definition = engine.resolve(draft)[0].definition
    work = definition.work.model_copy(update={"repeat_after": REPEAT_AFTER})
    return seal(definition.model_copy(update={"work": work}))


def reconcile(engine: Engine) -> None:
    """Follow the checklist. An empty one pauses it, and so does one that opens an incident."""
    try:
        sealed, is_usable = wanted(engine), True
    except (BadInput, Refused):
        sealed, is_usable = None, False
    with suppress(BadInput, Refused), engine.write() as ctx:
        incident = incidents.unresolved(ctx.tx, [_OWNER.name]).get(_OWNER.name)
        was_usable = incident is None or incident.code != _PAUSED
        if is_usable and not was_usable:
            incidents.resolve(ctx, _OWNER.name)
        elif was_usable and not is_usable:
            remedy = "Its checklist or its settings cannot be used. `watchbill doctor` says why."
            incidents.report_undefined(ctx, _OWNER.name, _PAUSED, remedy)
        if sealed:
            _OWNER.reconcile(ctx, sealed, AutomationState.ACTIVE)
            return
        for own in _OWNER.states(ctx.tx):
            _OWNER.pause(ctx, own.id, digest=own.digest, version=own.version)
