"""The commands that keep running: the daemon, and the tools for an agent."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from watchbill.cli.output import Json, print_json
from watchbill.cli.session import assembled, opened

logger = logging.getLogger(__name__)

commands = typer.Typer()


@commands.command()
def serve(
    no_scheduler: Annotated[
        bool, typer.Option("--no-scheduler", help="Deliver messages, and run nothing.")
    ] = False,
    no_web: Annotated[bool, typer.Option("--no-web", help="Serve no web page.")] = False,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="The console's port. 0 takes a free one."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run automations as they come due, and serve the web console."""
    from watchbill.base.home import Home

    logging.getLogger("watchbill").setLevel(logging.INFO)
    # A typo and a reboot must not stop every job, but nor may jobs run without their rules.
    with opened(forgiving=Home.find().last_good_config_file.exists()) as watchbill:
        logger.info("Serving %s", watchbill.home)
        watchbill.serve(scheduler=not no_scheduler, web=not no_web, port=port)
    logger.info("Stopped.")
    if as_json:
        print_json({"stopped": True})


@commands.command()
def mcp(
    workspace: Annotated[
        Path, typer.Option(metavar="DIR", help="The one workspace that the agent can reach.")
    ] = Path(),
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="The preset of what it proposes.")
    ] = "default",
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="FAMILY,...", help="Which families to offer. The default is all."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Accepted. MCP is JSON.")] = False,
) -> None:
    """Offer Watchbill's tools to an agent, over MCP on standard input and output."""
    from watchbill.automations.definitions.resolve import resolve_scope
    from watchbill.mcp import families, server

    chosen = families.choose(tools or [])
    with assembled() as assembly:
        scope = resolve_scope(workspace, preset, assembly.instance.config.load())
        server.serve(assembly, scope, chosen)
