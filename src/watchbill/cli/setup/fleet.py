"""Commands for more machines than one."""

import logging
from typing import Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, print_json, say

logger = logging.getLogger(__name__)

commands = typer.Typer()


@commands.command()
def worker(
    queue: Annotated[str, typer.Option(metavar="NAME", help="The queue whose work it runs.")],
    concurrency: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="How many runs at once.")
    ] = 1,
    as_json: Json = False,
) -> None:
    """Run the work that a queue gets through Temporal, until Ctrl-C or SIGTERM."""
    from watchbill.app.assembly import local_executors
    from watchbill.base.home import Home
    from watchbill.fleet import working

    require_owner("start a worker")
    logging.getLogger("watchbill").setLevel(logging.INFO)
    working.work(Home.find(), queue, concurrency, local_executors)
    logger.info("Stopped.")
    if as_json:
        print_json({"stopped": True})


@commands.command("move-ledger")
def move_ledger(
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="[URL]", help="An empty database. The default is the one in config.toml."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Move the SQLite ledger, whole, into PostgreSQL, and use that from now on."""
    from watchbill.base.home import Home
    from watchbill.fleet import moving

    require_owner("move the ledger")
    moved = moving.move(Home.find(), url)
    if as_json:
        print_json(moved)
        return
    say(f"Moved and checked {sum(moved.rows.values()):,} rows in {len(moved.rows)} tables.")
    say(f"config.toml names the database. The SQLite ledger is kept as {moved.kept}")
    say("Restart any Watchbill process that is still running from this home.")
