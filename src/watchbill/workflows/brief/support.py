"""The owner's word on whether a finding is supported. It never touches the structural checks."""

from contextlib import suppress

from watchbill.base.errors import BadInput, Refused, suggest
from watchbill.base.home import Home
from watchbill.workflows.brief.findings import findings_of
from watchbill.workflows.results import outputs
from watchbill.workflows.results.records import Judge, Mark, Support, WorkflowRun
from watchbill.workflows.results.store import find_folder, refusing_failed_writes


def mark_support(
    home: Home, run_id: str, finding_id: str, support: Support, note: str | None = None
) -> WorkflowRun:
    """Replace the owner's mark on one finding, and write the run's outputs again.

    With no `note`, the mark keeps the one that it had.
    """
    folder = find_folder(home, run_id)
    finding = _known_finding(folder.run(), finding_id)
    with folder.locked():
        run = folder.stored_run()
        marks = [mark for mark in run.marks if (mark.finding, mark.by) != (finding, Judge.OWNER)]
        if support is not Support.NOT_REVIEWED:
            if note is None:
                note = next((mark.note for mark in run.marks if mark not in marks), "")
            note = note.replace("\r\n", "\n").encode(errors="replace").decode().strip()
            marks.append(Mark(finding=finding, support=support, by=Judge.OWNER, note=note))
        run = run.but(marks=tuple(marks), out=run.out if _still_holds(run) else None)
        with refusing_failed_writes():
            run = outputs.write(run, folder.stored_input(), folder.path)
            folder.save(run)
    return run


def _known_finding(run: WorkflowRun, typed: str) -> str:
    known = (
        [finding.id for finding in findings_of(run.value)]
        if run.is_brief and not run.pruned
        else []
    )
    if not known:
        message = f"Run {run.run_id} is {'pruned' if run.pruned else run.status} and has no report."
        raise Refused("no-report", message, "Choose a run that succeeded.")
    finding = typed.strip().lower()
    if finding not in known:
        message = f"Run {run.run_id} has no finding {typed[:40]!r}."
        raise BadInput("unknown-finding", message, suggest("", known))
    return finding


def _still_holds(run: WorkflowRun) -> bool:
    """Whether the output folder has this run's report still, and not a later one's."""
    with suppress(OSError, ValueError):
        if run.out is not None:
            record = outputs.names(is_brief=True)[0]
            copy = WorkflowRun.model_validate_json((run.out / record).read_bytes())
            return copy.run_id == run.run_id
    return False
