"""The heartbeat: a system-owned automation that goes through one checklist file."""

import re
from contextlib import suppress

from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.definitions.form import AutomationForm
from watchbill.automations.definitions.resolve import Draft
from watchbill.automations.engine import Engine
from watchbill.automations.operations.system import SystemOwner
from watchbill.automations.states import AutomationState
from watchbill.base.errors import BadInput, Refused
from watchbill.base.userfiles import Source, read_text, user_path
from watchbill.config.automations import Overlap

MAX_CHECKLIST_BYTES = 2048
ALL_WELL = "HEARTBEAT_OK"

_OWNER = SystemOwner("heartbeat")
_NO_ITEM = re.compile(r"\s*(#.*|[-*+]\s*(\[[ xX]?\])?)?\s*")
"""A blank line, a heading or an empty bullet."""


def wanted(engine: Engine) -> Sealed | None:
    """The definition that the configuration and checklist call for. None means none or empty."""
    instance = engine.instance
    settings = instance.config.latest().heartbeat
    if settings is None:
        return None
    file = instance.home.path / user_path(settings.checklist)
    checklist = read_text(file, MAX_CHECKLIST_BYTES).strip()
    if all(_NO_ITEM.fullmatch(line) for line in checklist.splitlines()):
        return None
    timing = {"every", "active_hours", "timezone"}
    written = {
        "id": _OWNER.name,
        "prompt": f"Go through this checklist.\n\n{checklist}\n\nIf nothing needs the owner's"
        f" attention, answer exactly {ALL_WELL}. Otherwise say briefly what does.",
        "schedule": settings.model_dump(include=timing),
        "overlap": Overlap.QUEUE_ONE,
        "suppress_exact": [ALL_WELL],
        **{key: value for key, value in settings if key not in {*timing, "checklist"}},
    }
    source = Source("[heartbeat] in config.toml")
    return engine.resolve(Draft(source.validate(AutomationForm, written), source, file.parent))[0]


def reconcile(engine: Engine) -> None:
    """Follow the checklist. One that is empty or cannot be used pauses it; `doctor` says why."""
    try:
        sealed = wanted(engine)
    except (BadInput, Refused):
        sealed = None
    with suppress(BadInput, Refused), engine.write() as ctx:
        if sealed:
            _OWNER.reconcile(ctx, sealed, AutomationState.ACTIVE)
            return
        for own in _OWNER.states(ctx.tx):
            _OWNER.pause(ctx, own.id, digest=own.digest, version=own.version)
