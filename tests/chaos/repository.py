"""The owner's repository, which is read with plain git and none of Watchbill's own code."""

from collections import defaultdict

from tests.support.repositories import commit, git

DRAFT = "The owner has not committed this.\n"


def create(site):
    commit(site.repository, {"notes.txt": "", "draft.txt": ""})
    (site.repository / "draft.txt").write_text(DRAFT)


def commit_as_owner(site):
    """So that the work needs a merge commit."""
    notes = site.repository / "notes.txt"
    commit(site.repository, {notes.name: f"{notes.read_text()}More.\n"})


def look_at_checkout(site):
    folder = site.repository
    status = git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=all")
    marks = ("index.lock", "HEAD.lock", "refs/heads/main.lock", "MERGE_HEAD", "REVERT_HEAD")
    return {
        "status": status.splitlines(),
        "marks": [mark for mark in marks if (folder / ".git" / mark).exists()],
        "draft": (folder / "draft.txt").read_text(),
    }


def history_of_main(site):
    """By file, a letter for each time that it was added, modified or deleted, oldest first."""
    asking = ("log", "--first-parent", "-m", "--reverse", "--no-renames", "--name-status")
    changes = defaultdict(str)
    for line in filter(None, git(site.repository, *asking, "--format=", "main").splitlines()):
        letter, name = line.split("\t")
        changes[name] += letter
    return changes


def files_on_any_ref(site):
    """A worktree's own HEAD does not count."""
    asking = ("log", "--glob=refs/*", "--no-renames", "--name-only", "--format=")
    return set(git(site.repository, *asking).split())


def worktrees(site):
    lines = git(site.repository, "worktree", "list", "--porcelain").splitlines()
    return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")][1:]
