"""Any workflow's value as Markdown: headings and nested lists, in which all text stays text."""

import json
from collections.abc import Iterable, Iterator

from watchbill.workflows.inputs.sources import Unread, in_words
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results.labels import Labels
from watchbill.workflows.results.markup import as_markdown_text as text
from watchbill.workflows.results.records import RunStatus, WorkflowRun


def markdown(run: WorkflowRun, snapshot: Json) -> str:
    say = Labels(snapshot)
    blocks = [f"# {text(run.topic or run.workflow)}"]
    if run.failure:
        blocks.append(f"**{ending(run, say)}** {text(cause(run, say))}")
    summary, *gaps = map(text, coverage(run, say))
    blocks += [f"**{say('Coverage')}:** {summary}", "\n".join(f"- {gap}" for gap in gaps)]
    if isinstance(run.value, dict):
        sections = {
            key: value for key, value in run.value.items() if isinstance(value, dict | list)
        }
        rest = {key: value for key, value in run.value.items() if key not in sections}
        blocks.append("\n".join(_bullets(rest)))
        for key, value in sections.items():
            blocks += [f"## {text(key)}", "\n".join(_bullets(value)) or say("None.")]
    elif run.value is not None:
        blocks.append("\n".join(_bullets(run.value)) if _is_nested(run.value) else _leaf(run.value))
    if run.unread:
        lines = [
            f"- **{text(source)}**: {text(words)}" for source, words in unread(run.unread, say)
        ]
        blocks += [f"## {say('Not read')}", "\n".join(lines)]
    blocks.append(text(say("Run {} of {}, with {}.", run.run_id, run.workflow, run.model)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def ending(run: WorkflowRun, say: Labels) -> str:
    return say(
        "This run was cancelled." if run.status is RunStatus.CANCELLED else "This run failed."
    )


def cause(run: WorkflowRun, say: Labels) -> str:
    said = (run.failure.message, run.failure.remedy) if run.failure else ()
    return " ".join(map(say.translated, said))


def coverage(run: WorkflowRun, say: Labels) -> Iterator[str]:
    """One line on the whole, and then one for each gap."""
    covered = run.coverage
    if covered is None:
        yield say("The run did not reach its end." if run.failure else "Not recorded.")
        return
    counted = "{} of {} materials used." if covered.of_materials else "{} of {} items answered."
    yield (
        say(counted, covered.used, covered.total)
        if covered.total
        else say("All of the input was used.")
    )
    for gap in covered.missing:
        yield f"{say('Missing: {}.', gap.item)} {say.translated(gap.reason)}"
    for name, pages in (
        () if run.unread else covered.blank_pages.items()
    ):  # Older readers list none.
        yield f"{name}: {say('No text could be read on page {}.', ', '.join(map(str, pages)))}"
    yield from omissions(run, say)


def unread(parts: Iterable[Unread], say: Labels) -> Iterator[tuple[str, str]]:
    """Each source, with a sentence on what was not read in it."""
    for source, sentence, places in in_words(parts):
        where = ", ".join(map(say.translated, places.split(", ")))
        yield source, say.translated(sentence) + (f": {where}." if places else ".")


def omissions(run: WorkflowRun, say: Labels) -> Iterator[str]:
    """What a count of the materials used would hide."""
    if files := sum(each.kind == "file" for each in run.unread):
        yield say("{} more could not be read.", files)
    for step, percent in run.coverage.abridged.items() if run.coverage else ():
        yield say(
            "The model could take only about {}% of what the step {} had to show it.", percent, step
        )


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
