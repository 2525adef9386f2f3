"""Direct runs: work that belongs to no automation, and is admitted and recorded like any other."""

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import AgentWork, Definition, WorkflowWork, seal
from watchbill.automations.definitions.limits import freeze
from watchbill.automations.dispatch import requests
from watchbill.automations.states import Mode, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.config.automations import BudgetChoice, Limits, Overlap, RetrySafety
from watchbill.config.delivery import INBOX
from watchbill.delivery.routes import route_to
from watchbill.policy import owners
from watchbill.policy.rules import Request
from watchbill.schedule import Misfire


def submit(
    ctx: WriteContext,
    name: str,
    work: AgentWork | WorkflowWork,
    request: Request,
    *,
    workspace: str,
    limits: Limits,
    budget: BudgetChoice | None,
    trigger: Trigger,
    requester: str | None = None,
) -> str:
    """Queue one, and return its id. `name` has a colon, which no automation's id can."""
    preset = work.agent.preset
    route = route_to(INBOX, ctx.config, owners.current(ctx.tx), workspace, preset)
    frozen = freeze(limits, work.agent.model, has_tools=False)
    if budget is None:  # Its owner is watching, and has no file in which to raise a ceiling.
        frozen = frozen.model_copy(update={"ceiling": None})
    definition = Definition(
        id=name,
        workspace=workspace,
        preset=preset,
        work=work,
        misfire=Misfire.LATEST,
        replay_limit=1,
        overlap=Overlap.SKIP,
        retry_safety=RetrySafety.NEVER,
        max_retries=0,
        retry_backoff=frozen.timeout,
        limits=frozen,
        budget=budget,
        route=route,
        notice_route=route,
        request=request,
    )
    sealed = seal(definition)
    definitions.save(ctx.tx, [sealed])
    return requests.submit(
        ctx, definition, sealed.digest, trigger=trigger, mode=Mode.DIRECT, requester=requester
    )
