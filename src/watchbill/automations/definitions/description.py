"""A definition in words: exactly what would run, as the owner is shown it."""

import json
from difflib import unified_diff

from watchbill.agents import skills
from watchbill.agents.hosts.catalog import HOSTS
from watchbill.automations.definitions.definition import (
    AgentWork,
    CommandWork,
    Definition,
    MessageWork,
    PinnedWorkflow,
    RoutineWork,
    WorkflowWork,
)
from watchbill.automations.states import Mode
from watchbill.base.durations import format_duration
from watchbill.base.phrases import some
from watchbill.config import Config
from watchbill.config.automations import PREVIEW_BUDGET, Overlap
from watchbill.config.sandbox import OFF, SandboxChoice
from watchbill.sandbox import overview
from watchbill.schedule import Dst, Misfire, describe

Rows = list[tuple[str, str]]

_ONLY_IN_PRODUCTION: tuple[str, ...] = (
    *("schedule", "webhook key", "poll gets", "policies", "incidents to", "suppress", "land"),
)
_ONLY_WITH_TOOLS = ("held", "read only", "tool servers", "fetch hosts", "verify", "protect")

_OVERLAPS = {
    Overlap.SKIP: "is skipped",
    Overlap.QUEUE_ONE: "waits",
    Overlap.CANCEL_PREVIOUS: "cancels that run",
}
_DST = {
    Dst.ONCE: "it runs once when the clocks change",
    Dst.LITERAL: "it may run twice or not at all when the clocks change",
}


def rows(definition: Definition, config: Config) -> Rows:
    """A label and a text for each setting that has any effect."""
    on = definition.on
    listed = [
        ("name", definition.name or ""),
        *_work(definition),
        ("workspace", definition.workspace),
        ("sandbox", sandbox_words(definition, config)),
        ("queue", definition.queue or ""),
        ("schedule", "\n".join(occasions(definition)) or "Only when asked"),
        ("webhook key", on.webhook.secret_env if on and on.webhook else ""),
        ("poll gets", ", ".join(on.poll_env) if on else ""),
        ("limits", _limits(definition)),
        ("budget", budget_words(definition, config)),
        ("policies", _policies(definition)),
        ("results to", definition.route.channel),
        ("incidents to", definition.notice_route.channel),
        ("suppress", ", ".join(map(repr, definition.suppress_exact))),
    ]
    return [(label, text) for label, text in listed if text]


def rows_of_run(definition: Definition, config: Config, mode: Mode) -> Rows:
    """What a run really had. A preview or a dry run has less than its automation."""
    if not mode.is_practice:
        return rows(definition, config)
    own = {
        "budget": budget_words(definition.but(budget=PREVIEW_BUDGET), config),
        "results to": "Nowhere. It is shown only here.",
        "workspace": definition.workspace,
    }
    unused = _ONLY_IN_PRODUCTION
    if mode.has_tools:
        own["workspace"] += "\nIt changed only a copy, and calls that reach outside were held."
    elif isinstance(work := definition.work, AgentWork):
        own |= {"tools": "none", "limits": _limits(definition.but(work=work.but(tools=())))}
        unused += _ONLY_WITH_TOOLS + (() if work.context else ("setup", "environment", "sandbox"))
    listed = rows(definition, config)
    return [(label, own.get(label, text)) for label, text in listed if label not in unused]


def occasions(definition: Definition) -> list[str]:
    """Its schedule, and each kind of event that starts it."""
    schedule = [describe(definition.schedule)] if definition.schedule else []
    return [*schedule, *(definition.on.in_words() if definition.on else ())]


def diff(
    before: Definition | None, after: Definition | None, config: Config, context: int | None = None
) -> str:
    """A unified diff that shows every line of both, or else `context` lines round each change."""
    old, new = _lines(before, config), _lines(after, config)
    changes = list(unified_diff(old, new, lineterm="", n=context or len(old) + len(new)))[3:]
    changes = [" ..." if line.startswith("@@") else line for line in changes]
    return "\n".join(changes or (f" {line}" for line in new))


def sandbox_of(definition: Definition, config: Config) -> SandboxChoice | None:
    """None for work in which no model steers anything."""
    work = definition.work
    if isinstance(work, AgentWork) and work.needs_sandbox:
        return work.sandbox or config.sandbox
    return None


def sandbox_words(definition: Definition, config: Config) -> str:
    work = definition.work
    if isinstance(work, CommandWork):
        return "none: your own command can reach all that you can"
    choice = sandbox_of(definition, config)
    words = overview.in_words(choice) if choice else ""
    if words and choice != OFF and work.kind == "agent" and work.isolate:
        return f"{words}; its workspace is a worktree, not your checkout"
    return words


def works_in_place(definition: Definition, config: Config) -> bool:
    """Whether it runs confined commands in the owner's own folder."""
    work = definition.work
    return work.kind == "agent" and not work.isolate and needs_backend(definition, config)


