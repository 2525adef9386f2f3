import subprocess

import pytest

from tests.support.automations import agent
from tests.support.model_server import call, say

FIX = ("write_file", {"path": "answer.txt", "content": "42\n"})


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def nightly(**keys):
    return agent("nightly", isolate="worktree", tools=["write_file"], **keys)


def checkout_state(folder):
    files = {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}
    return files, git("status", "--porcelain", "--branch"), git("rev-parse", "HEAD")


@pytest.fixture
def repository(workspace, tmp_path, monkeypatch):
    """One commit, and changes that the owner has not committed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    git("init", "--quiet")
    (workspace / "answer.txt").write_text("41\n")
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    (workspace / "answer.txt").write_text("unsure\n")
    (workspace / "scratch.txt").write_text("mine\n")
    before = checkout_state(workspace)
    yield workspace
    assert checkout_state(workspace) == before
    assert len(git("worktree", "list").splitlines()) == 1


def test_a_scheduled_job_leaves_a_branch_and_a_diffstat(wb, lab, repository):
    lab.script(call(FIX), say("Fixed."))
    wb.apply(nightly(verify="grep -q 42 answer.txt && touch built.tmp"))

    wb.drain()

    run = wb.result(wb.history()[0].run_id)
    assert (run.status, run.verification.exit_code) == ("succeeded", 0)
    assert git("show", f"{run.branch.name}:answer.txt") == "42"
    assert git("ls-tree", "--name-only", run.branch.name) == "answer.txt"
    assert "answer.txt | 2 +-" in run.branch.diffstat
    assert run.branch.name in wb.inbox()[0].text


@pytest.mark.slow
def test_a_failing_verify_fails_the_run_whatever_the_agent_says(wb, lab, repository):
    lab.script(call(FIX), say("All tests pass."))

    run = wb.run(nightly(verify="echo expected 43; exit 3"))

    assert (run.status, run.diagnostic.code, run.delivery) == ("failed", "verify-failed", None)
    assert (run.verification.exit_code, run.verification.output) == (3, "expected 43\n")
    assert run.branch


def test_a_run_that_changed_nothing_leaves_nothing(wb, lab, repository):
    run = wb.run(nightly())

    assert (run.status, run.branch, git("branch", "--list", "watchbill/*")) == (
        "succeeded",
        None,
        "",
    )


def test_a_workspace_that_is_no_repository_fails_before_the_model(wb, lab):
    run = wb.run(nightly())

    assert (run.diagnostic.code, lab.requests) == ("not-a-repository", [])


def test_verify_cannot_pass_on_a_file_that_the_branch_lacks(wb, lab, repository):
    (repository / ".git/info/exclude").write_text("*.local\n")
    lab.script(call(("write_file", {"path": "fix.local", "content": "x"})), say("Fixed."))

    assert wb.run(nightly(verify="test -e fix.local")).diagnostic.code == "verify-failed"
