"""Recovery's steps, and the states of its runs and intents."""

from enum import StrEnum

from watchbill.base.digests import digest
from watchbill.ledger.lifecycle import Lifecycle


class StepName(StrEnum):
    """The catalog, in order. Any change to what a step does needs a new `CATALOG_VERSION`."""

    ADMISSION = "authority-admission"
    RECONCILE = "ledger-reconcile"
    RETENTION = "retention-maintenance"
    EFFECTS = "t1-effects"
    ROLLBACK = "regression-rollback"
    REVIEW = "incident-review"
    VERIFICATION = "verification"


CATALOG_VERSION = 1
CATALOG_DIGEST = digest({"version": CATALOG_VERSION, "steps": [name.value for name in StepName]})


class RunState(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"


RUN = Lifecycle({RunState.RUNNING: set(RunState) - {RunState.RUNNING}})


class StepState(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    NOOP = "noop"
    PLANNED = "planned"
    """What a preview would have done."""
    FAILED = "failed"
    UNKNOWN = "unknown"


STEP = Lifecycle({StepState.INTENDED: set(StepState) - {StepState.INTENDED}})
