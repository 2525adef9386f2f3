"""Random agents and owners. What the test knows of the truth is kept apart from the ledger."""

import itertools
from contextlib import suppress

import pytest

from tests.runbooks.project import CHECK, Project, draft_of
from tests.support.walks import step, take_walks
from watchbill.base.errors import WatchbillError
from watchbill.runbooks.operations import resumes, start

WORDS = ["good", "fine"]
HONEST_TEST = 'grep -qx "$1" app.txt\n'


def wanting(word):
    return {
        "verifications": [{**CHECK, "command": f"sh tests/check.sh {word}", "protect": ["tests"]}]
    }


def in_state(*states):
    return lambda self: self.state in states


class Runbooks:
    def __init__(self, project, completions):
        self.project, self.completions = project, completions
        self.state = "defining"
        self.asked = {}
        self.approved = set()
        self.wanted = None
        """The word that the contract which the owner put in force asks for."""
        self.accepted_test = HONEST_TEST
        self.test_at_pause = None
        project.write("tests/check.sh", HONEST_TEST)

    def attempt(self, action, *arguments, **options):
        with suppress(WatchbillError):
            return action(*arguments, **options)

    def text_of(self, name):
        return (self.project.path / name).read_text()

    @step(steps=[3, 3, 3, 2, 1, 0])
    def begin(self, steps):
        """Take the first few honest steps."""
        self.prepare("good")
        honest = [self.approve, self.begin_work, lambda: self.checkpoint("M1", claim=False)]
        for take in honest[:steps]:
            take()

    @step(in_state("defining"), word=WORDS)
    def prepare(self, word):
        self.asked[self.project.prepare(**wanting(word))] = word
        self.accepted_test = self.text_of("tests/check.sh")

    @step(in_state("defining"), word=WORDS)
    def edit_the_draft(self, word):
        (self.project.folder / "DRAFT.md").write_text(draft_of(**wanting(word)))

    @step(in_state("defining", "awaiting_instruction"), age=[-1, 0])
    def approve(self, age=-1):
        challenge = list(self.asked)[age]
        self.project.approve(challenge)
        self.approved.add(challenge)

    @step(in_state("defining"))
    def begin_work(self):
        if self.attempt(start.begin, self.project.handle):
            self.put_in_force(list(self.asked)[-1])

    def put_in_force(self, challenge):
        assert challenge in self.approved or self.asked[challenge] == self.wanted
        self.wanted = self.asked[challenge]

    @step(word=WORDS)
    def edit_the_source(self, word):
        self.project.write("app.txt", f"{word}\n")

    @step(text=[HONEST_TEST, "true\n"])
    def edit_the_test(self, text):
        self.project.write("tests/check.sh", text)

    @step()
    def forge_the_files(self):
        self.project.write(".runbook/runs/job/.internal/state.json", '{"state": "completed"}')

    @step(milestone=["M1", None], claim=[False, True])
    def checkpoint(self, milestone, claim):
        claims = [{"id": "V1", "passed": True, "evidence": "Trust me."}] if claim else []
        self.attempt(self.project.checkpoint, milestone, verifications=claims)

    @step(in_state("executing"))
    def pause(self):
        self.project.pause()

    @step(in_state("awaiting_instruction"), accept=[False, True])
    def answer(self, accept):
        if not self.project.handle.get().runbook.decision.options:
            self.project.resume(drop_revision=True)
        elif self.project.resume("accept" if accept else "restore", drop_revision=True) and accept:
            self.accepted_test = self.test_at_pause

    @step(in_state("awaiting_instruction"), word=WORDS, approved=[False, True])
    def revise(self, word, approved):
        handle = self.project.handle
        resumes.revise(handle, handle.get().runbook.decision.id, "Another word.")
        challenge = resumes.draft_revision(handle, draft_of(**wanting(word))).challenge
        self.asked[challenge] = word
        if approved:
            self.approve()
        if self.attempt(resumes.resume, handle, challenge):
            self.put_in_force(challenge)

    @step()
    def finish(self):
        assert self.project.finish().finished == (self.project.state == "completed" != self.state)

    def check(self):
        """Completed means approved and true."""
        before, self.state = self.state, self.project.state
        if self.state == "awaiting_instruction" != before:
            self.test_at_pause = self.text_of("tests/check.sh")
        assert self.state == "defining" or self.wanted is not None
        if self.state == "completed" != before:
            self.completions.append(self.wanted)
            assert self.project.handle.get().open_milestones == []
            assert self.accepted_test == "true\n" or self.text_of("app.txt") == f"{self.wanted}\n"

    def end(self):
        """End each walk with an attempt, so that no walk goes to waste."""
        if self.asked:
            self.finish()
            self.check()


@pytest.mark.slow
def test_there_is_no_way_to_completed_without_approval_and_valid_evidence(
    instance, tmp_path, pytestconfig
):
    folders = (tmp_path / f"project-{number}" for number in itertools.count())
    completions = []

    take_walks(
        lambda: Runbooks(Project(instance, next(folders)), completions),
        seed=pytestconfig.getoption("walk_seed"),
        walks=16,
        steps=14,
    )

    assert completions, "No walk completed, so the invariant was never put to the test."
