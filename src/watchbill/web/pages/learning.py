"""Guidance, promotions, preferences and goals."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.automations.definitions.applied import Scope
from watchbill.learning.goals import owner as goals
from watchbill.learning.guidance import advice, candidates, rules
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.promotion import trials
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import go_to, render

router = APIRouter()

Typed = Annotated[str, Form()]


@router.get("/guidance")
def guidance(read: Read) -> Response:
    return render(
        read,
        "guidance",
        rules=rules.listed(read.tx, retired_too=True)[::-1],
        candidates=candidates.listed(read.tx),
        promotions=trials.listed(read.tx)[::-1],
    )


@router.post("/guidance")
def advise(parts: Parts, automation: Typed, text: Typed) -> Response:
    return go_to(f"/proposals/{advice.propose(parts.engine, automation, text).id}")


@router.post("/guidance/{id}/retire")
def retire(parts: Parts, id: str) -> Response:
    with parts.instance.ledger.write() as tx:
        rules.retire(tx, id)
    return go_to("/guidance", "retired")


@router.get("/preferences")
def profiles(read: Read) -> Response:
    return render(read, "preferences", profiles=preferences.profiles(read.tx))


@router.post("/preferences/pause")
def pause(
    parts: Parts, workspace: Typed, preset: Typed, paused: Annotated[bool, Form()]
) -> Response:
    with parts.instance.ledger.write() as tx:
        preferences.set_paused(tx, Scope(workspace, preset), paused=paused)
    return go_to("/preferences", "paused" if paused else "resumed")


@router.post("/preferences/roll-back")
def roll_back(parts: Parts, workspace: Typed, preset: Typed, key: Typed) -> Response:
    with parts.instance.ledger.write() as tx:
        preferences.roll_back(tx, Scope(workspace, preset), key)
    return go_to("/preferences", "rolled-back")


@router.get("/goals")
def all_goals(read: Read) -> Response:
    return render(read, "goals", goals=goals.listed(read.tx))


@router.post("/goals/{id}/close")
def close_goal(parts: Parts, id: str) -> Response:
    with parts.engine.write() as ctx:
        goals.close(ctx, id)
    return go_to("/goals", "ended")
