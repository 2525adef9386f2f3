"""The system-owned automation whose runs are a drive's turns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.resolve import is_priced, resolve_agent
from watchbill.agents.turn import Agent
from watchbill.automations.definitions import applied
from watchbill.automations.definitions.definition import AgentWork, Definition, Sealed, seal
from watchbill.automations.definitions.form import AutomationForm, Isolation
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.resolve import Draft
from watchbill.automations.engine import Engine
from watchbill.automations.operations.system import SystemOwner
from watchbill.automations.states import AutomationState
from watchbill.automations.write_context import WriteContext
from watchbill.base.durations import LONGEST, format_duration
from watchbill.base.errors import BadInput
from watchbill.base.userfiles import Source
from watchbill.changes.work import Check
from watchbill.config import Config
from watchbill.config.policy import Budget
from watchbill.policy import budgets
from watchbill.runbooks.driving import briefing
from watchbill.runbooks.model.drive import Drive, Orders
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails

SYSTEM_OWNER = SystemOwner("runbooks")
SERVER = "runbooks"
"""The MCP server that each turn gets, beside those of its preset."""

STATUS_TOOL = f"mcp__{SERVER}__runbook_status"
DRAFTING_TOOL = f"mcp__{SERVER}__runbook_revision_draft"
WORKING_TOOLS = tuple(
    f"mcp__{SERVER}__runbook_{verb}" for verb in ("checkpoint", "request_instruction", "finish")
)

SHARES = 4
"""A turn may use one share of the tokens and money. One whose usage is unknown, as when it is cut
off in mid-request, is charged all that it might have used, and must not sink the whole drive."""

_FILE_TOOLS = ("read_file", "list_files", "search_files", "write_file", "edit_file")
_USUAL_TOOLS = {
    "builtin": (*_FILE_TOOLS, "shell"),
    "codex": (*_FILE_TOOLS, "exec_command", "write_stdin"),  # Not every model has apply_patch.
}
_PROMPT = """\
You work unattended on the runbook {run_id}, whose contract and status are above. Nobody will \
answer a question in your reply. You are one of a series of fresh agents, and the next will \
know only the files and the runbook, so leave both in order.

- Work on the active milestone, within the contract. Then call runbook_checkpoint: Watchbill runs \
the checks itself. If one fails, fix the work, and never the check or a protected file.
- Before a major change of course, when you see a better way, or when something outside stops you, \
call runbook_request_instruction with options and a recommendation. That ends your turn.
- When every milestone is verified, call runbook_finish. The work is done only if that agrees. \
Saying so achieves nothing.
- Leave .runbook/ alone."""


def define(engine: Engine, runbook: Runbook, orders: Orders) -> Definition:
    """Freeze the orders, with the preset as it is now."""
    config = engine.instance.config.load()
    agent = resolve_agent(config, preset=orders.preset)
    _require_able(agent, orders)
    budget = _budget(orders, 1, config)
    written = {
        "id": f"drive-{runbook.run_id[:50]}-{runbook.key[:6]}",
        "name": f"Drive the runbook {runbook.run_id}",
        "prompt": _PROMPT.format(run_id=runbook.run_id),
        "preset": orders.preset,
        "tools": orders.tools or _USUAL_TOOLS.get(agent.runner) or HOSTS[agent.runner].tools,
        "fetch_hosts": orders.fetch_hosts,
        "pass_env": orders.pass_env,
        "limits": {
            "timeout": orders.turn_limit,
            "max_tool_calls": orders.max_tool_calls,
            "max_output_tokens": orders.max_output_tokens,
            **_caps(budget, budget, budgets.Amount()),
        },
        "budget": orders.budget or budget,
        "deliver_to": config.runbooks.deliver_to,
    }
    source = Source("the command line")
    draft = Draft(source.validate(AutomationForm, written), source, Path(runbook.workspace))
    definition = engine.resolve(draft)[0].definition
    assert isinstance(definition.work, AgentWork)
    tools = (*definition.tools, STATUS_TOOL, *WORKING_TOOLS, DRAFTING_TOOL)
    work = definition.work.but(tools=tools, runbook=runbook.key)
    return definition.but(work=work)


def install(ctx: WriteContext, definition: Definition, runbook: Runbook) -> Sealed:
    sealed = seal(definition.but(workspace=runbook.site))
    SYSTEM_OWNER.reconcile(ctx, sealed, AutomationState.ACTIVE)
    return sealed


def fund(ctx: WriteContext, drive: Drive, runbook: Runbook) -> Sealed:
    """The definition of the next turn, whose caps fit what is left of the drive's totals."""
    definition = applied.find(ctx.tx, drive.automation_id).readable_definition()
    if drive.orders.budget is None:
        granted = _budget(drive.orders, drive.allowances, ctx.config)
        definition = definition.but(budget=granted)
        funding = funding_for(definition, ctx.config)
        assert funding is not None
        spent = budgets.spent(ctx.tx, funding.account, funding.window(ctx.tx.now))
        caps = _caps(_budget(drive.orders, 1, ctx.config), granted, spent)
        limits = definition.limits.but(**caps)
        definition = definition.but(limits=limits)
    return install(ctx, definition, runbook)


