"""`watchbill channel`: where messages go."""

from typing import Annotated

import typer

from watchbill.base import unattended
from watchbill.cli.output import Json, say, show, table
from watchbill.cli.session import instance_alone
from watchbill.delivery import checks
from watchbill.delivery.checks import ChannelSummary, ChannelTest

commands = typer.Typer()


@commands.command("list")
def list_channels(as_json: Json = False) -> None:
    """List the channels, and say whether their secrets are set."""
    with instance_alone() as instance:
        show(checks.list_channels(instance), as_json, _print_channels)


@commands.command("test")
def try_channel(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A channel in config.toml.")],
    as_json: Json = False,
) -> None:
    """Send a test message, and say whether the channel accepted it."""
    unattended.require_owner("test a channel")
    with instance_alone() as instance:
        result = checks.try_channel(instance, name.strip())
    show(result, as_json, _print_test)
    if not result.accepted:
        raise typer.Exit(1)


def _print_channels(found: list[ChannelSummary]) -> None:
    def secret(one: ChannelSummary) -> str:
        if one.variable is None:
            return "-"
        return f"{one.variable} ({'set' if one.variable_is_set else 'not set'})"

    rows = [(one.name, one.kind, one.host or "-", secret(one)) for one in found]
    table(("CHANNEL", "KIND", "HOST", "SECRET"), rows, empty="")


def _print_test(result: ChannelTest) -> None:
    if result.accepted:
        say(f"{result.channel} accepted the test message.")
    else:
        say(f"The test of {result.channel} failed: {result.error}.\n{result.remedy}")
