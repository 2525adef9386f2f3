"""What is recorded of a workflow run. Each kind of outcome has its own field."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from watchbill.agents.turn import Usage
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failure
from watchbill.base.records import Choice, Record
from watchbill.workflows.inputs.sources import Download, Unread


class RunStatus(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    """Never stored: it is how a running record reads once its process is gone."""


class Engine(StrEnum):
    """Whether the program ran to its own end, whatever it found there."""

    COMPLETED = "completed"
    CANCELLED = "cancelled"
    ERROR = "error"


class CheckResult(Record):
    name: str
    passed: bool
    problems: tuple[str, ...]


class CallRecord(Record):
    label: str
    usage: Usage
    prompt_sent: bool
    failure: Failure | None


class Support(Choice):
    """Whether a finding's quotes bear out what it says."""

    SUPPORTED = "supported"
    PARTLY_SUPPORTED = "partly-supported"
    UNSUPPORTED = "unsupported"
    NOT_REVIEWED = "not-reviewed"


class Judge(StrEnum):
    OWNER = "owner"
    MODEL = "model"


class Mark(Record):
    finding: str
    support: Support
    by: Judge
    note: str = ""


class Gap(Record):
    item: str
    reason: str


class Coverage(Record):
    """How many of its materials, or else of its maps' items, a run got an answer on."""

    used: int
    total: int
    of_materials: bool
    missing: tuple[Gap, ...] = ()
    blank_pages: dict[str, tuple[int, ...]] = {}
    """By material: the pages on which no text could be read."""
    abridged: dict[str, int] = {}
    """For each step that was shown only part of its inputs: how much, in percent."""


class WorkflowRun(Record):
    run_id: str
    workflow: str
    candidate: str
    """The hash of the workflow that ran."""
    build: str | None = None
    """The hash of the package that it came from."""
    is_brief: bool = False
    input_hash: str | None = None
    unread: tuple[Unread, ...] = ()
    """What the inputs' files held that no model was shown."""
    downloads: tuple[Download, ...] = ()
    topic: str = ""
    workspace: Path
    preset: str
    model: str
    narrowed: bool
    """Whether the model could only choose among sentences of the materials."""
    started_at: datetime
    finished_at: datetime | None = None

    status: RunStatus = RunStatus.RUNNING
    """Succeeded only if the program did, nothing cancelled it in time, and all was written."""
    failure: Failure | None = None
    """Set exactly when the run failed or was cancelled."""
    engine: Engine | None = None
    business_status: str | None = None
    coverage: Coverage | None = None
    """Counted by Watchbill, whatever the value says. None if the program did not reach its end."""
    checks: tuple[CheckResult, ...] = ()
    cleanup_errors: tuple[str, ...] = ()
    write_error: str | None = None
    late_cancel: CancelReason | None = None
    """A cancel that came after the decision, and so changed nothing."""

    usage: Usage = Usage()
    reported: Usage = Usage()
    """The part of the usage that is known: a floor when `usage` is not."""
    prompt_sent: bool = False
    calls: tuple[CallRecord, ...] = ()
    reused: int = 0
    """How many answers came from an earlier run, and so are not among `calls`."""

    marks: tuple[Mark, ...] = ()
    """A finding that has none is not reviewed."""
    review_error: str | None = None

    value: Any = None
    """The JSON that the program ended with."""
    out: Path | None = None
    outputs: tuple[Path, ...] = ()
    pruned: bool = False
    """Its value and its files have been deleted, apart from the copies in `out`."""


class Outcome(Record):
    run: WorkflowRun
    markdown: str
