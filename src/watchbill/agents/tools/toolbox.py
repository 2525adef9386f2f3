"""One turn's tools, and the checks that stand between a model's request and a call.

The model is offered exactly the allowlist, and a call to anything else is refused. Calls run one by
one, each just after the gate has let it through. A call is recorded before it starts. One that is
held passes the same gate, and is only recorded.
"""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, replace
from operator import attrgetter

from pydantic import JsonValue

from watchbill.agents.journal import CallEntry, Journal, Outcome, ResultEntry
from watchbill.agents.schemas.output_schema import parse_json
from watchbill.agents.tools import BUILTIN_TOOLS, holding, split_mcp_name
from watchbill.agents.tools.fetch import fetch_tool
from watchbill.agents.tools.reading import read_tool
from watchbill.agents.tools.remember import remember_tool
from watchbill.agents.tools.searching import list_tool, search_tool
from watchbill.agents.tools.shell import shell_standby, shell_tool
from watchbill.agents.tools.tool import (
    PAGE_CHARACTERS,
    Tool,
    ToolError,
    placeholder_refusal,
    well_formed,
)
from watchbill.agents.tools.workspace import Workspace
from watchbill.agents.tools.writing import edit_tool, write_tool
from watchbill.agents.turn import UNFINISHED, ToolCall, Turn
from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.sandbox.planning import configured, plan
from watchbill.sandbox.session import Sandbox

MAX_RESULT_CHARACTERS = PAGE_CHARACTERS + 2000
MAX_REFUSALS_RECORDED = 100


@dataclass(frozen=True)
class Request:
    """A call as the model asked for it. Neither part has been checked."""

    wire_name: str
    arguments: str


