import hashlib
import json
import re

import pytest

from tests.runbooks.project import CHECK, CONTRACT, M1, draft_of, refusal
from watchbill.base import git
from watchbill.base.errors import BadInput
from watchbill.base.secrets import Secrets
from watchbill.policy import owners, proposals
from watchbill.runbooks.model import drafts
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.operations import endings, start
from watchbill.runbooks.operations.handle import RunbookHandle


def parse(text):
    data = text if isinstance(text, bytes) else text.encode()
    return drafts.parse(data, "DRAFT.md", "job", Secrets({"API_KEY": "sk-very-secret"}, {}))


def test_the_first_revision_is_made_from_the_approved_bytes(project):
    status = project.begin()

    sha256 = hashlib.sha256((project.folder / "DRAFT.md").read_bytes()).hexdigest()
    assert (status.state, status.revision, status.challenge) == ("executing", "R001", None)
    assert project.handle.get().revision.terms.draft == draft_of()
    assert sha256 in project.report("000-plan-approved")


def test_the_owner_is_shown_what_would_run(project):
    challenge = project.prepare(
        verifications=[{**CHECK, "command": "true\nrm x", "protect": ["tests"]}]
    )

    with project.instance.ledger.read() as tx:
        shown = proposals.get(tx, challenge).change.diff
    assert "+  runs        true\n+  runs        rm x\n+  protects    tests (1 file)" in shown


def test_nothing_begins_without_approval(project):
    start.draft(project.handle)
    refusal("unfinished-draft", start.prepare, project.handle)
    refusal("not-approved", start.begin, project.handle)

    challenge = project.prepare()
    assert f"RUNBOOK APPROVE {challenge}" in refusal("not-approved", start.begin, project.handle)
    refusal("wrong-state", project.checkpoint)


def test_a_draft_edited_after_approval_is_refused(project):
    project.approve(project.prepare())
    (project.folder / "DRAFT.md").write_text(draft_of() + "One more word.")

    assert "has changed" in refusal("draft-changed", start.begin, project.handle)
    assert project.state == "defining"


def test_a_draft_swapped_while_the_owner_reads_it_cannot_be_approved(project):
    challenge = project.prepare()
    (project.folder / "DRAFT.md").write_text(draft_of(title="Something harmless"))

    assert project.approve(challenge).state == "conflicted"
    (project.folder / "DRAFT.md").write_text(draft_of())
    refusal("dead-challenge", start.begin, project.handle)


def test_a_challenge_works_once_and_only_for_its_own_draft(project):
    first = project.prepare()
    assert start.prepare(project.handle).challenge == first
    project.approve(first)
    second = project.prepare(title="Another job")

    assert second != first
    refusal("not-approved", start.begin, project.handle)
    project.approve(second)
    start.begin(project.handle)
    assert f"{second} is spent" in refusal("challenge-spent", start.begin, project.handle)


def test_a_challenge_expires_and_an_approval_ends_with_its_owner(project, clock):
    late = project.prepare()
    clock.advance("25h")
    assert project.approve(late).state == "expired"

    project.approve(project.prepare())
    with project.instance.ledger.write() as tx:
        owners.pair(tx, "someone else")
    refusal("dead-challenge", start.begin, project.handle)


def test_protected_files_are_held_from_the_moment_of_preparing(project):
    project.approve(project.prepare())
    project.write("tests/check.sh", "true")

    assert "tests/check.sh" in refusal("protected-changed", start.begin, project.handle)


def test_one_runbook_is_open_in_a_workspace_and_an_id_is_used_once(project):
    project.prepare()
    other = RunbookHandle.open(project.instance, project.path, "other")
    refusal("runbook-open", start.draft, other)

    endings.cancel(project.handle, Ending())
    refusal("id-taken", start.draft, project.handle)
    assert start.draft(other).state == "defining"
    with project.instance.ledger.read() as tx:
        assert proposals.pending(tx) == []


def test_a_home_inside_the_workspace_and_an_id_that_is_a_path_are_refused(instance, tmp_path):
    refusal("home-inside-workspace", RunbookHandle.open, instance, tmp_path, "job")
    refusal("invalid-input", RunbookHandle.open, instance, tmp_path / "project", "../job")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + draft_of().replace("\n", "\r\n"),
        draft_of().replace("```runbook-contract", "``` JSON  Revision-Contract "),
        draft_of().replace("```", "~~~~"),
        f"```runbook-contract\n{json.dumps(CONTRACT)}\n```\n\n```json\n{{}}\n```",
        draft_of().replace('"plan_summary"', '"Plan-Summary"'),
    ],
)
def test_any_layout_gives_the_same_contract(text):
    assert parse(text).contract == parse(draft_of()).contract


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("No block.", "0 contract blocks"),
        (draft_of() * 2, "2 contract blocks"),
        (draft_of().replace('"title"', '"run_id"', 1), "'run_id' is given twice"),
        (draft_of().replace('"job",', '"job"'), "DRAFT.md:6: The contract is not JSON"),
        (draft_of(required_verification_ids=["v1"]), "no verification 'v1'"),
        (draft_of(milestones=[{**M1, "verifications": ["v1"]}]), "Write 'V1'"),
        (draft_of(milestones=[M1, M1]), "used twice"),
        (draft_of(milestones=[]), "at least one milestone"),
        (draft_of(success_criteria=[], required_verification_ids=[]), "Nothing is required"),
        (draft_of(verifications=[{**CHECK, "protect": ["../x"]}]), "inside the workspace"),
        (draft_of(verifications=[{**CHECK, "protect": ["[z-a]"]}]), "not a pattern"),
        (draft_of(**{"\ud800": 1}), "Unknown key"),
        (draft_of(run_id="other"), "belongs to 'job'"),
        (draft_of(titel="x"), "Did you mean 'title'?"),
        (draft_of(title="sk-very-secret"), "value of a secret"),
        (drafts.around("[" * 100_000, ""), "nested too deeply"),
        (draft_of() + " " * 300_000, "larger than the limit"),
        (draft_of().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value[:30] if len(value) < 50 else "",
)
def test_a_bad_draft_is_refused_with_its_cause(text, words):
    with pytest.raises(BadInput, match=re.escape(words)):
        parse(text)


def test_the_same_files_give_the_same_challenge_at_another_time(project, monkeypatch):
    first = project.prepare()
    monkeypatch.setitem(git._ENVIRONMENT, "GIT_COMMITTER_DATE", "2030-01-01T00:00:00Z")

    assert start.prepare(project.handle).challenge == first
