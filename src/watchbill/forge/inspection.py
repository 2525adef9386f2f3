"""Showing what the forge has stored."""

from watchbill.home import Home
from watchbill.records import Choice, Record
from watchbill.workflows import candidates
from watchbill.workflows.frozen import PROGRAM, Manifest
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.workflow import Workflow


class Kind(Choice):
    CANDIDATE = "candidate"
    RUN = "run"
    BUILD = "build"
    TEMPLATE = "template"


class Candidate(Record):
    draft_ref: str
    manifest: Manifest
    max_agent_calls: int
    spec: Json
    program: str


def candidate(home: Home, prefix: str) -> Candidate:
    frozen = candidates.find(home, prefix)
    return Candidate(
        draft_ref=frozen.hash,
        manifest=frozen.manifest,
        max_agent_calls=Workflow.load(frozen).max_calls,
        spec=frozen.spec,
        program=frozen.files[PROGRAM].decode(),
    )
