"""Recovery's jobs, and turning them on and off."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.recovery import owner, report
from watchbill.recovery.intents import Receipt
from watchbill.recovery.states import RunState
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Typed, go_to, render

router = APIRouter()


@router.get("/recovery")
def jobs(parts: Parts, read: Read) -> Response:
    return render(read, "recovery", status=owner.status(parts.engine), report=report)


@router.post("/recovery/enable")
def enable(
    parts: Parts,
    workspace: Annotated[Path, Form()],
    preset: Typed,
    name: Annotated[str | None, Form()] = None,
    retire_guidance: Annotated[bool, Form()] = True,
) -> Response:
    receipt = owner.enable(
        parts.engine, name, workspace=workspace, preset=preset, retire_guidance=retire_guidance
    )
    return _after(receipt, "turned-on")


@router.post("/recovery/{name}/preview")
def preview(parts: Parts, name: str) -> Response:
    return _after(owner.preview(parts.engine, name), "previewed")


@router.post("/recovery/{name}/disable")
def disable(parts: Parts, name: str) -> Response:
    owner.disable(parts.engine, name)
    return go_to("/recovery", "paused")


def _after(preview: Receipt, done: str) -> Response:
    """A preview that failed says why on its own page."""
    has_succeeded = preview.status is RunState.SUCCEEDED
    return go_to("/recovery", done) if has_succeeded else go_to(f"/runs/{preview.run_id}")
