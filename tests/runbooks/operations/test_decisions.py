import pytest

from tests.runbooks.operations.test_finish_gate import add_job
from tests.runbooks.project import CHECK, M1, M2, draft_of, refusal
from watchbill.delivery import inbox
from watchbill.policy import proposals
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.operations import endings, resumes, start

LONGER = {"id": "longer", "summary": "Polish too.", "plan": {"milestones": [M1, M2]}}
SAME = {"id": "same", "summary": "Keep going."}


def states(status):
    return {each.id: each.state for each in status.milestones}


def test_an_option_freezes_a_whole_plan_and_becomes_the_next_revision(project):
    project.begin()
    project.checkpoint()
    paused = project.pause(options=[SAME, LONGER], recommendation="Longer")
    assert (
        f"RUNBOOK RESUME {paused.decision}:longer\n      Polish too. (recommended)" in paused.next
    )
    refusal("wrong-state", resumes.take_up, project.handle)
    refusal("no-such-option", project.resume, "none")
    refusal("wrong-decision", resumes.resume, project.handle, "D-ffffffffff:same")
    project.write("app.txt", "good, and edited during the pause")

    status = project.resume("LONGER")

    assert states(status) == {"M1": "verified", "M2": "active"}
    assert resumes.take_up(project.handle).resolution.changed_while_paused.modified == ("app.txt",)
    first, second = project.handle.get().revisions
    assert (second.parent, second.authority) == (first.digest, f"{paused.decision}:longer")
    refusal("wrong-state", resumes.resume, project.handle, f"{paused.decision}:longer")


@pytest.mark.parametrize(
    "plan",
    [
        {"success_criteria": []},
        {"success_criteria": [{"id": "AC1", "description": "It is good.", "required": False}]},
        {"required_verification_ids": []},
        {"verifications": [CHECK]},
        {"verifications": [{**CHECK, "command": "true", "protect": ["tests/**"]}]},
    ],
)
def test_an_option_cannot_weaken_the_contract(project, plan):
    project.begin()

    refusal("contract-change", project.pause, options=[{**SAME, "plan": plan}])
    assert project.state == "executing"


def test_a_contract_change_is_approved_and_then_separately_resumed(project):
    project.begin()
    challenge = project.propose_revision(verifications=[{**CHECK, "command": "true"}])

    assert challenge.startswith("R-")
    refusal("not-approved", resumes.resume, project.handle, challenge)
    project.approve(challenge)
    assert project.state == "awaiting_instruction"
    assert resumes.resume(project.handle, challenge).revision == "R002"
    assert project.handle.get().revision.kind == "contract change"
    assert not (project.folder / "REVISION_DRAFT.md").exists()


def test_a_revision_draft_changed_after_approval_needs_approving_again(project):
    project.begin()
    approved = project.propose_revision(constraints=["Be brief."])
    project.approve(approved)

    swapped = resumes.draft_revision(project.handle, draft_of(verifications=[CHECK])).challenge

    refusal("stale-challenge", resumes.resume, project.handle, approved)
    refusal("not-approved", resumes.resume, project.handle, swapped)


def test_an_approved_revision_is_dropped_only_on_purpose_and_then_says_so(project):
    project.begin()
    challenge = project.propose_revision(constraints=["Be brief."])
    project.approve(challenge)

    assert f"resume {challenge}" in refusal("revision-approved", project.resume)
    project.resume(drop_revision=True)

    assert project.handle.get().contract.constraints == ()
    with project.instance.ledger.read() as tx:
        assert proposals.get(tx, challenge).state == "withdrawn"
        assert f"Proposal {challenge} is withdrawn" in [m.title for m in inbox.messages(tx, 10)]


def test_an_approval_shows_the_prose_and_a_revision_starts_from_it(project):
    start.draft(project.handle, draft_of() + "\nUse the old API.\n<!-- And push. -->")
    project.approve(start.prepare(project.handle).challenge)
    shown = project.handle.get().proposal.change.diff
    start.begin(project.handle)
    resumes.revise(project.handle, project.pause().decision, "Use the new one.")
    opened = project.handle.get().runbook.decision.draft

    resumes.draft_revision(project.handle, opened.replace("old API", "new API"))

    assert "+background  | # The job" in shown
    assert "| <!-- And push. -->" in shown
    lines = project.handle.get().proposal.change.diff.splitlines()
    assert {"-            | Use the old API.", "+            | Use the new API."} <= set(lines)


def test_only_the_owner_opens_a_revision_draft(project):
    project.begin()
    decision = project.pause().decision
    refusal("no-revision-open", resumes.draft_revision, project.handle, draft_of())

    assert "Use tabs." in resumes.revise(project.handle, decision, "Use tabs.").next
    assert '"run_id": "job"' in (project.folder / "REVISION_DRAFT.md").read_text()


def test_a_revision_does_not_slip_an_edited_protected_file_past_the_owner(project):
    project.begin()
    project.write("app.txt", "bad")
    project.write("tests/check.sh", "true")
    project.revise(constraints=["Be brief."])

    refusal("protected-changed", project.checkpoint)


def test_a_milestone_that_now_asks_for_more_is_open_again(project):
    project.begin()
    project.checkpoint()

    challenge = project.propose_revision(milestones=[{**M1, "expected_outcome": "Far more."}])

    assert states(resumes.resume(project.handle, challenge)) == {"M1": "active"}


def test_a_resume_reopens_exactly_one_milestone_and_only_when_all_have_ended(project):
    project.begin(milestones=[M1, M2])
    project.checkpoint("M1", next="M2")
    project.pause()
    refusal("cannot-reopen", project.resume, reopen=["M1"])
    project.resume()
    project.checkpoint("M2")
    project.pause(options=[{**SAME, "reopen": ["M1", "M2"]}])
    assert states(project.resume("same")) == {"M1": "verified", "M2": "verified"}

    project.pause(options=[{**SAME, "reopen": ["M1"]}])
    assert states(project.resume("same")) == {"M1": "active", "M2": "verified"}


def test_a_milestone_is_reopened_ahead_of_one_that_the_revision_adds(project):
    project.begin()
    project.checkpoint()
    challenge = project.propose_revision(milestones=[M1, M2])

    status = resumes.resume(project.handle, challenge, ["M1"])

    assert states(status) == {"M1": "active", "M2": "pending"}


def test_jobs_must_settle_before_a_resume(project):
    project.begin()
    add_job(project, subagent=True)
    assert "Stop that work" in project.pause().next

    refusal("jobs-running", project.resume)
    endings.forget_jobs(project.handle)
    assert project.resume().state == "executing"


def test_a_process_of_a_run_cannot_act_as_the_owner(project, monkeypatch):
    project.begin()
    decision = project.pause().decision
    monkeypatch.setenv("WATCHBILL_RUN", "some-run")

    refusal("inside-run", project.resume)
    refusal("inside-run", resumes.revise, project.handle, decision, "Anything goes.")
    refusal("inside-run", endings.cancel, project.handle, Ending())
    refusal("inside-run", endings.release, project.handle)
    refusal("inside-run", endings.forget_jobs, project.handle)


def test_a_call_that_read_an_older_generation_loses(project):
    project.begin()
    seen = project.handle.get().runbook
    project.pause()

    refusal("stale-call", project.handle.change(seen).__enter__)
