"""`watchbill install`: fitting Watchbill into the system and into hosts."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base import unattended
from watchbill.base.errors import Refused
from watchbill.cli.output import Json, note, print_json, say

if TYPE_CHECKING:
    from watchbill.install.hosts.installation import Installation

commands = typer.Typer()
install = typer.Typer(
    help="Plug Watchbill into a host, or run it as a service.", no_args_is_help=True
)
commands.add_typer(install, name="install")
removal = typer.Typer(help="Undo an install.", no_args_is_help=True)
commands.add_typer(removal, name="uninstall")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and stop.")]
Uninstall = Annotated[bool, typer.Option("--uninstall", help="As `watchbill uninstall`.")]
Program = Annotated[
    str | None, typer.Option(metavar="PATH", help="The host's program, if not on PATH.")
]


def install_host(
    context: typer.Context,
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="FAMILY,...", help="Which families of tools to offer, or all."),
    ] = None,
    package: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Offer this forge package's tool and skill too."),
    ] = None,
    without_package: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Stop offering this package.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The preset of what the agent proposes.")
    ] = None,
    command: Program = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask before Codex is told to trust the hooks.")
    ] = False,
    dry_run: DryRun = False,
    uninstall: Uninstall = False,
    as_json: Json = False,
) -> None:
    from watchbill.base.home import Home
    from watchbill.install.hosts import health, installer
    from watchbill.install.hosts.installation import HostName

    unattended.require_owner("install into a host")  # Even a dry run may start the host.
    installation = installer.choose(
        Home.find(),
        HostName(context.info_name or ""),
        program=command,
        families=_families(tools) if tools else None,
        preset=preset,
        add=package or (),
        drop=without_package or (),
    )
    plan = (installer.plan_uninstall if uninstall else installer.plan_install)(installation)
    if not dry_run:
        for step in plan:
            if step.question and not yes:
                _require_yes(step.question)
        installer.perform(plan)
    changes = [step.words for step in plan]
    if changes and not as_json:
        _print_commands("It would:" if dry_run else "Done:", tuple(changes))
    is_checked = not (dry_run or uninstall)
    if is_checked:
        health.require_live(installation)

    if as_json:
        changed = bool(plan) and not dry_run
        facts = installation.model_dump(exclude={"home"})
        print_json(
            {**facts, "changed": changed, "changes": changes, "guard_live": is_checked or None}
        )
    elif not plan:
        say("Nothing is installed there." if uninstall else "It is up to date.")
    if is_checked and not as_json:
        _print_next(installation)


def uninstall_host(
    context: typer.Context, command: Program = None, dry_run: DryRun = False, as_json: Json = False
) -> None:
    install_host(context, command=command, dry_run=dry_run, uninstall=True, as_json=as_json)


for _host, _title in (
    ("dsh", "DeepSeek Harness"),
    ("claude-code", "Claude Code"),
    ("codex", "Codex"),
):
    _about = (
        f"Give {_title} the tools, the skills and the guard. An option left out stays as it was."
    )
    install.command(_host, help=_about)(install_host)
    removal.command(_host, help=f"Take Watchbill out of {_title}.")(uninstall_host)


@install.command("service")
def install_service(
    dry_run: DryRun = False, uninstall: Uninstall = False, as_json: Json = False
) -> None:
    """Write a systemd user unit or a launchd agent that keeps `watchbill serve` running."""
    from watchbill.base.home import Home
    from watchbill.install import service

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


@removal.command("service")
def uninstall_service(dry_run: DryRun = False, as_json: Json = False) -> None:
    """Remove the unit or agent that `watchbill install service` wrote."""
    install_service(dry_run=dry_run, uninstall=True, as_json=as_json)


def _require_yes(question: str) -> None:
    if not (sys.stdin.isatty() and typer.confirm(question, err=True)):
        remedy = "Nothing was changed. To agree, run this again with --yes."
        raise Refused("not-agreed", question, remedy)


def _families(typed: list[str]) -> list[str]:
    from watchbill.mcp import families

    names = " ".join(typed).replace(",", " ").lower().split()
    if names == ["all"]:
        return []
    families.choose(names)  # It refuses an unknown one.
    return names


def _print_next(installation: "Installation") -> None:
    from watchbill.install.hosts.installer import HOSTS

    say(f"\nThe guard is live. {HOSTS[installation.host].NEXT}")


def _print_commands(heading: str, lines: tuple[str, ...]) -> None:
    say(f"\n{heading}")
    for line in lines:
        say(f"  {line}")
