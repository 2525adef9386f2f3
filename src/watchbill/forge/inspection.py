"""Showing what the forge has stored."""

from watchbill.base.home import Home
from watchbill.base.records import Choice, Record
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.programs import candidates
from watchbill.workflows.programs.frozen import PROGRAM, SCRIPT, Manifest, Target
from watchbill.workflows.programs.workflow import Workflow


class Kind(Choice):
    CANDIDATE = "candidate"
    RUN = "run"
    BUILD = "build"
    TEMPLATE = "template"


class Candidate(Record):
    draft_ref: str
    target: Target
    manifest: Manifest
    max_agent_calls: int
    spec: Json
    program: str


def candidate(home: Home, prefix: str) -> Candidate:
    frozen = candidates.find(home, prefix)
    return Candidate(
        draft_ref=frozen.hash,
        target=frozen.target,
        manifest=frozen.manifest,
        max_agent_calls=Workflow.load(frozen).max_calls,
        spec=frozen.spec,
        program=frozen.bundle.get(SCRIPT, frozen.files[PROGRAM]).decode(),
    )
