"""Commands that write job files, and apply nothing."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput
from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, fields, note, print_json, say, show, table

if TYPE_CHECKING:
    from watchbill.install.crontab import Imported
    from watchbill.install.recipes import Made

commands = typer.Typer()
importing = typer.Typer(help="Write job files from another scheduler's.", no_args_is_help=True)
commands.add_typer(importing, name="import")


@commands.command()
def new(
    recipe: Annotated[
        str | None, typer.Argument(metavar="[RECIPE]", help="Without one, list them.")
    ] = None,
    target: Annotated[
        str | None, typer.Argument(metavar="[URL|LOG]", help="For watch. Default: *.log")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="The test command, if not the usual one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a job from a recipe, fitted to this repository."""
    from watchbill.base.home import Home
    from watchbill.install import recipes

    if recipe is None:
        listed = [(each.name, each.summary) for each in recipes.RECIPES.values()]
        if as_json:
            print_json([{"name": name, "summary": summary} for name, summary in listed])
        else:
            table(("RECIPE", "DOES"), listed, empty="")
            say("\nTo write one here: watchbill new RECIPE")
        return
    require_owner("write a job")
    made = recipes.write(recipes.find(recipe), Path.cwd(), Home.find(), target=target, check=check)
    show(made, as_json, _print_made)


@importing.command()
def crontab(
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write them.")] = Path(),
    as_json: Json = False,
) -> None:
    """Turn a crontab on standard input into job files: crontab -l | watchbill import crontab"""
    from watchbill.base.home import Home
    from watchbill.install.crontab import MAX_BYTES, import_crontab

    require_owner("write a job")
    if sys.stdin.isatty():
        remedy = "Pipe it in: crontab -l | watchbill import crontab"
        raise BadInput("usage", "The crontab is read from standard input.", remedy)
    imported = import_crontab(sys.stdin.buffer.read(MAX_BYTES + 1), to, Home.find())
    for line in imported.skipped:
        note(f"Not imported. {line}")
    show(imported, as_json, _print_imported)


def _print_made(made: "Made") -> None:
    file = shlex.quote(os.path.relpath(made.file))
    first = ("wrote", file) if made.is_new else ("kept", f"{file}, which was there already")
    fields([first, *made.fitted.items()])
    for remark in made.notes:
        say(f"Note: {remark}")
    say("\nNext:")
    fields(
        [
            (f"  watchbill run {file} --dry-run", "try it, and change nothing"),
            (f"  watchbill apply {file}", "turn it on"),
        ]
    )


def _print_imported(imported: "Imported") -> None:
    for file in imported.files:
        say(f"Wrote {file}")
    for remark in imported.notes:
        say(f"Note: {remark}")
    files = shlex.join(map(str, imported.files))
    say("\nNothing is applied yet. Take their lines out of the crontab, and then:")
    say(f"  watchbill apply {files}")
