"""Starting work now. The two `trigger` routes are all that a trigger token can reach."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request

from watchbill.automations.operations import triggers
from watchbill.automations.operations.triggers import Triggered
from watchbill.automations.runs.history import FullRun
from watchbill.automations.states import Mode
from watchbill.base.errors import BadInput
from watchbill.learning.goals import events
from watchbill.learning.goals.events import Accepted
from watchbill.web.api.bodies import Body
from watchbill.web.parts import Parts

router = APIRouter()

_ANY_TEXT = {
    "requestBody": {
        "description": "Untrusted data: any UTF-8 text of up to 64 KiB, such as JSON.",
        "content": {"*/*": {"schema": {"type": "string"}}},
    }
}


async def _payload(request: Request) -> str:
    try:
        return (await request.body()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("not-utf-8", "The event is not UTF-8 text.", "Send it as UTF-8.") from None


Payload = Annotated[str, Depends(_payload)]
Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="The same key again starts nothing more."),
]


class RunRequest(Body):
    preview: bool = False


@router.post("/automations/{id}/trigger", status_code=202, openapi_extra=_ANY_TEXT)
def trigger_automation(parts: Parts, id: str, payload: Payload, key: Key = None) -> Triggered:
    return triggers.on_event(parts.engine, id, payload, key)


@router.post("/goals/{id}/trigger", status_code=202, openapi_extra=_ANY_TEXT)
def trigger_goal(parts: Parts, id: str, payload: Payload, key: Key = None) -> Accepted:
    return events.notify(parts.engine, id, payload, key)


@router.post("/automations/{id}/run", status_code=202)
def run_automation(
    parts: Parts, id: str, body: RunRequest | None = None, key: Key = None
) -> FullRun:
    """Queue a run for the daemon, even of a paused automation."""
    mode = Mode.PREVIEW if body and body.preview else Mode.PRODUCTION
    return triggers.run_now(parts.engine, id, mode, key)


@router.post("/automations/{id}/probe", status_code=202)
def probe_automation(parts: Parts, id: str, key: Key = None) -> FullRun:
    """Queue the one run that tests an open circuit."""
    return triggers.probe_now(parts.engine, id, key)
