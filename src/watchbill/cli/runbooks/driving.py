"""`watchbill runbook drive`: work through an approved runbook unattended."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from watchbill.app import decisions
from watchbill.app.assembly import Assembly
from watchbill.automations.definitions import description
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.runs.history import FullRun
from watchbill.base.durations import format_duration
from watchbill.base.errors import BadInput
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.phrases import count
from watchbill.base.unattended import require_owner
from watchbill.cli.jobs.run_reports import StepPrinter
from watchbill.cli.output import Json, local, note, one_line, show
from watchbill.cli.runbooks.runbook import Id, print_status, say_who_drives
from watchbill.cli.session import assembled
from watchbill.policy.proposals import Proposal
from watchbill.runbooks.driving import owner
from watchbill.runbooks.driving.automation import SERVER, budget_in_words
from watchbill.runbooks.driving.owner import Driver
from watchbill.runbooks.driving.sequencing import has_work
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import lookup, start
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.sandbox import overview

commands = typer.Typer()


def _option(metavar: str, help_: str) -> Any:
    return typer.Option(metavar=metavar, help=help_)


@commands.command()
def drive(
    run_id: Id,
    preset: Annotated[str | None, _option("NAME", "The runner and model.")] = None,
    tools: Annotated[
        list[str] | None, _option("NAME,...", "The agent's tools. Default: files and a shell.")
    ] = None,
    fetch_hosts: Annotated[
        list[str] | None, _option("HOST,...", "What fetch_url may reach.")
    ] = None,
    pass_env: Annotated[
        list[str] | None, _option("NAME,...", "Variables that the agent's commands get.")
    ] = None,
    max_turns: Annotated[int | None, _option("N", "Turns in all. Default: 20.")] = None,
    max_tokens: Annotated[int | None, _option("N", "Tokens in all.")] = None,
    max_cost: Annotated[float | None, _option("USD", "US dollars in all.")] = None,
    budget: Annotated[
        str | None, _option("NAME", "A budget in config.toml, in place of those three.")
    ] = None,
    turn_limit: Annotated[str | None, _option("TIME", "For each turn. Default: 30m.")] = None,
    max_tool_calls: Annotated[int | None, _option("N", "For each turn. Default: 200.")] = None,
    max_output_tokens: Annotated[
        int | None, _option("N", "For each reply. Default: the model's maximum.")
    ] = None,
    worktree: Annotated[
        bool, typer.Option("--worktree", help="Work in a git worktree, and leave a branch.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Leave the work to `watchbill serve`, and return.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Approve its draft without being asked.")
    ] = False,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop driving. The runbook stays as it is.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Have an agent work until the runbook completes or needs you. Only the owner can."""
    options = {
        "preset": preset,
        "tools": _listed(tools),
        "fetch_hosts": _listed(fetch_hosts),
        "pass_env": _listed(pass_env),
        "max_turns": max_turns,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "budget": budget,
        "turn_limit": turn_limit,
        "max_tool_calls": max_tool_calls,
        "max_output_tokens": max_output_tokens,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if stop and (given or worktree or detach or yes):
        raise BadInput("usage", "--stop goes with no other option.", "Give it alone.")
    with assembled() as assembly:
        handle = lookup.by_id(assembly.instance, Path(), run_id, anywhere=True)
        if stop:
            show(owner.stop(assembly.engine, handle), as_json, print_status)
            return
        require_owner("drive a runbook")
        if proposal := start.to_approve(handle):
            owner.resolve(assembly.engine, handle, given, in_worktree=worktree)  # It may refuse.
            _take_approval(assembly, proposal, ask=not yes)
        if definition := owner.order(assembly.engine, handle, given, in_worktree=worktree):
            _announce(handle, definition)
        status = (
            owner.hand_over(handle) if detach else _run_in_foreground(assembly, handle, as_json)
        )
        show(status, as_json, print_status)
        if detach:
            say_who_drives(assembly.instance, status)
        elif status.state != "completed":
            raise typer.Exit(1)


def _take_approval(assembly: Assembly, proposal: Proposal, *, ask: bool) -> None:
    """Without a yes the proposal stays pending, and the runbook then refuses to begin."""
    if proposal.change is None:
        return
    note(f"{proposal.change.summary}\n\n{proposal.change.diff}\n")
    if ask:
        note("Approve this, and start? [y/N]")
        answer = ""
        with suppress(OSError, ValueError):  # There may be nothing to read from.
            answer = sys.stdin.readline()
        if answer.strip().lower() not in ("y", "yes"):
            return
    decisions.approve(assembly, proposal.id, proposal.digest)


def _listed(values: list[str] | None) -> list[str] | None:
    return None if values is None else " ".join(values).replace(",", " ").split()


def _run_in_foreground(assembly: Assembly, handle: RunbookHandle, as_json: bool) -> Status:
    said = ""

    def on_wait(details: RunbookDetails) -> None:
        nonlocal said
        if (waiting := _waiting_for(details)) != said:
            note(said := waiting)

    on_step = None if as_json else StepPrinter(note)
    driver = Driver(assembly.engine, handle, _report_turn, on_wait, on_step)
    assembly.courier.start()  # No daemon need be running, and a milestone's notice should not wait.
    try:
        with stopping_on_signals(driver.stop, pass_on=False):
            return driver.run()
    finally:
        assembly.courier.stop()
        assembly.courier.flush()


def _announce(handle: RunbookHandle, definition: Definition) -> None:
    details = handle.get()
    drive, agent = details.drive, definition.agent
    assert drive is not None
    assert agent is not None
    tools = [tool for tool in definition.tools if not tool.startswith(f"mcp__{SERVER}__")]
    budget = budget_in_words(drive.orders, drive.allowances)
    verb = "Driving" if has_work(details) else "Once you have answered, Watchbill will drive"
    note(f"{verb} {handle.run_id} with {agent.model} on {agent.runner}, in {definition.workspace}")
    note(f"Tools: {', '.join(tools)}, and the runbook's own.")
    note(f"Limits: {budget}; {format_duration(definition.limits.timeout)} for each turn.")
    note(f"Sandbox: {description.sandbox_words(definition, handle.config)}.")
    is_confined = description.needs_backend(definition, handle.config)
    for caution in (*agent.weaker, *(overview.notes() if is_confined else ())):
        note(f"Note: {caution}")


def _report_turn(run: FullRun) -> None:
    code = run.diagnostic.code if run.diagnostic else "ok"
    ending = run.status if code == "ok" else f"{run.status} ({code})"
    said = f": {one_line(run.output, 100)}" if run.output.strip() else "."
    note(f"Turn {run.run_id[:8]} {ending} after {count(len(run.tool_calls), 'call')}{said}")


def _waiting_for(details: RunbookDetails) -> str:
    drive = details.drive
    if details.checking or drive is None:
        return "Waiting for the checks that are running."
    if drive.turn or drive.not_before is None:
        return "Waiting for a turn that another process has. Ctrl-C pauses."
    return f"Waiting until {local(drive.not_before)}, in case the failure passes. Ctrl-C pauses."
