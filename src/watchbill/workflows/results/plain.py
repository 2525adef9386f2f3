"""Any workflow's value as Markdown: headings and nested lists, in which all text stays text."""

import json
from collections.abc import Iterator

from watchbill.workflows.inputs.sources import in_words
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results.markup import as_markdown_text as text
from watchbill.workflows.results.records import RunStatus, WorkflowRun


def markdown(run: WorkflowRun) -> str:
    blocks = [f"# {text(run.topic or run.workflow)}"]
    if run.failure:
        how = "was cancelled" if run.status is RunStatus.CANCELLED else "failed"
        blocks.append(f"**This run {how}.** {text(run.failure.message)} {text(run.failure.remedy)}")
    if isinstance(run.value, dict):
        sections = {
            key: value for key, value in run.value.items() if isinstance(value, dict | list)
        }
        rest = {key: value for key, value in run.value.items() if key not in sections}
        blocks.append("\n".join(_bullets(rest)))
        for key, value in sections.items():
            blocks += [f"## {text(key)}", "\n".join(_bullets(value)) or "None."]
    elif run.value is not None:
        blocks.append("\n".join(_bullets(run.value)) if _is_nested(run.value) else _leaf(run.value))
    if run.unread:
        lines = [
            f"- **{text(source)}**: {sentence}{': ' if places else ''}{text(places)}."
            for source, sentence, places in in_words(run.unread)
        ]
        blocks += ["## Not read", "\n".join(lines)]
    blocks.append(f"Run {run.run_id} of {text(run.workflow)}, with {text(run.model)}.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _bullets(value: Json) -> Iterator[str]:
    is_object = isinstance(value, dict)
    for key, each in value.items() if is_object else enumerate(value, start=1):
        marker = f"- **{text(key)}:** " if is_object else f"{key}. "
        if not _is_nested(each):
            yield marker + _leaf(each)
            continue
        inner = list(_bullets(each))
        # An item of a list opens with its first field, if that takes one line.
        opens = (
            not is_object and isinstance(each, dict) and not _is_nested(next(iter(each.values())))
        )
        yield marker + inner.pop(0).removeprefix("- ") if opens else marker.rstrip()
        yield from (" " * (2 if is_object else len(marker)) + line for line in inner)


def _is_nested(value: Json) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _leaf(value: Json) -> str:
    if value is None or isinstance(value, dict | list):
        return "none"
    return text(value if isinstance(value, str) else json.dumps(value))
