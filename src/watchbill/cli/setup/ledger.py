"""Commands that look after the ledger."""

from pathlib import Path
from typing import Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, fields, local, print_json, say, show
from watchbill.cli.session import opened

commands = typer.Typer()


@commands.command()
def backup(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A new file, or a folder.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    secrets: Annotated[
        bool,
        typer.Option("--secrets", help="Add keys, tokens, and what runs kept of your workspaces."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the ledger, configuration and workflows to one file, even while the daemon runs."""
    with opened(forgiving=True) as watchbill:
        written = watchbill.backup(path, overwrite=force, secrets=secrets)
    left_out = "To add secrets.env, and what runs kept of your workspaces, use --secrets."
    said = f"Wrote and verified {written}"
    show({"path": written}, as_json, said if secrets else f"{said}\n{left_out}")


@commands.command()
def restore(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A file that `backup` wrote.")],
    as_json: Json = False,
) -> None:
    """Go back to a backup. Nothing that may have happened since is repeated."""
    from watchbill.app import restoring
    from watchbill.base.home import Home

    require_owner("restore a backup")
    restored = restoring.restore(Home.find(), path)
    if as_json:
        print_json(restored)
        return
    say(f"Restored {restored.restored_from}")
    if restored.replaced:
        say(f"The ledger that it replaced is kept as {restored.replaced}")
    if names := restored.replaced_files:
        listed = ", ".join(names[:5]) + (", ..." if names[5:] else "")
        say(f"The files that it replaced are kept in {restored.replaced_files_in}: {listed}")
    if restored.left_postgresql:
        say("The ledger is in SQLite now. `watchbill move-ledger` takes it to PostgreSQL again.")
    if restored.is_unconfigured:
        say("It holds no config.toml. If you had one, put it back, for its rules and channels.")
    say("Watchbill is halted. Check `watchbill list`, then run `watchbill unhalt`.")


@commands.command()
def prune(
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="Such as 30d or 12h.")
    ] = "90d",
    as_json: Json = False,
) -> None:
    """Delete the text of old results and of read messages. Outcomes and the audit stay."""
    with opened() as watchbill:
        pruned = watchbill.prune(older_than)
    if as_json:
        print_json(pruned)
    else:
        say(f"Pruned what was stored before {local(pruned.before)}.")
        counts = {name: number for name, number in vars(pruned).items() if name != "before"}
        fields((name.replace("_", " "), f"{number:,}") for name, number in counts.items())