class Toolbox:
    def __init__(
        self,
        turn: Turn,
        home: Home,
        secrets: Secrets,
        journal: Journal,
        cancel: CancelSignal,
    ) -> None:
        self.calls: list[ToolCall] = []
        self.outcomes: dict[int, Outcome] = {}
        """Of the calls that have ended, by their place in `calls`."""
        self._turn = turn
        self._home = home
        self._secrets = secrets
        self._journal = journal
        self._entries: list[CallEntry] = []
        self._cancel = cancel
        self._offered: dict[str, Tool] = {}
        self._servers = AsyncExitStack()
        self._sandbox: Sandbox | None = None

    @property
    def tools(self) -> list[Tool]:
        return list(self._offered.values())

    @property
    def offered(self) -> Mapping[str, Tool]:
        """Each tool by the name that the model sees."""
        return self._offered

    async def open(
        self,
        host_tools: Sequence[Tool] = (),
        wire_name: Callable[[Tool], str] = attrgetter("wire_name"),
    ) -> None:
        """Gather the allowlist's tools, starting the MCP servers that it draws on."""
        wanted = self._turn.tools
        if not wanted:
            return
        model = self._turn.agent.model
        if not model.tool_calls:
            message = f"{model} cannot call tools, and some are listed."
            remedy = "Use a model that can, or remove tools and bring the data in with context."
            raise _bad_setup("no-tool-calls", message, remedy)
        builtin = await self._builtin_tools(has_host=bool(host_tools))
        tools = [*builtin, *host_tools, *await self._mcp_tools()]
        available = {tool.name: tool for tool in tools}
        self._offered = {wire_name(available[n]): available[n] for n in wanted if n in available}
        if missing := set(wanted) - {tool.name for tool in self.tools}:
            message = (
                f"Listed but not available: {', '.join(sorted(missing))}. "
                f"Available: {', '.join(sorted(available)[:100])}."
            )
            remedy = "Fix tools, or the preset's MCP servers, and apply again."
            raise _bad_setup("missing-tool", message, remedy)

    async def sandbox(self) -> Sandbox:
        """The one in which the turn's commands run, and its host."""
        turn = self._turn
        if self._sandbox is None:
            reach = turn.reach or await asyncio.to_thread(
                plan, configured(self._home, turn.workspace), turn.workspace, self._home
            )
            self._sandbox = await self._servers.enter_async_context(Sandbox(reach, self._journal))
        return self._sandbox

    def refusals_in(self, result: str) -> str:
        """What to tell the model of the sandbox, after this result of a host's own tool."""
        return self._sandbox.explain_to_model(result) if self._sandbox else ""

    async def close(self) -> None:
        await self._servers.aclose()

    def holds(self, wire_name: str) -> bool:
        return self._offered[wire_name].name in self._turn.hold

    def objections(self, requests: Sequence[Request]) -> dict[int, str]:
        """Why calls of one reply must not be made, by their places in it.

        An objection covers every call to that tool, since a host can only be kept from all of them.
        """
        by_tool = {each.wire_name: why for each in requests if (why := self._objection(each))}
        names = (request.wire_name for request in requests)
        return {place: by_tool[name] for place, name in enumerate(names) if name in by_tool}

    async def perform(self, requests: Sequence[Request]) -> list[str]:
        """The result of each checked call. Raises `Failed` on a denial or a cancel."""
        already_recorded = len(self.calls)
        try:
            return [await self._cancel.guard(self._call(each), Phase.TOOL) for each in requests]
        except Failed as failed:
            self.refuse(requests[len(self.calls) - already_recorded :], failed)
            raise

    async def release(self, requests: Sequence[Request]) -> range:
        """Gate and record calls that a host will make. Returns their places in `calls`."""
        first = len(self.calls)
        try:
            for request in requests:
                await self._cancel.guard(self._admit(request), Phase.TOOL)
        except Failed as failed:  # The host gets none of them.
            for place in range(first, len(self.calls)):
                if self.calls[place].allowed:
                    self._not_called(place, failed)
            self.refuse(requests[len(self.calls) - first :], failed)
            raise
        return range(first, len(self.calls))

    def settle(self, place: int, result: str, outcome: Outcome = Outcome.RETURNED) -> str:
        """Record a call's result, and return it as it was recorded."""
        # Redacted first, because half of a secret would not be recognised.
        result = _clip(well_formed(self._secrets.redact(result))) or "(empty)"
        ended = {"result": result, "allowed": outcome is not Outcome.REFUSED}
        self.calls[place] = self.calls[place].but(**ended, held=outcome is Outcome.HELD)
        self.outcomes[place] = outcome
        number = self._entries[place].number
        self._journal.write(ResultEntry(call=number, outcome=outcome, text=result))
        return result

    def refuse(self, requests: Sequence[Request], why: Failed | str) -> str:
        """Record calls that were asked for and not made, and return what the model is told."""
        for request in requests[:MAX_REFUSALS_RECORDED]:
            self._not_called(self._record(request), why)
        return _refusal(why)

    def fail(self, request: Request, why: str) -> None:
        """Record a call that a host turned down for its arguments, before it was made."""
        place = self._record(request)
        self._not_called(place, why)
        self.outcomes[place] = Outcome.ERROR

    def _not_called(self, place: int, why: Failed | str) -> None:
        self.settle(place, _refusal(why), Outcome.REFUSED)

    def _objection(self, request: Request) -> str | None:
        tool = self._offered.get(request.wire_name)
        if tool is None:
            listed = ", ".join(self._offered)
            tools = f"Your tools are: {listed}." if listed else "You have none."
            return f"{well_formed(request.wire_name[:100])!r} is not one of your tools. {tools}"
        if tool.call is None and self._is_repeat(tool, request):
            return holding.REPEATED.format(tool=tool.name)
        if tool.changing and not tool.restores_secrets:
            said = json.dumps(_as_recorded(request.arguments), ensure_ascii=False)
            return next(map(placeholder_refusal, self._secrets.behind(said)), None)
        return None

    def _is_repeat(self, tool: Tool, request: Request) -> bool:
        """Within the workspace, as with a test, the same call is a new one after a change."""
        turn = self._turn
        if not turn.made_before:
            return False
        has_changed = turn.follows_work or any(call.may_have_changed for call in self.calls)
        asked = holding.fingerprint(tool.name, _as_recorded(request.arguments))
        return asked in turn.made_before and (tool.name in turn.outward or not has_changed)

    async def _builtin_tools(self, *, has_host: bool) -> list[Tool]:
        turn = self._turn
        if not turn.workspace.is_dir():
            message = f"The workspace {turn.workspace} is not a folder."
            remedy = "Restore the folder, or change workspace and apply again."
            raise _bad_setup("missing-workspace", message, remedy)
        sandbox = await self.sandbox()
        standby = shell_standby(turn, sandbox, self._secrets)
        await self._servers.enter_async_context(standby)
        if "shell" in turn.tools and not has_host:
            # Now, so that a machine without a sandbox fails before the model is paid.
            await sandbox.open()
            standby.expect()
        workspace = Workspace(sandbox, self._home)
        try:
            fetch = fetch_tool(turn.fetch_hosts, self._secrets)
        except BadInput as error:
            raise _bad_setup(error.code, error.message, error.remedy) from error
        return [
            read_tool(workspace),
            list_tool(workspace),
            search_tool(workspace, self._secrets),
            write_tool(workspace, self._secrets),
            edit_tool(workspace, self._secrets),
            fetch,
            remember_tool(turn.notes),
            shell_tool(sandbox, standby),
        ]

    async def _mcp_tools(self) -> list[Tool]:
        others = [name for name in self._turn.tools if name not in BUILTIN_TOOLS]
        named = [split_mcp_name(name, self._turn.agent.mcp_servers) for name in others]
        needed = sorted({server for server, _ in filter(None, named)})
        if not needed:
            return []

        from watchbill.agents.tools.mcp_servers import RunningServers

        servers = RunningServers(needed, self._turn, self._secrets)
        self._servers.push_async_callback(servers.stop)
        read_only = self._turn.read_only
        return [replace(t, changing=t.name not in read_only) for t in await servers.tools()]

    async def _admit(self, request: Request) -> int:
        """Record a call and take it through the gate. Returns its place in `calls`."""
        place = self._record(request)
        try:
            await self._journal.admit(self._entries[place])
            self._cancel.check(Phase.TOOL)
        except BaseException as error:
            self._not_called(place, error if isinstance(error, Failed) else "The run was stopped.")
            raise
        return place

    async def _call(self, request: Request) -> str:
        tool = self._offered[request.wire_name]
        if self._is_repeat(tool, request):
            return self.refuse([request], holding.REPEATED.format(tool=tool.name))
        place = await self._admit(request)
        try:
            if self.holds(request.wire_name):
                if tool.call:
                    holding.check(tool, _parse_arguments(request.arguments), self._secrets)
                return self.settle(place, holding.HELD, Outcome.HELD)
            assert tool.call is not None
            with self._unseen_writes_of(tool):
                result = await tool.call(_parse_arguments(request.arguments))
        except ToolError as error:
            return self.settle(place, f"Error: {error}", Outcome.ERROR)
        return self.settle(place, result)

    def _unseen_writes_of(self, tool: Tool) -> AbstractContextManager[None]:
        """A server that runs on this machine may write files for the agent."""
        turn = self._turn
        named = split_mcp_name(tool.name, turn.agent.mcp_servers)
        is_local = named and turn.agent.mcp_servers[named[0]].command
        return (
            turn.reach.writing_unseen()
            if turn.reach and is_local and tool.changing
            else nullcontext()
        )

    def _record(self, request: Request) -> int:
        tool = self._offered.get(request.wire_name)
        name = tool.name if tool else well_formed(request.wire_name[:200])
        arguments = _as_recorded(request.arguments)
        changing = tool is None or tool.changing
        self.calls.append(
            ToolCall(
                tool=name, arguments=arguments, allowed=True, changing=changing, result=UNFINISHED
            )
        )
        self._entries.append(self._journal.call(name, arguments, changing=changing))
        return len(self.calls) - 1


def _refusal(why: Failed | str) -> str:
    return f"Not called. {why if isinstance(why, str) else why.failure.message}"


def _as_recorded(arguments: str) -> JsonValue:
    text = well_formed(arguments)
    try:
        return parse_json(text)
    except ValueError:
        return text


def _parse_arguments(text: str) -> dict[str, JsonValue]:
    try:
        arguments = parse_json(text)
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object.")
    return arguments


def _clip(result: str) -> str:
    """Both ends are kept: one says what this is, and the other how it ended or how to go on."""
    if len(result) <= MAX_RESULT_CHARACTERS:
        return result
    half = PAGE_CHARACTERS // 2
    return f"{result[:half]}\n[{len(result) - 2 * half:,} characters left out]\n{result[-half:]}"


def _bad_setup(code: str, message: str, remedy: str) -> Failed:
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, code, message, remedy)
