"""The analyst: one run that drafts advice from the misses and the owner's comments.

It runs as a preview, so it has no tools, draws on the previews' budget, delivers nothing and is
never evidence. It uses the automation's own model, which has seen all of this text before bar the
comments. What it writes is only ever a proposal.
"""

from datetime import timedelta

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Definition, Sealed, seal
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.executors.prompts import untrusted
from watchbill.automations.runs import history
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import Mode, RunStatus, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.config.policy import Initiator
from watchbill.learning import verdicts
from watchbill.learning.guidance import advice, candidates
from watchbill.learning.guidance.candidates import Candidate
from watchbill.learning.proofs import Proof
from watchbill.ledger import Tx
from watchbill.policy import audit, grants
from watchbill.policy.proposals import Proposal

ID = "guidance:analyst"
"""No automation can have this id, because of the colon."""

_MISSES_SHOWN = 5
_CHARACTERS_SHOWN = 1500
_SHORTEST_TIMEOUT = timedelta(minutes=2)
_REQUEST = (
    "Write advice that would help the same agent do this task as the owner wants next time. Go by"
    " the owner's comments above all. Use at most five short sentences, addressed to the agent."
    " Do not do the task. Answer with the advice alone."
)


def draft(engine: Engine, coordinator: Coordinator, typed: str) -> Proposal:
    with engine.instance.ledger.read() as tx:
        candidate = candidates.require(tx, typed)
        sealed = _definition(tx, candidate)

    def submit(ctx: WriteContext, requester: str) -> str:
        definitions.save(ctx.tx, [sealed])
        grants.give(ctx.tx, [sealed.definition.grant(Initiator.FOREGROUND)], audit.OWNER)
        return requests.submit(
            ctx,
            sealed.definition,
            sealed.digest,
            trigger=Trigger.SYSTEM,
            mode=Mode.PREVIEW,
            requester=requester,
        )

    run = coordinator.run_in_foreground(ID, submit)
    by_hand = f'Or write it yourself: watchbill guidance advise {candidate.automation_id} "..."'
    if run.status is not RunStatus.SUCCEEDED and (found := run.diagnostic):
        raise Refused(
            found.code, f"The analyst failed. {found.message}", f"{found.remedy} {by_hand}"
        )
    if not run.output.strip():
        message = f"The analyst's answer, in the run {run.run_id[:8]}, is empty."
        raise Refused("no-advice", message, f"Try again. {by_hand}")
    requester = f"the analyst (run {run.run_id[:8]})"
    return advice.propose(engine, candidate.automation_id, run.output, requester)


def _definition(tx: Tx, candidate: Candidate) -> Sealed:
    newest = candidate.evidence[0].digest
    judged: Definition = definitions.load(tx, [newest])[newest]
    assert isinstance(judged.work, AgentWork)
    misses = [proof for proof in candidate.evidence if proof.missed][:_MISSES_SHOWN]
    parts = [
        untrusted("The task that an agent is given", judged.work.prompt[: 2 * _CHARACTERS_SHOWN]),
        *(_account_of(tx, proof) for proof in misses),
        _REQUEST,
    ]
    agent = judged.work.agent.but(instructions="", mcp_servers={})
    limits = {
        "timeout": max(judged.limits.timeout, _SHORTEST_TIMEOUT),
        "max_tool_calls": 0,
        "max_output_tokens": max(judged.limits.max_output_tokens, 512),
    }
    changes = {
        "id": ID,
        "name": None,
        "work": AgentWork(prompt="\n\n".join(parts), agent=agent),
        "schedule": None,
        "limits": judged.limits.but(**limits),
    }
    return seal(judged.but(**changes))


def _account_of(tx: Tx, proof: Proof) -> str:
    run = history.full(tx, proof.run_id)
    if run.output:
        what = f"An answer that the owner judged {proof.objective}"
        lines = [untrusted(what, run.output[:_CHARACTERS_SHOWN])]
    else:
        code = run.diagnostic.code if run.diagnostic else "ok"
        lines = [f"A run judged {proof.objective} has no answer. It {run.status} ({code})."]
    lines += [f"The owner's comment: {said}" for said in verdicts.comments(tx, proof.run_id)]
    return "\n".join(lines)
