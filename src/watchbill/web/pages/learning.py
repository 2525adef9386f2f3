"""Guidance, promotions, preferences and goals."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Response

from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.resolve import resolve_scope
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.config.recovery import JobState
from watchbill.learning.goals import owner as goals
from watchbill.learning.guidance import advice, analyst, candidates, rules
from watchbill.learning.preferences import owner as preferences
from watchbill.learning.preferences.hypotheses import MAX_ACTIVE
from watchbill.learning.promotion import proposed, trials
from watchbill.recovery import owner as recovery
from watchbill.web.parts import Parts, Read
from watchbill.web.rendering import Typed, go_to, render

router = APIRouter()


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


@router.post("/guidance/draft")
def draft(parts: Parts, automation: Typed) -> Response:
    proposal = analyst.draft(parts.engine, Coordinator(parts.engine), automation)
    return go_to(f"/proposals/{proposal.id}")


@router.post("/guidance/{id}/retire")
def retire(parts: Parts, id: str) -> Response:
    with parts.instance.ledger.write() as tx:
        rules.retire(tx, id)
    return go_to("/guidance", "retired")


@router.post("/runs/{id}/promote")
def promote(parts: Parts, id: str, schedule: Typed) -> Response:
    with parts.engine.write() as ctx:
        return go_to(f"/proposals/{proposed.propose(ctx, id, schedule).id}")


@router.get("/preferences")
def profiles(parts: Parts, read: Read) -> Response:
    jobs = recovery.status(parts.engine).jobs
    return render(
        read,
        "preferences",
        profiles=preferences.profiles(read.tx),
        tended={Scope(job.workspace, job.preset) for job in jobs if job.state == JobState.ACTIVE},
        MOST_ACTIVE=MAX_ACTIVE,
    )


@router.post("/preferences/choose")
def choose(parts: Parts, workspace: Typed, preset: Typed, preference: Typed) -> Response:
    with parts.engine.write() as ctx:
        scope = resolve_scope(Path(workspace), preset, ctx.config)
        proposal = preferences.choose(ctx, scope, preference).proposal_id
    return go_to(f"/proposals/{proposal}") if proposal else go_to("/preferences", "in-use")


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


@router.post("/goals/{id}/reject")
def stop_responding(parts: Parts, id: str) -> Response:
    with parts.engine.write() as ctx:
        goals.reject(ctx, id)
    return go_to("/goals", "cancelled")


@router.post("/goals/{id}/close")
def close_goal(parts: Parts, id: str) -> Response:
    with parts.engine.write() as ctx:
        goals.close(ctx, id)
    return go_to("/goals", "ended")
