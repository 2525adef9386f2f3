"""`watchbill memory`: the notes that an automation keeps for its next runs."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput
from watchbill.cli.output import Json, local, say, show
from watchbill.cli.session import AutomationId, opened

if TYPE_CHECKING:
    from watchbill.automations.runs.memory import Memory

commands = typer.Typer()


@commands.command()
def memory(
    automation: AutomationId,
    note: Annotated[
        tuple[str, str] | None,
        typer.Option("--set", metavar="NAME TEXT", help="Add a note, or replace one."),
    ] = None,
    delete: Annotated[str | None, typer.Option(metavar="NAME", help="Delete one note.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Delete all its notes.")] = False,
    as_json: Json = False,
) -> None:
    """Show or change the notes that an automation keeps with `remember`."""
    if (note is not None) + (delete is not None) + clear > 1:
        message = "Give only one of --set, --delete and --clear."
        raise BadInput("usage", message, "Nothing was changed.")
    with opened() as watchbill:
        if note is not None:
            found = watchbill.set_note(automation, *note)
        elif delete is not None:
            found = watchbill.set_note(automation, delete, "")
        elif clear:
            found = watchbill.clear_memory(automation)
        else:
            found = watchbill.memory(automation)
    show(found, as_json, _print_memory)


def _print_memory(found: "Memory") -> None:
    if not found.notes:
        say(f'{found.automation_id} has no notes. A run keeps them if its tools list "remember".')
    for note in found.notes:
        author = f"run {note.run_id[:8]}" if note.run_id else "you"
        say(f"{note.name}  (by {author}, {local(note.written_at)})")
        say(textwrap.indent(note.text, "  "))
