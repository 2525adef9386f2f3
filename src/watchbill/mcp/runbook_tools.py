"""The nine tools for runbooks. No argument of theirs is an approval, a path or a workspace."""

from pathlib import Path
from typing import Any

from pydantic import Field

from watchbill.base.records import Form, Name
from watchbill.mcp.tool import Call, Tool
from watchbill.runbooks import fence
from watchbill.runbooks.model.requests import Checkpoint, Finish, Pause
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import checkpoints, finishing, lookup, pauses, resumes, start
from watchbill.runbooks.operations.handle import RunbookHandle


class OfRunbook(Form):
    run_id: Name


class Draft(OfRunbook):
    text: str | None = Field(
        None,
        description="The whole draft: prose, and one fenced JSON block tagged runbook-contract."
        " Leave it out to get a template.",
    )


class RevisionDraft(OfRunbook):
    text: str = Field(description="The whole revised draft, with the complete contract.")


class Lookup(Form):
    run_id: Name | None = Field(None, description="Default: this workspace's latest runbook.")


class CheckpointOf(Checkpoint, OfRunbook):
    pass


class PauseOf(Pause, OfRunbook):
    pass


class FinishOf(Finish, OfRunbook):
    pass


def _handle(call: Call, run_id: str | None) -> RunbookHandle:
    return lookup.by_id(call.assembly.instance, Path(call.scope.workspace), run_id)


def _status(call: Call, asked: Lookup) -> Status:
    return _handle(call, asked.run_id).status()


def _checkpoint(call: Call, given: CheckpointOf) -> Status:
    request = Checkpoint.model_validate(given.model_dump(exclude={"run_id"}))
    with fence.as_last_call(call.assembly.instance):
        return checkpoints.checkpoint(_handle(call, given.run_id), request, call.cancel)


def _pause(call: Call, given: PauseOf) -> Status:
    with fence.as_last_call(call.assembly.instance):
        return pauses.pause(_handle(call, given.run_id), given)


def _finish(call: Call, given: FinishOf) -> Status:
    with fence.as_last_call(call.assembly.instance):
        return finishing.finish(_handle(call, given.run_id), given, call.cancel)


TOOLS: list[Tool[Any]] = [
    Tool(
        "runbook_draft",
        "Write the draft of a runbook: a contract for a long task, which the owner must approve"
        " before work begins. With no text, this writes a template for you to read and fill in.",
        Draft,
        lambda call, given: start.draft(_handle(call, given.run_id), given.text),
    ),
    Tool(
        "runbook_prepare",
        "Freeze the draft and get a challenge. Show the owner the plan and the line in `next`, and"
        " end your turn. Only they can approve, and any edit to the draft voids the challenge.",
        OfRunbook,
        lambda call, given: start.prepare(_handle(call, given.run_id)),
    ),
    Tool(
        "runbook_begin",
        "Begin a runbook that the owner has approved.",
        OfRunbook,
        lambda call, given: start.begin(_handle(call, given.run_id)),
    ),
    Tool(
        "runbook_checkpoint",
        "Close the active milestone. Watchbill runs the approved checks itself, and refuses unless"
        " they pass. Changing a protected file pauses the runbook.",
        CheckpointOf,
        _checkpoint,
    ),
    Tool(
        "runbook_request_instruction",
        "Pause for the owner: on a major change of course, a better way, or a blocker. Afterwards"
        " only reading is allowed. Stop your jobs and subagents, tell the owner the reason, the"
        " options, your recommendation and the exact lines in `next`, and end your turn.",
        PauseOf,
        _pause,
    ),
    Tool(
        "runbook_revision_draft",
        "After the owner's RUNBOOK REVISE, replace the revision draft and put it to them. This is"
        " the only way to change the contract. The runbook stays paused.",
        RevisionDraft,
        lambda call, given: resumes.draft_revision(_handle(call, given.run_id), given.text),
    ),
    Tool(
        "runbook_resume",
        "Go on after the owner has answered a pause: learn their choice, the plan now in force,"
        " and which files changed meanwhile. It is refused until they have answered.",
        OfRunbook,
        lambda call, given: resumes.take_up(_handle(call, given.run_id)),
    ),
    Tool(
        "runbook_finish",
        "Ask the Finish Gate. The work is done only if it answers finished: true. Otherwise it"
        " gives every reason. Afterwards this conversation can change nothing more.",
        FinishOf,
        _finish,
    ),
    Tool(
        "runbook_status",
        "Say where a runbook stands, and what to do next. RUNBOOK.md in its folder has the terms.",
        Lookup,
        _status,
        read_only=True,
    ),
]
