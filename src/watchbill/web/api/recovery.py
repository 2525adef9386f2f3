"""Recovery's jobs."""

from pathlib import Path

from fastapi import APIRouter

from watchbill.recovery import owner
from watchbill.recovery.intents import Receipt
from watchbill.web.api.bodies import Body
from watchbill.web.parts import Parts

router = APIRouter()


class Enabling(Body):
    workspace: Path
    preset: str = "default"
    name: str | None = None
    """By default, that of the workspace's job."""
    retire_guidance: bool = True


@router.get("/recovery")
def show_recovery(parts: Parts) -> owner.Status:
    return owner.status(parts.engine)


@router.post("/recovery/enable")
def enable_recovery(parts: Parts, body: Enabling) -> Receipt:
    """It is on if the receipt, which is that of its preview, says that it succeeded."""
    return owner.enable(
        parts.engine,
        body.name,
        workspace=body.workspace,
        preset=body.preset,
        retire_guidance=body.retire_guidance,
    )


@router.post("/recovery/{name}/preview")
def preview_recovery(parts: Parts, name: str) -> Receipt:
    return owner.preview(parts.engine, name)


@router.post("/recovery/{name}/disable")
def disable_recovery(parts: Parts, name: str) -> owner.Status:
    return owner.disable(parts.engine, name)
