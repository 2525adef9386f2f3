"""The entry point: assembles the commands, and turns every error into words and an exit code."""

import sys

import typer

from watchbill.cli import brief, calendar, deliveries, install
from watchbill.cli.output import note, print_json
from watchbill.errors import WatchbillError

app = typer.Typer(
    name="watchbill",
    help="Leave AI agents working unattended, and know what each was allowed to do and did.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(calendar.commands)
app.add_typer(deliveries.commands)
app.add_typer(brief.commands)
app.add_typer(install.commands)


def main() -> None:
    try:
        app()
    except WatchbillError as error:
        _report(error)
        sys.exit(error.exit_code)


def _report(error: WatchbillError) -> None:
    if "--json" in sys.argv:
        print_json(
            {"error": {"code": error.code, "message": error.message, "remedy": error.remedy}}
        )
    note(f"Error [{error.code}]: {error.message}\n{error.remedy}")
