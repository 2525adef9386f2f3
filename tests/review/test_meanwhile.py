"""What the owner does to the repository, or to Watchbill, while work waits or after it landed."""

import pytest

from tests.review.conftest import ACCOUNT, BROKEN, FIXED, job, writes
from tests.support.model_server import say
from tests.support.repositories import commit, git
from watchbill import Refused, Watchbill
from watchbill.app.restoring import restore


def waiting(wb):
    return [each.run_id for each in wb.pending()]


def test_pruning_spares_the_record_of_work_that_waits_and_a_part_of_one_is_not_continued(
    wb, repo, fix, model, clock
):
    first = fix()
    clock.advance("2d")
    model.script(writes({"more.txt": ""}), say(ACCOUNT))
    second = wb.run(job(tools=["write_file"]), continues=first.run_id)

    wb.prune("1d")
    assert wb.result(first.run_id).tool_calls

    wb.reject(second.run_id)
    wb.prune("1d")
    with pytest.raises(Refused, match="pruned"):
        wb.run(job(tools=["write_file"]), continues=second.run_id)


def test_a_change_in_place_that_was_stashed_can_be_undone_when_it_is_back(wb, repo, fix):
    run = fix(isolate=None)
    git(repo, "stash")
    undone = wb.undo(run.run_id)
    assert (undone.files, "Nothing had to be put back" in undone.words) == ((), True)
    git(repo, "stash", "pop")

    assert wb.undo(run.run_id).files == ("add.sh",)
    assert (repo / "add.sh").read_text() == BROKEN
    with pytest.raises(Refused, match="undone already"):
        wb.undo(run.run_id)


def test_with_the_base_gone_only_a_branch_that_was_there_before_takes_a_merge_by_hand(
    wb, repo, fix, monkeypatch
):
    run = fix()
    git(repo, "branch", "-m", "main", "trunk")
    with monkeypatch.context() as later:
        later.setenv("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z")
        git(repo, "checkout", "-b", "trying", run.branch.name)
    assert waiting(wb) == [run.run_id]

    git(repo, "checkout", "trunk")
    git(repo, "merge", run.branch.name)
    assert (waiting(wb), wb.result(run.run_id).objective) == ([], "achieved")


def test_a_branch_that_is_renamed_goes_on_waiting(wb, repo, fix):
    run = fix()
    git(repo, "branch", "-m", run.branch.name, "mine")
    assert waiting(wb) == [run.run_id]

    wb.approve(run.run_id)
    assert (repo / "add.sh").read_text() == FIXED


def test_a_repository_that_has_moved_is_named_and_a_link_to_it_will_do(wb, repo, fix, tmp_path):
    run = fix()
    repo.rename(tmp_path / "moved")
    for act in (wb.approve, wb.diff):
        with pytest.raises(Refused, match="is gone"):
            act(run.run_id)

    repo.symlink_to(tmp_path / "moved")
    wb.approve(run.run_id)
    assert (repo / "add.sh").read_text() == FIXED


def test_work_whose_repository_was_away_when_it_ended_reaches_a_branch(wb, repo, model, tmp_path):
    def move_away(request):
        repo.rename(tmp_path / "away")
        return say(ACCOUNT)

    model.script(writes({"add.sh": FIXED}), move_away)
    run = wb.run(job(tools=["write_file"]))
    assert (run.status, run.branch) == ("failed", None)
    (tmp_path / "away").rename(repo)

    wb.pending()

    assert git(repo, "show", f"{wb.result(run.run_id).branch.name}:add.sh") == FIXED.strip()


def test_undo_needs_no_merge_commit_that_was_amended_away(wb, repo, fix):
    run = fix()
    commit(repo, {"other.txt": ""})
    wb.approve(run.run_id)
    git(repo, "commit", "--amend", "-m", "In my words")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")

    assert wb.undo(run.run_id).files == ("add.sh",)
    assert (repo / "add.sh").read_text() == BROKEN


@pytest.mark.sqlite
def test_work_that_was_undone_since_a_backup_is_not_taken_for_approved(
    wb, home, clock, fix, tmp_path
):
    run = fix()
    backup = wb.backup(tmp_path / "before.db")
    wb.approve(run.run_id)
    wb.undo(run.run_id)
    wb.close()

    restore(home, backup, clock)

    with Watchbill(home.path, clock=clock) as restored:
        assert waiting(restored) == []
        found = restored.result(run.run_id)
    assert (found.objective, found.decision.state) == ("unknown", "dropped")


def test_a_new_owner_is_offered_the_work_that_waits(wb, repo, fix, model, cli):
    earlier = fix()
    (lapsing,) = wb.pending()
    wb.apply(job(id="other", tools=["write_file"], every="1h"))
    cli("owner revoke")
    model.script(writes({"other.txt": ""}), say(ACCOUNT))
    meanwhile = wb.run("other")

    cli("owner pair Ann")

    offers = {each.run_id: each.id for each in wb.pending()}
    assert offers.keys() == {earlier.run_id, meanwhile.run_id}
    assert wb.approve(lapsing.id).state == "conflicted"
    assert (repo / "add.sh").read_text() == BROKEN
    assert wb.approve(offers[earlier.run_id]).state == "approved"
