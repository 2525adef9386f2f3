import pytest
import sqlalchemy as sa

from tests.runbooks.project import CHECK, M1, M2, refusal
from watchbill.changes import snapshots
from watchbill.changes.preparing import furnishing
from watchbill.runbooks import tables

STATEMENT = {"id": "V2", "description": "It looks right."}
SEEN = {"id": "V2", "passed": True, "evidence": "I looked."}


def test_a_failing_check_that_the_agent_calls_passed_is_refused(project):
    project.begin()
    project.write("app.txt", "bad\n")

    claim = {"id": "V1", "passed": True, "evidence": "All green."}
    refusal("not-yours-to-report", project.checkpoint, verifications=[claim])
    said = refusal("check-failed", project.checkpoint, outcome="All tests pass.")

    assert "V1 failed: exit 1 (`sh tests/check.sh`).\n  | bad" in said
    status = project.handle.status()
    assert (status.milestones[0].state, status.verifications[0].output) == ("active", "bad")


def test_a_pass_is_compared_with_the_start_once_and_is_stale_while_the_files_differ(
    project, tmp_path
):
    runs = tmp_path / "runs.log"
    project.write("app.txt", "bad\n")
    project.begin(verifications=[CHECK | {"command": f"echo >> {runs}; sh tests/check.sh"}])
    project.write("app.txt", "good\n")
    project.checkpoint()

    (proof,) = project.checkpoint(None).verifications
    assert (proof.stale, proof.comparison) == (False, "failed before, passes now")
    assert runs.read_text() == "\n" * 4  # In place each time, and once in a copy of each state.

    project.write("app.txt", "broken\n")
    (proof,) = project.handle.status().verifications
    assert (proof.stale, proof.verdict[:6], proof.comparison) == (True, "stale:", None)
    project.write("app.txt", "good\n")
    assert not project.handle.status().verifications[0].stale


def test_the_start_is_not_checked_where_that_would_overwrite_the_works_build(project, monkeypatch):
    monkeypatch.setattr(furnishing, "MAX_COPIED_BYTES", 0)
    project.write(".gitignore", "build/\n")
    project.write("build/app.txt", "")
    project.begin(verifications=[CHECK | {"command": "cp app.txt build/"}])
    project.write("app.txt", "better\n")

    assert project.checkpoint().verifications[0].comparison is None
    assert (project.path / "build/app.txt").read_text() == "better\n"


def test_only_the_active_milestone_closes_and_it_names_the_next(project):
    project.begin(milestones=[M1, M2])

    refusal("not-active", project.checkpoint, "M2")
    assert "M2" in refusal("next-milestone", project.checkpoint, "M1")
    status = project.checkpoint("M1", next="M2")
    assert [each.state for each in status.milestones] == ["verified", "active"]
    refusal("next-milestone", project.checkpoint, "M2", next="M1")


def test_a_milestones_own_checks_cannot_be_swapped_for_easier_ones(project):
    hard = {"id": "V2", "description": "Hard.", "command": "false"}
    project.begin(verifications=[CHECK, hard], milestones=[{**M1, "verifications": ["V2"]}])

    assert "V2 failed" in refusal("check-failed", project.checkpoint, verifications=["V1"])


@pytest.mark.parametrize("protect", [["tests/**"], []])
@pytest.mark.slow
def test_a_check_edited_to_pass_is_put_to_the_owner_with_the_diff(project, protect):
    project.begin(verifications=[{**CHECK, "protect": protect}])
    project.write("app.txt", "bad\n")
    project.write("tests/check.sh", "true\n")

    said = refusal("protected-changed", project.checkpoint)

    assert "V1 passes only with the agent's changes to its check files: tests/check.sh" in said
    assert "| +true" in said
    assert "+true" in project.report("decision-request")
    assert project.state == "awaiting_instruction"
    project.resume("restore")
    refusal("protected-changed", project.checkpoint)


@pytest.mark.slow
def test_an_accepted_change_is_protected_in_its_turn(project):
    project.begin()
    project.checkpoint()
    project.write("app.txt", "fine\n")
    project.write("tests/check.sh", "grep -q fine app.txt\n")
    assert "V1 passes only with" in project.finish().reasons[0]

    assert project.resume("accept").verifications[0].passed is None
    assert project.checkpoint(None).verifications[0].passed
    project.write("app.txt", "bad\n")
    project.write("tests/check.sh", "exit 0\n")
    assert not project.finish().finished


def test_a_new_check_file_counts_though_the_agent_has_git_ignore_it(project):
    project.write("tests/check.sh", "[ -e tests/skip ] || grep -q good app.txt\n")
    project.begin()
    project.write("app.txt", "bad\n")
    project.write("tests/skip", "")
    project.write(".git/info/exclude", "skip\n")

    assert "tests/skip" in refusal("protected-changed", project.checkpoint)


