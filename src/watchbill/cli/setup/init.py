"""`watchbill init`: the first command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, fields, say, show

if TYPE_CHECKING:
    from watchbill.install.initialising import Start

commands = typer.Typer()


@commands.command()
def init(
    save_keys: Annotated[
        bool, typer.Option("--save-keys", help="Copy the keys found to secrets.env in the home.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find your keys and hosts, and write a configuration and a first automation."""
    from watchbill.base.home import Home
    from watchbill.install.initialising import initialise

    require_owner("write the configuration")
    show(initialise(Home.find(), Path.cwd(), save_keys=save_keys), as_json, _print_start)


def _print_start(start: "Start") -> None:
    kept = [file for file in (start.config, start.automation) if file not in start.written]
    fields(
        [
            ("keys", ", ".join(start.keys) or "none found"),
            ("hosts", ", ".join(start.hosts) or "none found"),
            ("model", start.model),
            ("wrote", "\n".join(map(str, start.written))),
            ("kept", "\n".join(map(str, kept))),
        ]
    )
    for remark in start.notes:
        say(f"Note: {remark}")
    file = shlex.quote(start.automation.name)
    steps = [
        (f"watchbill run {file}", "try it now"),
        (f"watchbill apply {file}", "schedule it"),
        ("watchbill new", "list the recipes for other jobs"),
        ("watchbill serve", "keep the schedule; `watchbill open` then shows the console"),
        ("watchbill install service", "or keep it without a terminal"),
        *((f"watchbill install {host}", "give that agent the tools") for host in start.hosts),
    ]
    say("\nNext:")
    fields((f"  {command}", purpose) for command, purpose in steps)
