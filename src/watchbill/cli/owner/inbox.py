"""`watchbill inbox`: results, incidents and requests, as they reached the owner."""

from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.cli.output import Json, local, note, one_line, say, show, table
from watchbill.cli.session import Limit, opened

if TYPE_CHECKING:
    from watchbill.delivery.inbox import InboxMessage

commands = typer.Typer()


@commands.command()
def inbox(
    message: Annotated[
        str | None, typer.Argument(metavar="MESSAGE", help="Read this one, and mark it as read.")
    ] = None,
    unread: Annotated[bool, typer.Option("--unread", help="List only unread ones.")] = False,
    mark_read: Annotated[
        bool, typer.Option("--mark-read", help="After listing, mark all as read.")
    ] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List the messages in the inbox, newest first, or read one."""
    with opened(forgiving=True) as watchbill:
        if message is not None:
            show(watchbill.read_message(message), as_json, _print_message)
        else:
            show(watchbill.inbox(unread_only=unread, limit=limit), as_json, _print_list)
        if mark_read:
            note(f"Marked as read: {watchbill.mark_all_read()}.")


def _print_list(messages: "list[InboxMessage]") -> None:
    rows = [
        (
            f"{'*' if each.unread else ' '} {each.id[:8]}",
            local(each.updated_at),
            each.kind,
            one_line(_excerpt(each), 100),
        )
        for each in messages
    ]
    table(("  MESSAGE", "WHEN", "KIND", "ABOUT"), rows, empty="There are no messages.")
    if any(each.unread for each in messages):
        say("\n* is unread. To read one: watchbill inbox MESSAGE")


def _excerpt(message: "InboxMessage") -> str:
    match message.kind:
        case "result":
            return f"{message.title}: {message.text}"
        case "proposal":
            return f"{message.title}: {message.text.splitlines()[0]}"
    return message.title


def _print_message(message: "InboxMessage") -> None:
    say(f"{message.title} ({local(message.updated_at)})\n\n{message.text.rstrip()}")
    if message.kind == "result":
        say(f"\nThe whole record: watchbill result {message.about[:8]}")
