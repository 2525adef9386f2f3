"""A brief as Markdown, and any result with quotes as one page that needs no script or network."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from watchbill.workflows.brief.view import View
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results import plain
from watchbill.workflows.results.citations import Citations
from watchbill.workflows.results.labels import Labels
from watchbill.workflows.results.markup import as_markdown_text
from watchbill.workflows.results.records import WorkflowRun


def markdown(run: WorkflowRun, snapshot: Json) -> str:
    return _templates(html=False).get_template("brief.md.jinja").render(view=View(run, snapshot))


def html(run: WorkflowRun, snapshot: Json) -> str:
    return _templates(html=True).get_template("brief.html.jinja").render(view=View(run, snapshot))


def result_html(run: WorkflowRun, snapshot: Json, citations: Citations) -> str:
    say = Labels(snapshot)
    page = _templates(html=True).get_template("result.html.jinja")
    return page.render(
        run=run,
        say=say,
        citations=citations,
        coverage=list(plain.coverage(run, say)),
        unread=list(plain.unread(run.unread, say)),
        ending=plain.ending(run, say),
        cause=plain.cause(run, say),
    )


@cache
def _templates(*, html: bool) -> Environment:
    """Every value that a template prints is escaped, so no template can forget to."""
    return Environment(
        loader=PackageLoader("watchbill.workflows.brief"),
        autoescape=html,
        finalize=None if html else as_markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
