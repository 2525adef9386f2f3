"""A brief's value as typed records, for the code that shows or judges it."""

from watchbill.base.records import Record
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.results.records import WorkflowRun


class Finding(Record):
    id: str
    kind: str
    text: str
    evidence_ids: tuple[str, ...]
    unquoted_numbers: tuple[str, ...]


class Dimension(Record):
    name: str
    findings: tuple[Finding, ...]


class Report(Record):
    title: str
    conclusions: tuple[Finding, ...]
    dimensions: tuple[Dimension, ...]


class Evidence(Record):
    id: str
    material_id: str
    material: str
    paragraph_id: str
    page: int | None
    source_part: str | None = None
    """Such as "slide 3" or "sheet Costs"."""
    start: int
    end: int
    quote: str
    statement: str

    @property
    def place(self) -> str:
        if self.page:
            return f"page {self.page}"
        return self.source_part or f"paragraph {self.paragraph_id[1:]}"


class Rejected(Record):
    paragraph_id: str
    quote: str
    statement: str
    reason: str


class Material(Record):
    position: int
    id: str
    title: str
    source_ref: str
    used: bool
    reason: str | None
    rejected: tuple[Rejected, ...]
    blank_pages: tuple[int, ...]


class Coverage(Record):
    used: int
    total: int
    required: int
    missing: tuple[str, ...]


class Brief(Record):
    topic: str
    coverage: Coverage
    materials: tuple[Material, ...]
    evidence: tuple[Evidence, ...]
    report: Report | None


def holds_a_brief(run: WorkflowRun, snapshot: Json) -> bool:
    """Whether a run may be shown as a brief, which says that every quote is in its source.

    A spec can end with any value that it likes, so that claim is not taken on the spec's word.
    """
    if not run.is_brief or run.value is None:
        return run.is_brief
    try:
        brief = Brief.model_validate(run.value)
        paragraphs = paragraphs_of(snapshot)
        spans = [paragraphs[e.material_id, e.paragraph_id][e.start : e.end] for e in brief.evidence]
    except (ValueError, LookupError, TypeError):
        return False
    known = {each.id for each in brief.evidence}
    return spans == [each.quote for each in brief.evidence] and all(
        known >= set(each.evidence_ids) and (each.evidence_ids or each.kind == "recommendation")
        for each in findings_of(run.value)
    )


def paragraphs_of(snapshot: Json) -> dict[tuple[str, str], str]:
    """Each paragraph's text, by its material's id and its own."""
    return {
        (material["id"], paragraph["id"]): paragraph["text"]
        for material in snapshot["materials"]
        for paragraph in material["paragraphs"]
    }


def findings_of(value: Json) -> list[Finding]:
    """Every finding of a run's value, which may have no report."""
    report = value and Brief.model_validate(value).report
    if not report:
        return []
    return [*report.conclusions, *(each for part in report.dimensions for each in part.findings)]
