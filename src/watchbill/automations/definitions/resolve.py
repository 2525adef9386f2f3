"""From what the owner wrote to a definition in which nothing is left to look up."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from watchbill.agents.resolve import check_output_schema, check_tools, is_priced, resolve_agent
from watchbill.agents.turn import Agent
from watchbill.automations.definitions import files, limits, tool_lists
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.definitions.definition import (
    AgentWork,
    CommandWork,
    Definition,
    MessageWork,
    PinnedWorkflow,
    Sealed,
    Work,
    WorkflowWork,
    seal,
)
from watchbill.automations.definitions.files import Parsed, Written
from watchbill.automations.definitions.form import AutomationForm, Text
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.definitions.tool_lists import ToolLister
from watchbill.base.errors import BadInput, suggest
from watchbill.base.failures import Failed
from watchbill.base.records import Record
from watchbill.base.userfiles import Source, read_text, user_path
from watchbill.changes import bases
from watchbill.changes.checks import patterns
from watchbill.config import Config
from watchbill.config.automations import BudgetChoice, Limits, Overlap
from watchbill.config.sandbox import AS_CONFIGURED
from watchbill.delivery.routes import is_live, route_to
from watchbill.policy.owners import Owner
from watchbill.sandbox.planning import settle

DEFAULT_REPLAY_LIMIT = 10

WorkflowPinner = Callable[[str, str | None, Mapping[str, Any], Path], PinnedWorkflow]
"""Finds a workflow by name and version, and checks these inputs against it in this workspace."""


class _Prompt(Record):
    prompt: Text


@dataclass(frozen=True)
class Draft:
    form: AutomationForm
    source: Source
    folder: Path
    """What a relative workspace starts from."""
    pin_workflow: WorkflowPinner | None = None
    list_tools: ToolLister | None = None
    """The engine supplies these two."""

    @classmethod
    def read(cls, written: Written) -> "Draft":
        return cls.of(files.parse(written))

    @classmethod
    def of(cls, parsed: Parsed) -> "Draft":
        source = parsed.source
        draft = cls(source.validate(AutomationForm, parsed.keys), source, parsed.folder)
        if draft.form.prompt_file is None:
            return draft
        with draft.blaming("prompt_file"):
            text = files.as_prompt(read_text(parsed.folder / user_path(draft.form.prompt_file)))
            prompt = Source(draft.form.prompt_file).validate(_Prompt, {"prompt": text}).prompt
        return replace(draft, form=draft.form.but(prompt=prompt, prompt_file=None))

    def require_without(self, secrets: Mapping[str, str]) -> None:
        """A definition is stored as it was written, and shown."""
        for (name, secret), (key, value) in product(secrets.items(), self.form):
            if secret in str(value):
                message = f"It holds the value of {name}, which would be stored in the ledger."
                remedy = f"Take it out. A command can use ${name}, if pass_env lists that name."
                raise self.source.blame([key], BadInput("secret-in-job", message, remedy))

    @contextmanager
    def blaming(self, *key: str) -> Iterator[None]:
        """Name this key's place in any refusal from the block."""
        try:
            yield
        except BadInput as error:
            raise self.source.blame(key, error) from error
        except Failed as error:
            refusal = BadInput(error.failure.code, error.failure.message, error.failure.remedy)
            raise self.source.blame(key, refusal) from error


def resolve(draft: Draft, config: Config, owner: Owner, routines: Routines) -> Sealed:
    form = draft.form
    with draft.blaming("workspace"):
        workspace = _workspace(draft.folder, form.workspace)
    with draft.blaming("preset"):
        preset = _preset(form.preset, config)
    with draft.blaming("schedule"):
        schedule = form.schedule.resolved() if form.schedule else None
    with draft.blaming("deliver_to"):
        route = route_to(form.deliver_to, config, owner, workspace, preset)
    with draft.blaming("approvals_to"):
        channel = form.approvals_to or config.approvals_to or form.deliver_to
        notice_route = route_to(channel, config, owner, workspace, preset)
    work = _work(draft, workspace, preset, config, routines)
    with draft.blaming("queue" if form.queue else "preset"):
        queue = _queue(form, work, config)
    definition = Definition(
        id=form.id,
        name=form.name,
        workspace=workspace,
        preset=preset,
        work=work,
        queue=queue,
        schedule=schedule,
        on=form.on,
        misfire=form.misfire,
        replay_limit=form.replay_limit or DEFAULT_REPLAY_LIMIT,
        overlap=form.overlap or Overlap.SKIP,
        skips_events=form.overlap is Overlap.SKIP or None,
        retry_safety=form.retry_safety,
        max_retries=form.max_retries,
        retry_backoff=form.retry_backoff,
        limits=limits_for(work, form.limits),
        budget=_budget(form.budget, config),
        route=route,
        notice_route=notice_route,
        suppress_exact=form.suppress_exact,
    )
    with draft.blaming("budget"):
        funding_for(definition, config)
    try:
        return seal(definition)
    except ValueError as error:
        remedy = "Keep whole numbers within 2^53, and text and paths in UTF-8."
        unstorable = BadInput("invalid-input", f"A value cannot be stored: {error}.", remedy)
        raise draft.source.blame([], unstorable) from None


