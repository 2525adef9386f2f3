from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.review.conftest import ACCOUNT, BROKEN, FIXED, Crash, crash_after, job, writes
from tests.support.model_server import say
from tests.support.repositories import commit, contents, git, write
from watchbill import Refused
from watchbill.changes import store
from watchbill.changes.landing import branches

CHECK = "sh check.sh"


def branch_names(repo):
    return git(repo, "branch", "--format=%(refname:short)").split()


def refused(wb, repo, run, act=None):
    """The error, once it is certain that nothing was changed."""

    def state():
        staged = git(repo, "ls-files", "--stage")
        return contents(repo), git(repo, "for-each-ref"), staged, wb.result(run.run_id).objective

    before = state()
    with pytest.raises(Refused) as raised:
        (act or wb.approve)(run.run_id)
    assert state() == before
    return raised.value


def test_a_fix_waits_is_read_merged_and_undone(wb, repo, fix, cli, clock):
    run = fix(verify=CHECK)
    short = run.run_id[:8]

    (message,) = wb.inbox()
    clock.advance(timedelta(days=400))
    (row,) = cli.json("pending")
    assert (row["run_id"], row["expires_at"]) == (run.run_id, None)
    for text in (message.text, cli("pending").out):
        for part in (ACCOUNT, "1 file changed", "failed before, passes now", "Cost:"):
            assert part in text
        assert f"watchbill approve {short}\n" in text
    assert f"+{FIXED}" in cli("result --diff", short).out
    assert (repo / "add.sh").read_text() == BROKEN

    write(repo, {"notes.txt": "mine\n"})
    assert "Merged into main" in cli("approve", short).out

    assert (repo / "add.sh").read_text() == FIXED
    assert git(repo, "status", "--porcelain") == "M notes.txt"
    assert git(repo, "log", "-1", "--format=%s") == "Fixed the sign in add.sh"
    assert git(repo, "log", "-1", "--format=%(trailers:key=Watchbill-Run,valueonly)") == run.run_id
    assert (branch_names(repo), wb.pending()) == (["main"], [])
    assert wb.result(run.run_id).objective == "achieved"
    assert wb.reject(row["id"]).state == "approved"

    assert "put back  add.sh" in cli("undo", short, "--reason", "Too soon.").out

    assert (repo / "add.sh").read_text() == BROKEN
    assert git(repo, "rev-list", "--count", "main") == "3"
    assert wb.standing(run.run_id).verdicts[-1].comment == "Too soon."
    assert wb.result(run.run_id).objective == "not-achieved"
    assert "undone already" in cli("undo", short, code=1).err
    assert "Nothing was changed.\nUndone on main" in cli("approve", short, code=1).out
    assert f"+{FIXED}" in cli("result --diff", short).out


@pytest.mark.slow
def test_a_base_that_has_moved_is_merged_only_if_the_result_passes(wb, repo, fix):
    run = fix({"add.sh": FIXED, "new.txt": "new\n"}, verify=CHECK)

    commit(repo, {"add.sh": "echo 0\n"})
    assert "conflicts with main in add.sh" in refused(wb, repo, run).message
    commit(repo, {"add.sh": BROKEN, "forbidden": ""})
    assert refused(wb, repo, run).code == "merged-check-failed"
    moved = commit(repo, {"forbidden": None, "other.txt": "other\n"})

    assert wb.approve(run.run_id).state == "approved"
    assert git(repo, "rev-parse", "main^1", "main^2").split() == [moved, run.branch.commit]
    assert git(repo, "status", "--porcelain") == ""

    commit(repo, {"new.txt": "edited\n"})
    assert "later edits to new.txt" in refused(wb, repo, run, wb.undo).message
    commit(repo, {"new.txt": "new\n"})
    assert wb.undo(run.run_id).files == ("add.sh", "new.txt")
    assert (repo / "other.txt").exists()