def needs_backend(definition: Definition, config: Config) -> bool:
    """Whether it can run on this machine only if the self-test passes here."""
    work = definition.work
    if definition.queue or definition.agent is None:
        return False
    if isinstance(work, AgentWork):
        return work.runs_commands and sandbox_of(definition, config) != OFF
    return definition.agent.runner in HOSTS and config.sandbox != OFF


def budget_words(definition: Definition, config: Config) -> str:
    budget = definition.budget
    if isinstance(budget, str):
        return f"{budget} ({config.budgets.get(budget, 'no longer in config.toml')})"
    return str(budget or "none")


def _lines(definition: Definition | None, config: Config) -> list[str]:
    """Later lines of a text are marked, so that a prompt cannot pose as another setting."""
    lines = []
    for label, text in rows(definition, config) if definition else []:
        first, *rest = text.splitlines()
        lines += [f"{label:<14}{first}", *(f"{'|':>13} {line}" for line in rest)]
    return lines


def _work(definition: Definition) -> Rows:
    work = definition.work
    if isinstance(work, MessageWork):
        return [("message", work.text)]
    if isinstance(work, CommandWork):
        return [
            ("command", work.command),
            ("may exit with", "" if work.ok_exit == (0,) else str(list(work.ok_exit))),
            ("environment", ", ".join(work.pass_env)),
            ("options", "only on change" if work.only_on_change else ""),
        ]
    if isinstance(work, RoutineWork):
        catalog = f", catalog {work.catalog_digest[:12]}" if work.catalog_digest else ""
        return [("routine", f"{work.routine}, version {work.version}{catalog}")]
    agent = work.agent
    servers = [f"{name}: {server.words}" for name, server in agent.mcp_servers.items()]
    at = f" at {agent.model.base_url}" if agent.model.base_url else ""
    who = [
        ("model", f"{agent.model}{at}"),
        ("preset", f"{agent.preset} (runner {agent.runner})"),
        ("instructions", agent.instructions),
    ]
    if files := agent.skill_files:
        names = some([file.path for file in files])
        who.append(("skill files", f"{names} (version {skills.version_of(files)[:12]})"))
    if isinstance(work, WorkflowWork):
        return [*_workflow(work.workflow), *who]
    return [
        ("prompt", work.prompt),
        ("context", work.context or ""),
        *who,
        ("tools", ", ".join((*work.tools, *agent.extra_tools)) or "none"),
        ("held", ", ".join(work.hold or ())),
        ("read only", ", ".join(work.read_only or ())),
        ("tool servers", "\n".join(servers)),
        ("fetch hosts", ", ".join(work.fetch_hosts)),
        ("environment", ", ".join(work.pass_env)),
        ("options", _options(work)),
        (
            "schema",
            json.dumps(work.output_schema, ensure_ascii=False) if work.output_schema else "",
        ),
        ("base", work.base or ""),
        ("setup", work.setup or ""),
        ("verify", work.verify or ""),
        ("protect", ", ".join(work.protect or ())),
        ("land", work.land or ""),
    ]


def _workflow(pinned: PinnedWorkflow) -> Rows:
    inputs = [f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in pinned.inputs.items()]
    return [
        ("workflow", f"{pinned.name}, at most {pinned.max_calls} agent calls"),
        ("pinned to", pinned.hash),
        ("inputs", "\n".join(sorted(inputs))),
    ]


def _options(work: AgentWork) -> str:
    options = {
        "only on change": work.only_on_change,
        "remembers the last answer": work.remember_last,
        "works in a git worktree": work.isolate,
        "is not given AGENTS.md or CLAUDE.md": work.repo_instructions is False,
        f"context may exit with {list(work.context_ok_exit)}": work.context_ok_exit != (0,),
    }
    return ", ".join(words for words, chosen in options.items() if chosen)


def _limits(definition: Definition) -> str:
    limits = definition.limits
    parts = [format_duration(limits.timeout)]
    if isinstance(definition.work, AgentWork):
        parts.append(f"{limits.max_output_tokens:,} output tokens")
    if definition.tools:
        parts.append(f"{limits.max_tool_calls} tool calls")
    if tokens := limits.most_tokens:
        parts.append(f"{tokens:,} tokens in all")
    if cost := limits.most_cost:
        parts.append(f"${cost:g}")
    return ", ".join(parts)


def _policies(definition: Definition) -> str:
    misfire = {
        Misfire.SKIP: "late slots are skipped",
        Misfire.LATEST: "the newest late slot runs",
        Misfire.BOUNDED_REPLAY: f"up to {definition.replay_limit} late slots run",
    }[definition.misfire]
    retries = "no retries"
    if definition.max_retries:
        retries = f"{definition.max_retries} retries, retry safety {definition.retry_safety}"
        retries += f", backoff {format_duration(definition.retry_backoff)}"
    schedule = definition.schedule
    dst = f"; {_DST[schedule.dst]}" if schedule and schedule.cron else ""
    overlap = f"a slot during a run {_OVERLAPS[definition.overlap]}"
    if definition.on and not definition.events_obey_overlap:
        overlap += " (events wait their turn)"
    return f"{misfire}; {overlap}; {retries}{dst}"
