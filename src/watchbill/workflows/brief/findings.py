"""A brief's value as typed records, for the code that shows or judges it."""

from watchbill.records import Record
from watchbill.workflows.kernel.contracts import Json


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
    start: int
    end: int
    quote: str
    statement: str

    @property
    def place(self) -> str:
        return f"page {self.page}" if self.page else f"paragraph {self.paragraph_id[1:]}"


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


def findings_of(value: Json) -> list[Finding]:
    """Every finding of a run's value, which may have no report."""
    report = value and Brief.model_validate(value).report
    if not report:
        return []
    return [*report.conclusions, *(each for part in report.dimensions for each in part.findings)]
