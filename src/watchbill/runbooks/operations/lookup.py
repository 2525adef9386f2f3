"""Which runbook a person means, from where they stand and what they typed."""

from pathlib import Path

from watchbill.base.errors import BadInput
from watchbill.instance import Station
from watchbill.ledger.schema import storable
from watchbill.policy import proposals
from watchbill.runbooks import store
from watchbill.runbooks.folder import Folder
from watchbill.runbooks.model.runbook import Runbook
from watchbill.runbooks.operations import approvals
from watchbill.runbooks.operations.handle import Binder


def by_id(station: Station, folder: Path, run_id: str | None, *, anywhere: bool = False) -> Binder:
    """The runbook in this folder or the nearest above it. With no id, the last one changed there.

    With `anywhere`, an id that only one workspace has is found from any folder.
    """
    folder = folder.resolve()
    run_id = None if run_id is None else run_id.strip()
    with station.ledger.read() as tx:
        known = store.listing(tx, run_id=run_id)
    for place in (folder, *folder.parents):
        if here := [each for each in known if each.workspace == str(place)]:
            return Binder.open(station, place, here[0].run_id)
        if run_id and Folder.of(place, run_id).exists():
            return Binder.open(station, place, run_id)
    if run_id is None:
        message = f"There is no runbook in {folder}."
        raise BadInput("not-found", message, "Draft one, or give the id of one elsewhere.")
    if anywhere and known:
        return _only(station, known, run_id, "Run the command in the workspace that you mean.")
    return Binder.open(station, folder, run_id)


def by_answer(station: Station, answer: str) -> Binder:
    """The runbook that waits for a decision (`D-...`) or has a revision draft (`R-...`)."""
    prefix, _, rest = storable(answer).partition(":")[0].strip().partition("-")
    with station.ledger.read() as tx:
        if prefix.upper() == approvals.REVISION_PREFIX:
            change = proposals.get(tx, f"{prefix}-{rest}").change
            found = store.listing(tx, change.workspace, change.target) if change else []
        else:
            found = store.deciding(tx, f"{prefix.upper()}-{rest.lower()}") if rest else []
    if not found:
        message = f"No runbook waits for the answer {answer[:80]!r}."
        remedy = "It may have been answered. `watchbill runbook status` shows what is open."
        raise BadInput("not-found", message, remedy)
    return _only(station, found, answer, "Type more of the id.")


def _only(station: Station, found: list[Runbook], typed: str, remedy: str) -> Binder:
    if len(found) > 1:
        places = ", ".join(each.workspace for each in found)
        raise BadInput("ambiguous-id", f"{typed!r} fits a runbook in each of: {places}.", remedy)
    return Binder.of(station, found[0])
