"""`watchbill install`: fitting Watchbill into the system and into hosts."""

from typing import Annotated

import typer

from watchbill import unattended
from watchbill.cli.output import Json, note, print_json, say

commands = typer.Typer()
install = typer.Typer(help="Set Watchbill up as a service.", no_args_is_help=True)
commands.add_typer(install, name="install")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and stop.")]
Uninstall = Annotated[bool, typer.Option("--uninstall", help="Remove what was installed.")]


@install.command("service")
def install_service(
    dry_run: DryRun = False, uninstall: Uninstall = False, as_json: Json = False
) -> None:
    """Write a systemd user unit or a launchd agent that keeps `watchbill serve` running."""
    from watchbill import service
    from watchbill.home import Home

    home = Home.find()
    unit = service.service_for(home)
    changed = False
    if not dry_run:
        unattended.require_owner("install or remove the service")
        changed = service.uninstall(unit) if uninstall else service.install(unit, home)
    next_commands = unit.stop_commands if uninstall else unit.start_commands

    if as_json:
        text = None if uninstall else unit.text
        print_json({"path": unit.path, "changed": changed, "text": text, "commands": next_commands})
    elif uninstall and not changed:
        exists = unit.path.exists()
        say(f"Would remove {unit.path}" if exists else f"There is no service at {unit.path}")
    elif uninstall:
        say(f"Removed {unit.path}")
        _print_commands("To stop it, run:", next_commands)
    elif dry_run:
        note(f"Would write {unit.path}")
        say(unit.text.rstrip())
    else:
        say(f"Wrote {unit.path}" if changed else f"{unit.path} is up to date.")
        _print_commands("To start it, and keep it running, run:", next_commands)
        say(f"\nA service does not see your shell's variables. Put keys in {home.secrets_file}")


def _print_commands(heading: str, lines: tuple[str, ...]) -> None:
    say(f"\n{heading}")
    for line in lines:
        say(f"  {line}")
