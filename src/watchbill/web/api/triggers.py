"""Starting work now. The two `trigger` routes are all that a trigger token can reach.

The `webhook` route takes no token. Its operation checks the sender's signature.
"""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request
from starlette.responses import JSONResponse

from watchbill.automations.events import webhooks
from watchbill.automations.operations import triggers
from watchbill.automations.operations.triggers import Triggered
from watchbill.automations.runs.history import FullRun
from watchbill.automations.states import Mode
from watchbill.learning.goals import events
from watchbill.learning.goals.events import Accepted
from watchbill.web.api.bodies import Body
from watchbill.web.parts import Parts

router = APIRouter()

_ANY_TEXT = {
    "requestBody": {
        "description": "Untrusted data: any UTF-8 text of up to 1 MiB, or 64 KiB for a goal.",
        "content": {"*/*": {"schema": {"type": "string"}}},
    }
}


async def _payload(request: Request) -> str:
    return webhooks.decoded(await request.body())


async def _as_sent(request: Request) -> webhooks.Request:
    return webhooks.Request(dict(request.headers), await request.body())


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


@router.post(
    "/automations/{id}/webhook",
    status_code=202,
    response_model=Triggered,
    responses={200: {"description": "A handshake, or an event that `events` does not list."}},
    openapi_extra=_ANY_TEXT | {"security": [{}]},
)
def receive_webhook(
    parts: Parts, id: str, sent: Annotated[webhooks.Request, Depends(_as_sent)]
) -> JSONResponse:
    """Signed as the sender that `[on]` names signs its requests."""
    answer = triggers.on_webhook(parts.engine, id, sent)
    if isinstance(answer, webhooks.Handshake):
        return JSONResponse(answer.body, headers=answer.headers)
    return JSONResponse(answer.model_dump(), 202 if isinstance(answer, Triggered) else 200)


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
    """Queue the one run that tries a stopped automation again."""
    return triggers.probe_now(parts.engine, id, key)
