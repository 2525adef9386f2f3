"""The entry point: assembles the commands, and turns every error into words and an exit code."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from watchbill.base.errors import BadInput, WatchbillError
from watchbill.cli.groups import group
from watchbill.cli.jobs import automations, calendar, job_files, memory, runs
from watchbill.cli.learning import promote, verdicts
from watchbill.cli.logs import logging_to_stderr
from watchbill.cli.output import note, print_json, say
from watchbill.cli.owner import decisions, inbox, oversight
from watchbill.cli.setup import console, fleet, init, install, ledger, serve
from watchbill.cli.workflows import brief

_OBJECTS_OF_THE_START = 400_000
_OBJECTS_BETWEEN_COLLECTIONS = 10_000

_RUNBOOKS = "Govern a long task: an approved plan, checked evidence, a pause that holds."
_PANELS = {
    "Automations": [each.commands for each in (job_files, automations, runs, memory, calendar)],
    "Messages and oversight": [
        inbox.commands,
        decisions.commands,
        oversight.commands,
        group(
            "deliveries", "List, retry and cancel messages to outside channels.", "owner.deliveries"
        ),
        group("channel", "List the channels, and test one.", "owner.channels"),
    ],
    "Learning and recovery": [
        verdicts.commands,
        promote.commands,
        group("guidance", "Advise automations that keep missing.", "learning.guidance"),
        group("preferences", "Set and review the style of answers.", "learning.preferences"),
        group("goal", "Keep an objective waiting for an event.", "learning.goals"),
        group("recovery", "Have Watchbill tend itself by fixed rules.", "learning.recovery"),
    ],
    "Runbooks": [group("runbook", _RUNBOOKS, "runbooks.runbook", "runbooks.driving")],
    "Workflows": [
        brief.commands,
        group("forge", "Turn a method into a tool that others can install.", "workflows.forge"),
    ],
    "Setting up and looking after": [
        each.commands for each in (init, serve, console, install, ledger, fleet)
    ],
}

_EVERY_DAY = ("new", "run", "apply", "serve", "open", "pending", "result", "approve", "reject")


class _EveryDayFirst(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        first = {name: self.commands[name] for name in _EVERY_DAY}
        for command in first.values():
            command.rich_help_panel = "Every day"  # type: ignore[attr-defined]
        self.commands = first | dict(self.commands)


app = typer.Typer(
    name="watchbill", cls=_EveryDayFirst, no_args_is_help=True, pretty_exceptions_enable=False
)
for _panel, _parts in _PANELS.items():
    for _commands in _parts:
        for _entry in (*_commands.registered_commands, *_commands.registered_groups):
            _entry.rich_help_panel = _panel
        app.add_typer(_commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"watchbill {version('watchbill')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Leave AI agents working unattended, and know what each was allowed to do and did."""


def main() -> None:
    _collect_garbage_seldom()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every package for any.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(invoke(sys.argv[1:]))
    except OSError:  # Output cannot be written, as in `watchbill history | head`.
        os._exit(1)  # An ordinary exit would try to flush it again.


def _collect_garbage_seldom() -> None:
    """Starting makes many objects and next to no garbage, so those are never searched."""

    def leave_the_start_behind(*_: object) -> None:
        gc.callbacks.remove(leave_the_start_behind)
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    gc.set_threshold(_OBJECTS_OF_THE_START)
    gc.callbacks.append(leave_the_start_behind)
    atexit.register(gc.freeze)


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        with logging_to_stderr():
            code = app(arguments, prog_name="watchbill", standalone_mode=False)
    except typer.TyperException as error:
        if not (message := error.format_message()):
            return error.exit_code  # No arguments: the help has been printed.
        context = getattr(error, "ctx", None)
        remedy = f"See: {context.command_path if context else 'watchbill'} --help"
        return _report(BadInput("usage", message, remedy), arguments)
    except WatchbillError as error:
        return _report(error, arguments)
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"{error.strerror or error}: {error.filename or 'while working'}."
        remedy = "Check the path, its permissions, and the free space on its disk."
        return _report(WatchbillError("system-error", message, remedy), arguments)
    except typer.Abort:
        return 1
    return code if isinstance(code, int) else 0


def _report(error: WatchbillError, arguments: Sequence[str]) -> int:
    note(f"Error [{error.code}]: {error.message}\n{error.remedy}".rstrip())
    if "--json" in arguments:
        details = {"code": error.code, "message": error.message, "remedy": error.remedy}
        print_json({"error": details})
    return error.exit_code