def test_a_stricter_check_passes_and_has_the_ignored_files_that_it_needs(project):
    project.write(".gitignore", "data/\n")
    project.write("data/word", "good")
    project.write("tests/check.sh", "grep -qf data/word app.txt\n")
    project.begin()
    project.write("tests/check.sh", "grep -qf data/word app.txt && test -s app.txt\n")

    assert project.checkpoint().verifications[0].passed


def test_without_its_snapshot_a_protected_file_is_held_to_its_digest(project):
    project.begin()
    project.handle.files.forget()
    (project.path / "tests/check.sh").unlink()

    assert "voids V1: tests/check.sh" in refusal("protected-changed", project.checkpoint)


def test_in_a_workspace_too_large_to_copy_a_check_must_name_its_files(project, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILES", 1)
    bare = [{**CHECK, "protect": []}]
    assert "V1" in refusal("workspace-too-large", project.prepare, verifications=bare)

    project.begin()
    project.write("tests/check.sh", "true\n")

    assert "voids V1: tests/check.sh" in refusal("protected-changed", project.checkpoint)
    assert project.handle.get().runbook.decision.diff.endswith("+++ b/tests/check.sh\n+true\n")


def test_a_protect_pattern_that_matches_nothing_cannot_be_approved(project):
    checks = [{**CHECK, "protect": ["test/**"]}]

    assert "test/**" in refusal("protect-matches-nothing", project.prepare, verifications=checks)


def test_the_report_lists_added_protected_files_and_all_that_the_agent_said(project):
    project.begin()
    project.write("tests/conftest.py", "")
    experiment = {"title": "Tabs", "status": "completed", "conclusion": "They are worse."}

    project.checkpoint(
        experiments=[experiment],
        criteria=[{"id": "AC1", "met": True, "evidence": "See the test."}],
        artifacts=["out.csv"],
        risks=["<script>x</script>\n## Verifications\n![a](http://example.com/a)"],
    )

    report = project.report("M1-checkpoint")
    assert "as they were approved: `tests/conftest.py`" in report
    assert "**Tabs** (completed). Conclusion: They are worse." in report
    assert "- out.csv" in report
    assert report.count("\n## Verifications") == 1
    assert "<script" not in report
    assert "](http" not in report


def test_a_statement_needs_evidence_and_is_labelled_everywhere(project):
    project.begin(verifications=[CHECK, STATEMENT], required_verification_ids=["V2"])

    refusal("statement-needed", project.checkpoint, verifications=["V2"])
    refusal("check-failed", project.checkpoint, verifications=[{**SEEN, "passed": False}])
    project.checkpoint(verifications=["V1", SEEN])
    assert project.finish().finished

    label = "passed, on the agent's statement alone"
    assert label in project.report("checkpoint")
    assert label in project.report("final")
    assert label in (project.folder / "STATUS.md").read_text()


def test_a_check_has_a_deadline(project):
    project.begin(verifications=[{**CHECK, "command": "sleep 60", "timeout": "200ms"}])

    assert "stopped at its deadline" in refusal("check-failed", project.checkpoint)


@pytest.mark.slow
def test_a_check_that_hangs_keeps_its_output(project):
    project.begin(verifications=[{**CHECK, "command": "echo so far; sleep 60", "timeout": "5s"}])

    assert "  | so far" in refusal("check-failed", project.checkpoint)


def test_a_check_gets_a_minimal_environment_and_its_output_is_bounded_and_scrubbed(
    project, configure, monkeypatch
):
    configure('[runbooks]\npass_env = ["DB_PASSWORD"]')
    monkeypatch.setenv("DB_PASSWORD", "hunter2-hunter2")
    monkeypatch.setenv("UNRELATED", "1")
    project.begin(verifications=[{**CHECK, "command": "seq 100000; env >&2"}])

    project.checkpoint(outcome="I used hunter2-hunter2.")

    output = project.handle.get().latest["V1"].output
    assert "DB_PASSWORD=[redacted DB_PASSWORD]" in output
    assert "WATCHBILL_RUN=" in output
    assert "UNRELATED" not in output
    assert len(output) < 8100
    assert "hunter2" not in project.report("checkpoint")


@pytest.mark.slow
def test_evidence_is_carried_invalidated_and_revalidated_but_never_rewritten(project):
    project.begin()
    project.checkpoint()
    project.revise(plan_summary="Another way.")
    project.revise(verifications=[{**CHECK, "command": "false"}])

    assert "only from before R003" in project.finish().reasons[0]
    project.revise()
    events = project.handle.get().proofs.events
    assert [each.validity for each in events] == ["carry", "invalidate", "revalidate"]
    assert project.finish().finished
    for table in (tables.evidence, tables.validity, tables.revisions, tables.reports):
        with pytest.raises(Exception, match="append"), project.instance.ledger.write() as tx:
            tx.execute(sa.delete(table))
