"""Approving and rejecting a run's work. A refusal changes nothing, and the work goes on waiting."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.engine import Engine
from watchbill.base.errors import Refused
from watchbill.base.failures import Failed
from watchbill.changes import store
from watchbill.changes.checks.verifier import Verifier
from watchbill.changes.decisions import WorkState
from watchbill.changes.held_calls import CallState
from watchbill.changes.landing import branches, commits
from watchbill.changes.landing.branches import Move, Moved
from watchbill.changes.project import Project
from watchbill.changes.store import Held
from watchbill.changes.trees import Tree
from watchbill.changes.work import Check, Work, trailers
from watchbill.config.automations import Land
from watchbill.config.sandbox import OFF
from watchbill.policy import owners, proposals
from watchbill.policy.proposals import ProposalState
from watchbill.review import calls, cases, lookup, publishing, undoing, upkeep
from watchbill.review.cases import Case
from watchbill.sandbox import selection
from watchbill.sandbox.planning import configured

_TRIES = 3
"""The base can move again while the merged result is checked."""


def approve(
    engine: Engine,
    work: Work,
    *,
    digest: str | None,
    unverified: bool,
    leave_out: Collection[int] = (),
    waiting_calls: int | None = None,
    past_failure: bool = True,
) -> Held:
    """`waiting_calls` is how many the owner saw waiting. A call that fails holds back those after
    it, and the same request sent twice must not release them. So a request that may be a repeat
    goes `past_failure` only with that count.
    """
    with cases.opened(engine, work) as case:
        calls.require_known(case, leave_out)
        if waiting_calls not in (None, len(case.held.waiting_calls)):
            return case.held
        if waiting_calls is None and not past_failure and _has_failed_call(case.held):
            return case.held
        if _is_open(case, digest):
            if case.work.unverified and not unverified:
                message = f"The check of {work.short_id} did not pass ({case.work.check_words})."
                remedy = f"To land it all the same: watchbill approve {work.short_id} --unverified"
                raise Refused("unverified", message, remedy)
            if case.work.branch:
                _land(case, case.work.branch.name, checking=not unverified)
            is_on_host = case.held.progress.pull_request is not None
            case.settle(WorkState.LANDED, publishing.MERGED if is_on_host else None)
        upkeep.attend(case)
        if _has_open_calls(case, digest):
            calls.make(case, leave_out)
        return case.held


def reject(engine: Engine, work: Work, reason: str | None) -> Held:
    with cases.opened(engine, work) as case:
        if _is_open(case, None):
            undoing.reject(case, reason)
        elif _has_open_calls(case, None):
            with case.writing() as ctx:
                store.close_calls(ctx.tx, case.held, ProposalState.REJECTED, reason)
        upkeep.attend(case)
        return case.held


def _is_open(case: Case, digest: str | None) -> bool:
    """Whether it is still to be decided, by this owner and as it was shown."""
    case.catch_up()
    if case.held.state is WorkState.WAITING:
        with suppress(Refused):
            publishing.ask_remote(case)
    return case.held.state is WorkState.WAITING and _is_as_shown(case, digest)


def _has_failed_call(held: Held) -> bool:
    return any(call.state in (CallState.FAILED, CallState.UNKNOWN) for call in held.calls)


def _has_open_calls(case: Case, digest: str | None) -> bool:
    """Its changes may have landed earlier: by hand, or before a crash or a call that failed."""
    has_landed = case.held.state is WorkState.LANDED
    return has_landed and bool(case.held.calls) and _is_as_shown(case, digest)


def _is_as_shown(case: Case, digest: str | None) -> bool:
    with case.engine.write() as ctx:
        owners.require_paired(ctx.tx)
        if not (case.held.proposal_id and store.is_offered(ctx.tx, case.held)):
            return True
        proposal = proposals.confirm(ctx.tx, case.held.proposal_id, digest)
    if proposal.change and proposal.state is ProposalState.PENDING:
        case.held = replace(case.held, work=Work.model_validate(proposal.change.payload))
    return proposal.state is ProposalState.PENDING


def _land(case: Case, name: str, *, checking: bool) -> None:
    if not case.is_here:
        raise lookup.not_here(case.work)
    if branches.tip(case.repository, name) not in (None, case.change.after):
        raise publishing.altered(name)
    merge = _merge_on_host if case.work.land is Land.PULL_REQUEST else _merge_here
    for _ in range(_TRIES - 1):
        with suppress(Moved):
            return merge(case, checking)
    return merge(case, checking)


def _merge_here(case: Case, checking: bool) -> None:
    plan = case.target.merging(case.change, _merge_message(case.work))
    plan.require_free()
    if checking:
        _check(case, plan.move)
    case.note(landing=plan.move)
    plan.carry_out(f"watchbill approve {case.work.short_id}")


def _merge_on_host(case: Case, checking: bool) -> None:
    """The host makes the merge, so its rules for the branch hold."""
    publishing.publish(case)
    target = case.target
    publishing.fetch_base(case)
    plan = target.merging(case.change, _merge_message(case.work), onto=target.upstream())
    if checking:
        _check(case, plan.move)
        publishing.fetch_base(case)
        if target.upstream() != plan.move.before:
            raise Moved(target.name)
    publishing.merge(case)
    with suppress(Refused):
        publishing.fetch_base(case)
        target.catch_up(f"watchbill approve {case.work.short_id}")


def _merge_message(work: Work) -> str:
    return f"Merge: {work.title}\n\n{trailers(work.job, work.run_id)}\n"


def _check(case: Case, move: Move) -> None:
    """Unless the result is just what the run verified."""
    merged, verified = (commits.files_of(case.repository, m.after) for m in (move, case.change))
    for check in case.work.checks if merged != verified else ():
        if failure := case.engine.pool.call(_failure(case, case.definition, check, move)):
            message = f"{case.target.name} has moved, and with this change merged {failure}"
            remedy = (
                "Nothing was changed. Reject it, or to land it without that check:"
                f" watchbill approve {case.work.short_id} --unverified"
            )
            raise Refused("merged-check-failed", message, remedy)


async def _failure(case: Case, definition: Definition, check: Check, move: Move) -> str | None:
    instance, job, workspace = case.engine.instance, definition.work, Path(case.work.workspace)
    assert isinstance(job, AgentWork)
    secrets = instance.secrets()
    project = Project(
        checkout=workspace,
        home=instance.home,
        sandbox=job.sandbox or configured(instance.home, workspace),
        run_id=case.work.run_id,
        secrets=secrets,
        env={**secrets.passed(job.pass_env), "WATCHBILL_LAST_SUCCESS_AT": ""},
        setup=job.setup,
        commands_outside=job.commands_outside,
    )
    try:
        async with asyncio.timeout(check.timeout.total_seconds()):
            if project.sandbox != OFF:
                await selection.proven()
            verifier = Verifier(project, check.command, check.protect)
            found = await verifier.verify(Tree(workspace, move.before), Tree(workspace, move.after))
    except TimeoutError:
        return "the check ran out of time."
    except Failed as error:
        return f"the check could not be run. {secrets.redact(error.failure.message)}"
    output = (found.with_base_files or found).output.strip()[-2000:]
    return None if found.verified else f"the check does not pass ({found.summary}).\n{output}\n"
