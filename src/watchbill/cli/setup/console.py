"""Commands for getting into the web console and the HTTP API."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput, Refused
from watchbill.base.files import PRIVATE, write_file
from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, note, print_json, say, show
from watchbill.cli.session import instance_alone

if TYPE_CHECKING:
    from watchbill.instance import Instance

commands = typer.Typer()


@commands.command("open")
def open_console(
    public: Annotated[
        bool, typer.Option("--public", help="Make the link for public_url, as for a phone.")
    ] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
    as_json: Json = False,
) -> None:
    """Print a link that signs you in to the web console, and open it."""
    from watchbill.web.credentials import LINK_LIFE, Credentials

    require_owner("sign in to the console")
    with instance_alone() as instance:
        address = _address(instance, public=public)
        credentials = Credentials.current(instance)
    link = f"{address}/sign-in?ticket={credentials.ticket()}"
    if as_json:
        print_json({"url": link, "address": address, "expires_at": credentials.now + LINK_LIFE})
        return
    say(link)
    note(f"It signs one browser in as the owner, once, within {LINK_LIFE.seconds // 60} minutes.")
    if sys.stdout.isatty() and not (public or no_browser):
        _launch(link, credentials.folder)


@commands.command()
def token(
    role: Annotated[
        str, typer.Argument(metavar="[ROLE]", help="owner, trigger or metrics.")
    ] = "owner",
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace it. The owner's signs every browser out.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a token for the HTTP API: the owner's, or one that can only trigger or read metrics."""
    from watchbill.web import credentials

    require_owner("read a token")
    chosen = credentials.Role.parse(role, "a role")
    with instance_alone() as instance:
        if rotate:
            credentials.rotate(instance, chosen)
        current = credentials.Credentials.current(instance)
    secret = current.token(chosen)
    show({"role": chosen, "token": secret, "file": current.file(chosen)}, as_json, secret)


def _address(instance: "Instance", *, public: bool) -> str:
    from watchbill.app import console

    best = next(iter(console.standings(instance.home)), None)
    if best is None:
        remedy = "Start `watchbill serve`, without --no-web."
        raise Refused("no-console", "No web console is running for this home.", remedy)
    if best.problem:
        raise Refused("console-down", best.problem, best.remedy)
    address = instance.config.load().public_url if public else best.address
    if address is None:
        remedy = 'Add public_url = "https://..." to config.toml.'
        raise BadInput("no-public-url", "The console has no public address.", remedy)
    return address


def _launch(link: str, private_folder: Path) -> None:
    """By way of a private file, since other users can read a browser's command line."""
    import html

    page = private_folder / "open.html"
    refresh = f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">\n'
    write_file(page, refresh, mode=PRIVATE)
    typer.launch(page.as_uri())
