"""A small git repository with a runbook in it, and the steps that tests take with it."""

import json
import subprocess

import pytest

from watchbill.base.errors import WatchbillError
from watchbill.runbooks.model import drafts
from watchbill.runbooks.model.requests import Checkpoint, Finish, Pause
from watchbill.runbooks.operations import approvals, checkpoints, finishing, pauses, resumes, start
from watchbill.runbooks.operations.handle import RunbookHandle

CHECK = {"id": "V1", "description": "It works.", "command": "sh tests/check.sh"}
CONTRACT = {
    "run_id": "job",
    "title": "The job",
    "desired_effect": "app.txt says good.",
    "plan_summary": "Edit it.",
    "success_criteria": [{"id": "AC1", "description": "It is good.", "verification": "V1"}],
    "milestones": [{"id": "M1", "title": "Edit", "expected_outcome": "It is edited."}],
    "verifications": [{**CHECK, "protect": ["tests/**"]}],
    "required_verification_ids": ["V1"],
}
M1 = CONTRACT["milestones"][0]
M2 = {"id": "M2", "title": "Polish", "expected_outcome": "It shines."}


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def draft_of(**changes):
    return drafts.around(json.dumps(CONTRACT | changes, indent=1), "# The job")


def refusal(code, action, *arguments, **options):
    """The whole text of the error, with this code, that an action must raise."""
    with pytest.raises(WatchbillError) as raised:
        action(*arguments, **options)
    assert raised.value.code == code, raised.value
    return str(raised.value)


class Project:
    def __init__(self, instance, path):
        self.instance = instance
        self.path = path
        self.write("app.txt", "good\n")
        self.write("tests/check.sh", "cat app.txt; grep -q good app.txt\n")
        git(path, "init", "-q", "--template=")
        self.use("job")

    def use(self, run_id):
        self.handle = RunbookHandle.open(self.instance, self.path, run_id)
        self.folder = self.path / ".runbook/runs" / run_id

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    @property
    def state(self):
        return self.handle.get().runbook.state

    def report(self, ending):
        return sorted(self.folder.glob(f"reports/*{ending}.md"))[-1].read_text()

    def prepare(self, **changes):
        start.draft(self.handle, draft_of(run_id=self.handle.run_id, **changes))
        return start.prepare(self.handle).challenge

    def approve(self, challenge):
        with self.instance.ledger.write() as tx:
            return approvals.approve(tx, self.handle.config, challenge)

    def begin(self, **changes):
        self.approve(self.prepare(**changes))
        return start.begin(self.handle)

    def checkpoint(self, milestone="M1", **more):
        request = Checkpoint(milestone=milestone, **{"outcome": "Done."} | more)
        return checkpoints.checkpoint(self.handle, request)

    def pause(self, **more):
        return pauses.pause(self.handle, Pause(**{"reason": "Which way?"} | more))

    def resume(self, option="none", **more):
        decision = self.handle.get().runbook.decision
        return resumes.resume(self.handle, f"{decision.id}:{option}", **more)

    def propose_revision(self, **changes):
        resumes.revise(self.handle, self.pause().decision, "Do it my way.")
        return resumes.draft_revision(self.handle, draft_of(**changes)).challenge

    def revise(self, **changes):
        challenge = self.propose_revision(**changes)
        self.approve(challenge)
        return resumes.resume(self.handle, challenge)

    def finish(self, **more):
        return finishing.finish(self.handle, Finish(summary="All done.", **more))
