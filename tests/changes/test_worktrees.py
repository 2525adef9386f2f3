import subprocess

import pytest

from watchbill.changes.worktrees import Worktree, last_commit, uncommitted


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def repository(folder):
    folder.mkdir()
    git(folder, "init", "--quiet")
    (folder / "a.txt").write_text("old\n")
    (folder / ".gitattributes").write_text("*.txt filter=mine diff=mine\n")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Start")
    return folder


def plant(folder, mark):
    """Have git leave `mark` if it runs anything that this repository names."""
    for hook in ("post-checkout", "pre-commit", "post-index-change", "reference-transaction"):
        (folder / ".git/hooks").mkdir(exist_ok=True)
        (folder / ".git/hooks" / hook).write_text(f"#!/bin/sh\ntouch {mark}\n")
        (folder / ".git/hooks" / hook).chmod(0o755)
    for key in ("filter.mine.clean", "filter.mine.smudge", "diff.mine.textconv", "core.fsmonitor"):
        git(folder, "config", key, f"touch {mark}; cat")
    git(folder, "config", "filter.mine.required", "true")


def create(checkout):
    return Worktree.create(checkout, checkout.with_name("tree"), last_commit(checkout, ""))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return repository(tmp_path / "checkout")


def test_nothing_that_the_repository_names_is_run(checkout, tmp_path):
    plant(checkout, tmp_path / "ran")
    (checkout / "a.txt").write_text("own\n")

    assert uncommitted(checkout, ".runbook") == ["a.txt"]
    tree = create(checkout)
    (tree.root / "a.txt").write_text("new\n")
    branch = tree.leave_branch("job", "Fix")
    tree.remove()

    assert not (tmp_path / "ran").exists()
    assert git(checkout, "cat-file", "blob", f"{branch.name}:a.txt") == "new"


def test_nor_is_what_a_nested_repository_names(checkout, tmp_path):
    tree = create(checkout)
    nested = repository(tree.root / "nested")
    git(tree.root, "-c", "advice.addEmbeddedRepo=false", "add", "nested")
    plant(nested, tmp_path / "ran")
    (nested / "a.txt").write_text("new\n")

    assert "nested" in tree.leave_branch("job", "Fix").diffstat
    tree.remove()

    assert not (tmp_path / "ran").exists()


def test_the_owners_own_filter_runs_and_sees_no_key(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    git(checkout, "config", "--global", "filter.mine.clean", f"env > {tmp_path}/env; tr a-z A-Z")
    git(checkout, "config", "filter.mine.clean", "cat")
    tree = create(checkout)
    (tree.root / "a.txt").write_text("new\n")

    branch = tree.leave_branch("job", "Fix")

    assert git(checkout, "cat-file", "blob", f"{branch.name}:a.txt") == "NEW"
    assert "sk-private" not in (tmp_path / "env").read_text()


def test_the_work_reaches_a_new_branch_whatever_the_agent_did_to_git(checkout, tmp_path):
    tree, other = create(checkout), repository(tmp_path / "other")
    git(tree.root, "checkout", "--quiet", "-b", "release")
    (tree.root / ".git").write_text(f"gitdir: {other}/.git\n")
    (tree.root / "a.txt").write_text("new\n")

    branch = tree.leave_branch("job", "Fix")

    assert git(checkout, "show", f"{branch.name}:a.txt") == "new"
    assert git(checkout, "rev-parse", "release") == tree.base
    assert git(other, "status", "--porcelain") == ""
