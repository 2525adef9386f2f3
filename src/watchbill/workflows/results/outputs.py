"""A run's outputs: JSON and Markdown, and for a source brief a page as well."""

from pathlib import Path

from watchbill.base.files import write_files
from watchbill.workflows.brief import pages
from watchbill.workflows.brief.findings import holds_a_brief
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results import plain
from watchbill.workflows.results.records import WorkflowRun


def names(*, is_brief: bool) -> tuple[str, ...]:
    """The record comes first, and the one to open last."""
    return ("brief.json", "brief.md", "brief.html") if is_brief else ("result.json", "result.md")


def markdown(run: WorkflowRun, snapshot: Json) -> str:
    return pages.markdown(run, snapshot) if holds_a_brief(run, snapshot) else plain.markdown(run)


def write(run: WorkflowRun, snapshot: Json, folder: Path) -> WorkflowRun:
    """Write the outputs to the run's folder and its `out`. Returns the run with their paths."""
    run = run.but(is_brief=holds_a_brief(run, snapshot))
    files = names(is_brief=run.is_brief)
    run = run.but(outputs=tuple((run.out or folder) / name for name in files))
    contents = [run.model_dump_json(indent=2) + "\n", markdown(run, snapshot)]
    if run.is_brief:
        contents.append(pages.html(run, snapshot))
    # The record goes last, so that it never stands beside an older report.
    texts = dict(reversed(list(zip(files, contents, strict=True))))
    write_files(folder, texts)
    if run.out is not None:
        write_files(run.out, texts)
    return run