def limits_for(work: Work, given: Limits) -> limits.FrozenLimits:
    model = work.agent.model if isinstance(work, AgentWork | WorkflowWork) else None
    has_tools = isinstance(work, AgentWork) and bool(work.tools)
    return limits.freeze(given, model, has_tools=has_tools, is_command=work.kind == "command")


def resolve_scope(workspace: Path, preset: str, config: Config) -> Scope:
    return Scope(_workspace(Path.cwd(), str(workspace)), _preset(preset, config))


def has_drifted(definition: Definition, config: Config) -> bool:
    """Whether applying it again would now give it another runner, model, instructions or tools."""
    work = definition.work
    if not isinstance(work, AgentWork | WorkflowWork):
        return False
    try:
        now = resolve_agent(config, preset=definition.preset, model=work.requested_model)
        if isinstance(work, AgentWork) and work.mcp_config:
            now = tool_lists.with_servers_from(Path(work.mcp_config), now, work.tools)
    except BadInput:
        return True
    return now.but(weaker=work.agent.weaker) != work.agent


def routes_are_live(definition: Definition, config: Config, owner: Owner) -> bool:
    return all(is_live(each, config, owner) for each in (definition.route, definition.notice_route))


def _workspace(base: Path, typed: str) -> str:
    # These functions, unlike Path's, raise nothing for an unknown user or an overlong name.
    folder = os.path.realpath(base / os.path.expanduser(typed))  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        remedy = f"Create it, or give another. A relative path starts from {base}."
        raise BadInput("missing-workspace", f"{folder} is not a folder.", remedy)
    return folder


def _preset(typed: str, config: Config) -> str:
    known = {name.casefold(): name for name in ("default", *config.presets)}
    if typed not in config.presets and typed.casefold() not in known:
        remedy = f"{suggest(typed, known.values())} Presets are [presets.NAME] in config.toml."
        raise BadInput("unknown-preset", f"There is no preset {typed!r}.", remedy)
    return typed if typed in config.presets else known[typed.casefold()]


def _budget(typed: BudgetChoice | None, config: Config) -> BudgetChoice | None:
    if not isinstance(typed, str) or typed in config.budgets:
        return typed
    return next((name for name in config.budgets if name.casefold() == typed.casefold()), typed)


def _queue(form: AutomationForm, work: Work, config: Config) -> str | None:
    """A preset describes agents, so its queue is not for routines and messages."""
    queue = form.queue or (work.agent.queue if isinstance(work, AgentWork | WorkflowWork) else None)
    if queue and config.temporal is None:
        remedy = 'Add [temporal] with address = "HOST:PORT" to config.toml, or remove queue.'
        raise BadInput("no-temporal", f"The queue {queue!r} needs a Temporal server.", remedy)
    return queue.lower() if queue else None