def test_nothing_of_the_owners_is_overwritten(wb, repo, fix):
    run = fix({"add.sh": FIXED, ".gitignore": "", "a.local": "theirs\n", "dir/b": "theirs\n"})
    git(repo, "config", "merge.autoStash", "true")

    for name, text in {"add.sh": "mine\n", "a.local": "ignored\n", "dir": "a file\n"}.items():
        write(repo, {name: text})
        assert refused(wb, repo, run).code == "uncommitted-changes"
        git(repo, "add", "--force", name)
        assert refused(wb, repo, run).code == "uncommitted-changes"
        git(repo, "reset", "--hard", "--quiet")

    git(repo, "bisect", "start")
    assert refused(wb, repo, run).code == "branch-busy"
    git(repo, "bisect", "reset")
    write(repo, {".git/refs/heads/main.lock": ""})
    assert "main.lock" in refused(wb, repo, run).message
    write(repo, {".git/refs/heads/main.lock": None})

    git(repo, "switch", "--quiet", run.branch.name)
    altered = commit(repo, {"extra": ""})
    git(repo, "switch", "--quiet", "main")
    assert refused(wb, repo, run).code == "branch-altered"
    assert wb.reject(run.run_id).state == "rejected"
    assert git(repo, "rev-parse", run.branch.name) == altered


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.slow
def test_the_base_moves_wherever_it_is_checked_out(wb, repo, fix, tmp_path, elsewhere):
    run = fix()
    git(repo, "switch", "--quiet", "--create", "feature")
    if elsewhere:
        git(repo, "worktree", "add", "--quiet", tmp_path / "other", "main")

    wb.approve(run.run_id)

    assert git(repo, "rev-parse", "main") == run.branch.commit
    assert (git(repo, "status", "--porcelain"), (repo / "add.sh").read_text()) == ("", BROKEN)
    assert not elsewhere or (tmp_path / "other/add.sh").read_text() == FIXED


@pytest.mark.slow
def test_commits_that_were_dropped_from_the_base_do_not_come_back(wb, repo, fix):
    leak = commit(repo, {"password": "x"})
    run = fix()
    git(repo, "reset", "--hard", "--quiet", "HEAD^")

    wb.approve(run.run_id)

    assert (repo / "add.sh").read_text() == FIXED
    assert leak not in git(repo, "rev-list", "main")
    assert not (repo / "password").exists()


@pytest.mark.slow
def test_a_remote_base_is_merged_into_its_local_branch_and_not_pushed(wb, repo, fix, tmp_path):
    git(tmp_path, "clone", "--quiet", repo, origin := tmp_path / "origin")
    git(repo, "remote", "add", "origin", origin)
    commit(origin, {"monday": ""})
    run = fix(base="origin/main")
    tuesday = commit(origin, {"tuesday": ""})

    approved = wb.approve(run.run_id)

    assert "git push origin main" in approved.decision.words
    assert git(repo, "rev-parse", "main^1") == git(origin, "rev-parse", "main") == tuesday
    assert (repo / "add.sh").read_text() == FIXED


@pytest.mark.slow
def test_approved_work_that_is_not_pushed_yet_is_not_done_again(wb, repo, fix, tmp_path):
    git(tmp_path, "clone", "--quiet", repo, origin := tmp_path / "origin")
    git(repo, "remote", "add", "origin", origin)
    commit(repo, {"private": ""})
    nightly = {"base": "origin/main", "context": "sh check.sh || echo It fails."}
    first = fix(**nightly)
    assert first.base.commit == git(origin, "rev-parse", "main")
    wb.approve(first.run_id)

    assert fix(**nightly).diagnostic.code == "context-empty"

    git(origin, "pull", "--quiet", "--ff-only", repo, "main")
    commit(repo, {"more": ""})
    assert fix(**nightly).base.commit == git(origin, "rev-parse", "main")


@pytest.mark.slow
def test_approvals_at_once_each_land_once(wb, repo, fix):
    runs = [fix(), fix({"notes.txt": "new\n"})]

    with ThreadPoolExecutor(4) as pool:
        decided = list(pool.map(wb.approve, [run.run_id for run in runs * 2]))

    assert {each.state for each in decided} == {"approved"}
    assert git(repo, "rev-list", "--count", "main") == "4"
    assert git(repo, "status", "--porcelain") == ""
    assert [wb.standing(run.run_id).revision for run in runs] == [1, 1]


