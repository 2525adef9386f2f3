"""What every form of a report says, worked out once."""

from functools import cached_property

from watchbill.workflows.brief.findings import (
    Brief,
    Evidence,
    Finding,
    Material,
    findings_of,
    paragraphs_of,
)
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results import plain
from watchbill.workflows.results.citations import surroundings
from watchbill.workflows.results.labels import Labels
from watchbill.workflows.results.records import Judge, Mark, Support, WorkflowRun

_NARROWED = (
    "The embedded model only chose among sentences that share a word with the topic or a "
    "dimension. Another model would read for meaning, and compare."
)


class View:
    def __init__(self, run: WorkflowRun, snapshot: Json) -> None:
        self.run = run
        self.say = Labels(snapshot)
        self.brief = None if run.value is None else Brief.model_validate(run.value)
        self.report = self.brief.report if self.brief else None
        self.title = self.report.title if self.report else run.topic or self.say("Source brief")
        self.materials = self.brief.materials if self.brief else ()
        self.evidence = {each.id: each for each in self.brief.evidence} if self.brief else {}
        self.ending, self.cause = plain.ending(run, self.say), plain.cause(run, self.say)
        self._snapshot = snapshot
        self._findings = findings_of(run.value)

    @property
    def coverage(self) -> str:
        if self.brief is None:
            return self.say("No report was made, so no material is covered.")
        coverage = self.brief.coverage
        parts = [self.say("{} of {} materials used.", coverage.used, coverage.total)]
        if coverage.missing:
            parts.append(self.say("Missing: {}.", ", ".join(coverage.missing)))
        return " ".join([*parts, *plain.omissions(self.run, self.say)])

    @property
    def checks(self) -> str:
        if failed := [check.name for check in self.run.checks if not check.passed]:
            return self.say("Failed: {}.", ", ".join(failed))
        if self.report is None:
            return self.say("Not reached.")
        return self.say("Passed. Every quote is in its source, and every fact cites one.")

    @property
    def support(self) -> str:
        total = len(self._findings)
        judges = [mark.by for mark in self.run.marks]
        parts = []
        if Judge.OWNER in judges:
            parts.append(
                self.say("The owner marked {} of {} findings.", judges.count(Judge.OWNER), total)
            )
        if Judge.MODEL in judges:
            parts.append(
                self.say("A model labelled {} of {} findings.", judges.count(Judge.MODEL), total)
            )
        if not parts:
            parts.append(self.say("Not reviewed. A real quote may still not support its claim."))
        if self.run.review_error:
            parts.append(self.say("The review failed: {}", self.run.review_error))
        return " ".join(parts)

    @property
    def summary(self) -> list[tuple[str, str]]:
        rows = [("Coverage", self.coverage), ("Checks", self.checks)]
        if self.run.topic not in ("", self.title):
            rows.insert(0, ("Topic", self.run.topic))
        if self.report:
            rows.append(("Support", self.support))
        if self.brief and self.run.narrowed:
            rows.append(("Method", self.say(_NARROWED)))
        return [(self.say(label), text) for label, text in rows]

    @property
    def sections(self) -> list[tuple[str, tuple[Finding, ...]]]:
        if self.report is None:
            return []
        dimensions = [(each.name, each.findings) for each in self.report.dimensions]
        return [(self.say("Conclusions"), self.report.conclusions), *dimensions]

    @property
    def has_general_findings(self) -> bool:
        """Whether some finding of a dimension belongs in no one material's row."""
        return any(not self.only_source(each) for _, part in self.sections[1:] for each in part)

    @property
    def gaps(self) -> list[Material]:
        """The materials of which all or part is not covered."""
        return [each for each in self.materials if each.reason or each.rejected or each.blank_pages]

    @property
    def unread(self) -> list[tuple[str, str]]:
        """A page with no text is among the gaps already."""
        parts = (each for each in self.run.unread if each.kind != "page" or not self.brief)
        return list(plain.unread(parts, self.say))

    @cached_property
    def passages(self) -> list[tuple[Evidence, str, str]]:
        """All evidence, cited or not, with the text before and after it."""
        texts = paragraphs_of(self._snapshot) if self.evidence else {}
        return [
            (each, *surroundings(texts[each.material_id, each.paragraph_id], each.start, each.end))
            for each in self.evidence.values()
        ]

    def cited(self, finding: Finding) -> list[Evidence]:
        return [self.evidence[each] for each in finding.evidence_ids]

    def cites(self, findings: tuple[Finding, ...], material_id: str | None) -> bool:
        return any(each.material_id == material_id for f in findings for each in self.cited(f))

    def only_source(self, finding: Finding) -> str | None:
        """The material that a finding rests on, if it is just one."""
        sources = {each.material_id for each in self.cited(finding)}
        return sources.pop() if len(sources) == 1 else None

    def remarks(self, finding: Finding) -> list[tuple[str, str]]:
        """What the program and the judges say of a finding, each with its tone."""
        remarks = []
        if finding.unquoted_numbers:
            numbers = ", ".join(finding.unquoted_numbers)
            remarks.append(("doubt", self.say("Not in its quotes: {}", numbers)))
        marks = [mark for mark in self.run.marks if mark.finding == finding.id]
        remarks += [_remark(mark, self.say) for mark in marks]
        if self.run.marks and not marks:
            remarks.append(("plain", self.say("Not reviewed")))
        return remarks


def _remark(mark: Mark, say: Labels) -> tuple[str, str]:
    label = say(mark.support.replace("-", " "))
    note = f" ({mark.note})" if mark.note else ""
    who = "Owner: {}" if mark.by is Judge.OWNER else "A model's label: {}"
    if mark.support is not Support.SUPPORTED:
        tone = "doubt"
    else:
        tone = "sure" if mark.by is Judge.OWNER else "plain"
    return tone, say(who, label + note)