def for_changes(
    turn: Definition, details: RunbookDetails, config: Config, checks: Sequence[Check]
) -> Definition:
    """An ordinary job with the drive's orders and the runbook's checks, for after its end."""
    runbook, drive = details.runbook, details.drive
    assert drive is not None
    assert isinstance(turn.work, AgentWork)
    budget = _budget(drive.orders, 1, config)
    work = turn.work.but(
        prompt=briefing.for_changes(details),
        tools=tuple(tool for tool in turn.tools if not tool.startswith(f"mcp__{SERVER}__")),
        runbook=None,
        isolate=Isolation.WORKTREE,
        verify=_all_of([check.command for check in checks]) or None,
        protect=tuple({pattern: None for check in checks for pattern in check.protect}) or None,
    )
    return turn.but(
        id=f"revise-{turn.id.removeprefix('drive-')}",
        name=f"Changes to the work of the runbook {runbook.run_id}",
        workspace=runbook.workspace,
        work=work,
        budget=drive.orders.budget or budget,
        limits=turn.limits.but(**_caps(budget, budget, budgets.Amount())),
    )


def retire(ctx: WriteContext, drive: Drive) -> None:
    """Delete it, which cancels a turn that is under way. Its history stays."""
    automation = applied.find(ctx.tx, drive.automation_id)
    sealed = replace(seal(automation.readable_definition()), digest=automation.digest)
    SYSTEM_OWNER.reconcile(ctx, sealed, AutomationState.DELETED)


def budget_in_words(orders: Orders, allowances: int = 1) -> str:
    if orders.budget:
        return f'the budget "{orders.budget}"'
    turns = orders.max_turns * allowances
    totals = [f"{turns:,} turn{'' if turns == 1 else 's'}"]
    if orders.max_tokens:
        totals.append(f"{orders.max_tokens * allowances:,} tokens")
    if orders.max_cost:
        totals.append(f"${orders.max_cost * allowances:,.2f}")
    return ", ".join(totals)


def _all_of(commands: Sequence[str]) -> str:
    """Each in a shell of its own. A comment or a here-document needs its line to end."""
    apart = (f"({each}\n)" if "#" in each or "\n" in each else f"({each})" for each in commands)
    return commands[0] if len(commands) == 1 else " && ".join(apart)


def _require_able(agent: Agent, orders: Orders) -> None:
    if not agent.model.tool_calls:
        message = f"{agent.model} cannot call tools, so it cannot work on a runbook."
        raise BadInput("no-tool-calls", message, "Name a preset with another model: --preset NAME")
    if agent.queue:
        message = f"The preset runs on the workers of {agent.queue!r}, and a turn needs the ledger."
        raise BadInput("invalid-preset", message, "Name a preset that has no queue.")
    if SERVER in agent.mcp_servers:
        message = f"The preset has an MCP server named {SERVER!r}, and a turn needs that name."
        raise BadInput("invalid-preset", message, "Remove it or rename it.")
    if orders.max_cost and not is_priced(agent.model):
        message = f"The price of {agent.model} is not known, so --max-cost cannot be kept."
        remedy = f"Add it under [providers.{agent.model.provider}], or use --max-tokens."
        raise BadInput("unpriced-model", message, remedy)


def _budget(orders: Orders, allowances: int, config: Config) -> Budget:
    """Totals get the longest period that a budget can have, so that midnight renews nothing."""
    if orders.budget in config.budgets:
        return config.budgets[orders.budget]
    return Budget(
        runs=orders.max_turns * allowances,
        tokens=orders.max_tokens and orders.max_tokens * allowances,
        cost=orders.max_cost and orders.max_cost * allowances,
        per=format_duration(LONGEST),
        timezone="UTC",
    )


def _caps(ordered: Budget, granted: Budget, spent: budgets.Amount) -> dict[str, float]:
    """A share, or the remainder. With none left it is a share again, which the budget refuses."""

    def cap(whole: int, left: int) -> int:
        share = max(whole // min(SHARES, ordered.runs or 1), 1)
        return min(share, left) if left > 0 else share

    caps: dict[str, float] = {}
    if ordered.tokens is not None and granted.tokens is not None:
        caps["max_total_tokens"] = cap(ordered.tokens, granted.tokens - spent.tokens)
    if ordered.cost is not None and granted.cost is not None:
        left = budgets.microdollars(granted.cost) - spent.microdollars
        caps["max_cost"] = cap(budgets.microdollars(ordered.cost), left) / 1_000_000
    return caps