@pytest.mark.parametrize(
    "step", [(branches, "require_free"), (branches, "advance"), (store, "move")]
)
@pytest.mark.slow
def test_a_crash_while_landing_or_undoing_is_finished_by_the_next_try(
    wb, repo, fix, monkeypatch, step
):
    run = fix()
    commit(repo, {"other": ""})

    for act, text, commits in ((wb.approve, FIXED, "4"), (wb.undo, BROKEN, "5")):
        crash_after(monkeypatch, *step)
        with pytest.raises(Crash):
            act(run.run_id)
        act(run.run_id)
        assert (repo / "add.sh").read_text() == text
        assert git(repo, "rev-list", "--count", "main") == commits

    assert [each.verdict for each in wb.standing(run.run_id).verdicts] == [
        "achieved",
        "not-achieved",
    ]


def test_a_changed_check_waits_unverified_and_is_shown_first(wb, repo, fix, cli):
    run = fix({"add.sh": BROKEN + "#\n", "check.sh": "true\n"}, verify=CHECK)

    (waiting,) = wb.pending()
    assert waiting.summary.startswith("Unverified")
    assert waiting.diff.index("+true") < waiting.diff.index("2 files changed")
    assert any("--unverified" in message.text for message in wb.inbox())
    listed = [(each.path, each.is_check, each.added, each.removed) for each in wb.diff(run.run_id)]
    assert listed == [("check.sh", True, 1, 1), ("add.sh", False, 1, 0)]
    assert refused(wb, repo, run).code == "unverified"
    assert "not the proposal" in cli("approve --unverified --digest 0", waiting.id, code=1).err

    cli("approve --unverified", waiting.id)
    assert (repo / "check.sh").read_text() == "true\n"


@pytest.mark.slow
def test_a_failed_run_is_not_offered_but_can_be_landed(wb, repo, fix):
    run = fix({"notes.txt": "tried\n"}, verify=CHECK)

    assert (run.status, wb.pending()) == ("failed", [])
    assert refused(wb, repo, run).code == "unverified"
    assert refused(wb, repo, run, wb.undo).code == "nothing-to-undo"
    assert wb.approve(run.run_id, unverified=True).state == "approved"
    assert (repo / "notes.txt").read_text() == "tried\n"


def test_a_job_waits_for_the_decision_and_is_told_of_a_rejection(wb, repo, model, clock, cli):
    def next_slot():
        model.script(writes({"add.sh": FIXED}), say(ACCOUNT))
        clock.advance(timedelta(hours=1))
        wb.drain()

    wb.apply(job(tools=["write_file"]))
    next_slot()
    next_slot()
    (run,) = wb.history()
    assert "waiting for a decision" in cli("why job").out

    printed = cli("reject", run.run_id, "--reason", "Use expr.").out

    assert (branch_names(repo), wb.result(run.run_id).objective) == (["main"], "not-achieved")
    git(repo, "gc", "--quiet", "--prune=now")
    git(repo, *printed.rpartition(": git ")[2].split())
    assert git(repo, "show", f"{wb.result(run.run_id).branch.name}:add.sh") == FIXED.strip()
    assert "Use expr." in wb.prompt("job").prompt

    next_slot()
    wb.approve(wb.history()[0].run_id)
    assert "Use expr." not in wb.prompt("job").prompt


@pytest.mark.slow
def test_the_same_change_again_replaces_the_one_that_waits(wb, repo, fix):
    first, second = fix(), fix()

    assert [each.run_id for each in wb.pending()] == [second.run_id]
    assert branch_names(repo) == ["main", second.branch.name]
    assert wb.approve(first.run_id).state == "withdrawn"

    git(repo, "branch", "--delete", "--force", second.branch.name)
    assert (wb.pending(), wb.result(second.run_id).objective) == ([], "unknown")


@pytest.mark.parametrize("way", [pytest.param("--no-ff", marks=pytest.mark.slow), "--squash"])
def test_a_merge_by_hand_counts_as_approved(wb, repo, fix, cli, way):
    run = fix()
    git(repo, "merge", "--quiet", "--no-commit", way, run.branch.name)
    assert len(wb.pending()) == 1
    commit(repo, {"more": ""})

    assert cli.json("pending") == []
    assert wb.result(run.run_id).objective == "achieved"
    assert wb.undo(run.run_id).files == ("add.sh",)