def _work(draft: Draft, workspace: str, preset: str, config: Config, routines: Routines) -> Work:
    form = draft.form
    if form.message is not None:
        return MessageWork(text=form.message)
    if form.command is not None:
        return CommandWork(**form.model_dump(include=set(CommandWork.model_fields)))
    if form.routine is not None:
        with draft.blaming("routine"):
            return routines.pin(form.routine, form.routine_version)
    model = _beside_file(form.model, draft.folder)
    agent = _agent(draft, preset, model, config)
    if form.workflow is not None:
        assert draft.pin_workflow is not None
        with draft.blaming("workflow"):
            pinned = draft.pin_workflow(
                form.workflow, form.workflow_version, form.inputs, Path(workspace)
            )
        return WorkflowWork(workflow=pinned, agent=agent, requested_model=model)
    work = _with_tools(draft, _agent_work(draft, agent, model), Path(workspace), config)
    if not (form.queue or agent.queue):  # Otherwise the workspace is another machine's.
        _check_repository(draft, Path(workspace))
    if form.sandbox == AS_CONFIGURED or (form.sandbox is None and not work.needs_sandbox):
        return work
    with draft.blaming("sandbox"):
        sandbox = settle(
            form.sandbox or config.sandbox, Path(workspace), here=not form.queue and not agent.queue
        )
    return work.model_copy(update={"sandbox": sandbox})


def _check_repository(draft: Draft, workspace: Path) -> None:
    form = draft.form
    if not (form.base or form.protect):
        return
    commit = None
    if form.isolate:
        with draft.blaming("base" if form.base else "isolate"):
            commit = bases.as_last_fetched(workspace, form.base)
    with draft.blaming("protect"):
        if form.protect:
            patterns.require_matches(form.protect, patterns.files_in(workspace, commit))


def _agent(draft: Draft, preset: str, model: str | None, config: Config) -> Agent:
    with draft.blaming("model"):
        agent = resolve_agent(config, preset=preset, model=model)
    if draft.form.limits.max_cost is not None and not is_priced(agent.model):
        remedy = f"Add its prices under [providers.{agent.model.provider}] in config.toml."
        unpriced = BadInput("unpriced-model", f"The price of {agent.model} is not known.", remedy)
        raise draft.source.blame(("limits", "max_cost"), unpriced)
    return agent


def _agent_work(draft: Draft, agent: Agent, model: str | None) -> AgentWork:
    form = draft.form
    assert form.prompt is not None
    if form.output_schema is not None:
        with draft.blaming("output_schema"):
            check_output_schema(form.output_schema)
    return AgentWork(
        prompt=form.prompt,
        agent=agent,
        requested_model=model,
        fetch_hosts=form.fetch_hosts,
        pass_env=form.pass_env,
        context=form.context,
        context_ok_exit=form.context_ok_exit,
        only_on_change=form.only_on_change,
        remember_last=form.remember_last,
        output_schema=form.output_schema,
        isolate=form.isolate,
        base=form.base,
        setup=form.setup,
        verify=form.verify,
        protect=form.protect or None,
        land=form.land,
        repo_instructions=None if form.repo_instructions else False,
    )


def _with_tools(draft: Draft, work: AgentWork, workspace: Path, config: Config) -> AgentWork:
    form, agent, path = draft.form, work.agent, None
    tools = tool_lists.tidy(form.tools)
    preset, disabled = config.presets.get(agent.preset), set[str]()
    if named := form.mcp_config or (preset and preset.mcp_config):
        path = workspace / user_path(named)
        with draft.blaming("mcp_config" if form.mcp_config else "tools"):
            agent = tool_lists.with_servers_from(path, agent, tools)
            from_file = agent.mcp_servers.keys() - work.agent.mcp_servers.keys()
            disabled = tool_lists.disabled_in(path, from_file, tools)

    def ask(servers: list[str]) -> list[str]:
        assert draft.list_tools is not None
        offered = draft.list_tools(agent, servers, workspace, form.pass_env)
        return [name for name in offered if name not in disabled]

    with draft.blaming("tools"):
        check_tools(agent, tools, form.fetch_hosts)
        tools = tool_lists.expand(tools, agent, ask)
    with draft.blaming("hold"):
        hold = tool_lists.held(form.hold, tools, on_worker=bool(form.queue or agent.queue))
    with draft.blaming("read_only"):
        read_only = tool_lists.read_only(form.read_only, tools)
    return work.but(
        agent=agent,
        tools=tuple(tools),
        hold=tuple(hold) or None,
        read_only=tuple(read_only) or None,
        mcp_config=None if agent == work.agent else str(path),
    )


def _beside_file(model: str | None, folder: Path) -> str | None:
    """A model file's relative path starts from the automation's file, as its workspace does."""
    provider, _, name = (model or "").partition(":")
    beside = folder / name.strip()
    is_file = provider.strip().lower() == "local" and os.path.isfile(beside)  # noqa: PTH113
    return f"local:{beside}" if is_file else model
