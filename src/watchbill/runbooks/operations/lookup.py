"""Which runbook a person means, from where they stand and what they typed."""

from pathlib import Path

from watchbill.base.errors import BadInput
from watchbill.instance import Instance
from watchbill.ledger.schema import storable
from watchbill.policy import proposals
from watchbill.runbooks import store
from watchbill.runbooks.folder import Folder
from watchbill.runbooks.model.runbook import Runbook
from watchbill.runbooks.operations import approvals
from watchbill.runbooks.operations.handle import RunbookHandle


def by_id(
    instance: Instance, folder: Path, run_id: str | None, *, anywhere: bool = False
) -> RunbookHandle:
    """The runbook in this folder or the nearest above it. With no id, the last one changed there.

    With `anywhere`, an id that only one workspace has is found from any folder.
    """
    folder = folder.resolve()
    run_id = None if run_id is None else run_id.strip()
    with instance.ledger.read() as tx:
        known = store.listing(tx, run_id=run_id)
    for place in (folder, *folder.parents):
        if here := [each for each in known if each.workspace == str(place)]:
            return RunbookHandle.open(instance, place, here[0].run_id)
        if run_id and Folder.of(place, run_id).exists():
            return RunbookHandle.open(instance, place, run_id)
    if run_id is None:
        message = f"There is no runbook in {folder}."
        raise BadInput("not-found", message, "Draft one, or give the id of one elsewhere.")
    if anywhere and known:
        return _only(instance, known, run_id, "Run the command in the workspace that you mean.")
    return RunbookHandle.open(instance, folder, run_id)


def by_answer(instance: Instance, answer: str) -> RunbookHandle:
    """The runbook that waits for a decision (`D-...`) or has a revision draft (`R-...`)."""
    prefix, _, rest = storable(answer).partition(":")[0].strip().partition("-")
    with instance.ledger.read() as tx:
        if prefix.upper() == approvals.REVISION_PREFIX:
            change = proposals.get(tx, f"{prefix}-{rest}").change
            found = store.listing(tx, change.workspace, change.target) if change else []
        else:
            found = store.deciding(tx, f"{prefix}-{rest}") if rest else []
    if not found:
        message = f"No runbook waits for the answer {answer[:80]!r}."
        remedy = "It may have been answered. `watchbill runbook status` shows what is open."
        raise BadInput("not-found", message, remedy)
    return _only(instance, found, answer, "Type more of the id.")


def _only(instance: Instance, found: list[Runbook], typed: str, remedy: str) -> RunbookHandle:
    if len(found) > 1:
        places = ", ".join(each.workspace for each in found)
        raise BadInput("ambiguous-id", f"{typed!r} fits a runbook in each of: {places}.", remedy)
    return RunbookHandle.of(instance, found[0])
