"""Opening the home for one command, and the arguments that many commands share."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import note

if TYPE_CHECKING:
    from watchbill.app.assembly import Assembly
    from watchbill.app.public import Watchbill
    from watchbill.app.read_only import ReadOnlyWatchbill
    from watchbill.instance import Instance


def opened(*, forgiving: bool = False) -> "Watchbill":
    from watchbill.app.public import Watchbill

    return Watchbill(forgiving=forgiving)


def reading(*, forgiving: bool = False) -> "ReadOnlyWatchbill":
    from watchbill.app.read_only import ReadOnlyWatchbill

    return ReadOnlyWatchbill(forgiving=forgiving)


def instance_alone(*, forgiving: bool = False) -> "closing[Instance]":
    """The home, ledger and configuration, with no feature loaded."""
    from watchbill.instance import Instance

    return closing(Instance.open(forgiving=forgiving))


def assembled(*, forgiving: bool = False) -> "closing[Assembly]":
    """The parts themselves, for what the public class does not offer."""
    from watchbill.app.assembly import assemble
    from watchbill.instance import Instance

    return closing(assemble(Instance.open(forgiving=forgiving)))


def as_owner(act: str) -> "closing[Assembly]":
    """`assembled`, for an act that no agent may take."""
    require_owner(act)
    return assembled()


def remind_of_daemon(watchbill: "Watchbill") -> None:
    from watchbill.automations.views.explanations import START_DAEMON

    codes = {finding.code for finding in watchbill.health().findings}
    if "halted" in codes:
        note("Watchbill is halted, so nothing runs until `watchbill unhalt`.")
    if codes & {"no-daemon", "tick-stale"}:
        note(f"No daemon is running, so nothing starts by itself. {START_DAEMON}")


def _automation_ids(incomplete: str) -> list[str]:
    from watchbill.base.errors import WatchbillError

    try:
        with reading() as watchbill:
            return [each.id for each in watchbill.list() if each.id.startswith(incomplete)]
    except WatchbillError:
        return []


_ID_HELP = "An automation's id, or the start of it."

AutomationId = Annotated[
    str, typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_automation_ids)
]
OptionalAutomationId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help=_ID_HELP, autocompletion=_automation_ids)
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Limit = Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="How many to list.")]
