"""A run's three outputs: JSON, Markdown, and one HTML page that needs no script or network."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from watchbill.workflows.brief.view import View
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.records import WorkflowRun
from watchbill.workflows.store import write_files

JSON = "brief.json"
MARKDOWN = "brief.md"
HTML = "brief.html"

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~#$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def markdown(run: WorkflowRun, snapshot: Json) -> str:
    return _templates(html=False).get_template("brief.md.jinja").render(view=View(run, snapshot))


def write(run: WorkflowRun, snapshot: Json, folder: Path) -> WorkflowRun:
    """Write the outputs to the run's folder and its `out`. Returns the run with their paths."""
    shown = run.out or folder
    run = run.but(outputs=(shown / JSON, shown / MARKDOWN, shown / HTML))
    page = _templates(html=True).get_template("brief.html.jinja")
    texts = {
        HTML: page.render(view=View(run, snapshot)),
        MARKDOWN: markdown(run, snapshot),
        JSON: run.model_dump_json(indent=2) + "\n",
    }
    write_files(folder, texts)
    if run.out is not None:
        write_files(run.out, texts)
    return run


@cache
def _templates(*, html: bool) -> Environment:
    """Every value that a template prints is escaped, so no template can forget to."""
    return Environment(
        loader=PackageLoader("watchbill.workflows.brief"),
        autoescape=html,
        finalize=None if html else _as_markdown_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _as_markdown_text(value: object) -> str:
    line = " ".join(_CONTROLS.sub(" ", str(value)).split())
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line))
