import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.review.conftest import BROKEN, FIXED, job, writes
from tests.support.automations import provider, write_toml
from tests.support.commands import wait_until
from tests.support.model_server import call, hold
from tests.support.repositories import commit, contents, git, write
from watchbill import Refused, Watchbill
from watchbill.agents.tools.workspace import Workspace
from watchbill.changes import leftovers, snapshots
from watchbill.changes.work import title_of


def test_what_git_will_not_hold_is_kept_and_listed(wb, repo, fix, cli, tmp_path, monkeypatch):
    commit(tmp_path / "library", {"same.txt": "", "edited.txt": ""})
    git(repo, "submodule", "--quiet", "add", tmp_path / "library", "library")
    commit(repo, {})
    monkeypatch.setattr(leftovers, "MAX_BYTES", 100_000)

    run = fix(
        "mkdir -p build/__pycache__; echo Findings > build/report.md; : > build/__pycache__/a.pyc;"
        " head -c 200000 /dev/zero > build/big; echo new > library/edited.txt; mkfifo build/pipe;"
        " git init -q nested; echo inner > nested/a.txt; ln -s /etc build/link"
    )

    kept = ("build/link", "build/report.md", "library/edited.txt", "nested/a.txt")
    assert (run.branch, run.kept.files, run.kept.too_large) == (None, kept, ("build/big",))
    assert Path(run.kept.folder, "build/report.md").read_text() == "Findings\n"
    assert Path(run.kept.too_large_in, "build/big").stat().st_size == 200_000
    assert all(each in cli("result", run.run_id).out for each in ("report.md", "build/big"))
    assert "build/report.md" in wb.inbox()[0].text
    assert len(git(repo, "worktree", "list").splitlines()) == 1


STASHING = (
    "export EMAIL=a@localhost; echo first > notes.txt; git stash;"
    " echo second > new; git stash -u; git checkout -b side; echo third > add.sh;"
    " git commit -am Side; git checkout --detach HEAD^"
)


def stashed_by(run):
    patch = Path(run.kept.folder, leftovers.SET_ASIDE).read_text()
    return sorted(line[1:] for line in patch.splitlines() if line[:1] == "+" != line[1:2])


def test_what_the_agent_stashed_or_left_on_another_branch_is_kept(repo, fix):
    git(repo, "checkout", "-qb", "owners")
    commit(repo, {"theirs": "the owner's\n"})
    git(repo, "checkout", "-q", "main")

    assert stashed_by(fix(STASHING)) == ["first", "second", "third"]


@pytest.mark.slow
def test_a_branch_called_watchbill_is_no_obstacle_and_a_long_diffstat_has_its_total(wb, repo, fix):
    git(repo, "branch", "watchbill")

    run = fix("for n in $(seq 200); do echo $n > f$n; done; git add .; git commit -qm 'Count up'")

    assert run.branch.name == f"watchbill-job-{run.run_id[:12]}"
    assert "200 files changed" in run.branch.diffstat
    assert "200 files changed" in wb.inbox()[0].text
    message = git(repo, "log", "--format=%B", f"main..{run.branch.name}")
    assert message == f"Count up\n\nWatchbill-Job: job\nWatchbill-Run: {run.run_id}"


def test_the_diff_is_split_by_file_whatever_the_files_are(wb, repo, fix):
    run = fix(
        "mv notes.txt 笔记.txt; rm add.sh; ln -s check.sh add.sh; printf '\\0' > 'a b';"
        " printf 'diff --git a/x b/x\\n++ b/x' > patch"
    )

    assert [(each.path, each.status, each.added, each.removed) for each in wb.diff(run.run_id)] == [
        ("a b", "added", 0, 0),
        ("add.sh", "changed", 1, 1),
        ("patch", "added", 2, 0),
        ("笔记.txt", "renamed", 0, 0),
    ]


@pytest.mark.parametrize(
    ("account", "title"),
    [
        ("Done.\n\n- **Fixed** `add`, which subtracted. More.", "Fixed add, which subtracted"),
        ("修正了加法的符号。其余未变。", "修正了加法的符号"),
        ("word " * 30, "word " * 12 + "word..."),
        ("I have fixed the sign.", "Fixed the sign"),
        ("OK", "Changes by job"),
    ],
)
def test_a_commit_is_named_by_the_first_sentence_that_says_something(account, title):
    assert title_of(account, "job") == title


def test_work_in_place_has_a_diff_and_an_undo(wb, repo, fix, cli):
    write(repo, {"draft.txt": "uncommitted\n", "settings.local": "old\n", "key": "private\n"})
    (repo / "key").chmod(0o600)
    before = contents(repo)

    run = fix(
        "echo new > draft.txt; rm key notes.txt; mkdir -p notes.txt/deep; : > notes.txt/deep/a;"
        " chmod +x add.sh; echo new > settings.local",
        isolate=None,
    )

    assert "-uncommitted\n+new" in cli("result --diff", run.run_id).out
    for name, as_left in {"draft.txt": "new\n", "notes.txt/mine": None, "key": None}.items():
        write(repo, {name: "later\n"})
        edited = contents(repo)
        with pytest.raises(Refused, match=f"later edits to {name.partition('/')[0]}"):
            wb.undo(run.run_id)
        assert contents(repo) == edited
        write(repo, {name: as_left})

    assert "changes to settings.local" in cli("undo", run.run_id).out
    assert contents(repo) == before | {repo / "settings.local": b"new\n"}
    assert [(repo / name).stat().st_mode & 0o177 for name in ("key", "add.sh")] == [0, 0o044]


@pytest.mark.parametrize("sandbox", [{}, "off"])
@pytest.mark.slow
def test_what_the_owner_edits_while_it_runs_is_never_lost_to_an_undo(wb, repo, fix, cli, sandbox):
    working = "mv check.sh moved.sh; echo >> add.sh; until [ -e mine ]; do sleep 0.02; done"

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(fix, working, isolate=None, sandbox=sandbox)
        wait_until((repo / "moved.sh").exists)
        write(repo, {"notes.txt": "The owner's.", "settings.local": "", "mine": ""})
        run = running.result()
    in_diff = [each["path"] for each in cli.json("result --diff", run.run_id)]
    undone = wb.undo(run.run_id)

    assert ((repo / "add.sh").read_text(), (repo / "moved.sh").exists()) == (BROKEN, False)
    if sandbox == "off" or sys.platform != "linux":
        assert Path(undone.saved_in, "notes.txt").read_text() == "The owner's."
    else:
        assert (in_diff, undone.saved_in) == (["add.sh", "moved.sh"], None)
        assert (repo / "notes.txt").read_text() == "The owner's."
        assert "settings.local" not in " ".join(undone.not_undone)


def test_undo_refuses_a_file_that_the_owner_and_the_run_both_changed(wb, repo, fix, monkeypatch):
    write_file = Workspace.write

    def after_the_owner(workspace, path, data):
        time.sleep(0.02)  # A file's time may lag behind the snapshot's.
        write(repo, {"add.sh": "The owner's."})
        write_file(workspace, path, data)

    monkeypatch.setattr(Workspace, "write", after_the_owner)
    run = fix(isolate=None)

    with pytest.raises(Refused, match=r"others made to add\.sh while it ran"):
        wb.undo(run.run_id)


def test_a_file_too_large_for_the_snapshot_is_never_deleted_by_undo(wb, repo, fix, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 1000)
    write(repo, {"shrinks": "x" * 2000})
    run = fix({"shrinks": "small", "notes.txt": "x" * 2000, "add.sh": FIXED}, isolate=None)

    undone = wb.undo(run.run_id)

    assert undone.files == ("add.sh",)
    assert [each.split()[2] for each in undone.not_undone] == ["notes.txt,", "shrinks,"]
    assert (repo / "shrinks").read_text() == "small"

    monkeypatch.setattr(snapshots, "MAX_FILES", 2)
    run = fix(isolate=None)
    assert (run.status, run.edits) == ("succeeded", None)
    assert any("cannot be undone" in getattr(line.entry, "text", "") for line in run.journal)
    assert fix(isolate=None, verify="true").diagnostic.code == "workspace-too-large"


@pytest.mark.slow
@pytest.mark.parametrize("isolate", ["worktree", None])
def test_the_work_of_a_killed_run_is_collected(
    wb, repo, model, processes, configure, tmp_path, cli, isolate
):
    configure(provider(model) + '[scheduler]\ntask_lease = "3s"\n')
    stashing = call(("shell", {"command": STASHING if isolate else "true"}))
    model.script(stashing, writes({"add.sh": FIXED, "build/report.md": "Half\n"}), hold())
    file = write_toml(tmp_path / "job.toml", job(isolate=isolate, workspace=str(repo)))
    process = processes.start("run", file)
    wait_until(lambda: len(model.requests) == 3, lambda: process.log)
    process.finish(signal.SIGKILL)

    def has_ended():
        with Watchbill() as on_the_real_clock:
            on_the_real_clock.drain()
        return wb.history()[0].status == "unknown"

    wait_until(has_ended)
    run = wb.result(wb.history()[0].run_id)

    assert f"+{FIXED}" in cli("result --diff", run.run_id).out
    if isolate:
        assert run.branch.name in cli("result", run.run_id).out
        assert run.kept.files == ("build/report.md", leftovers.SET_ASIDE)
        assert stashed_by(run) == ["first", "second", "third"]
        assert len(git(repo, "worktree", "list").splitlines()) == 1
        cli("approve --unverified", run.run_id)
    assert (repo / "add.sh").read_text() == FIXED
    cli("undo", run.run_id)
    assert (repo / "add.sh").read_text() == BROKEN


@pytest.mark.slow
def test_pruning_spares_the_files_of_work_that_waits(wb, repo, fix, clock):
    waiting, other = fix({"add.sh": FIXED, "a.local": ""}), fix({"b.local": ""})
    in_place, _ = (fix({"notes.txt": text}, isolate=None) for text in "ab")
    for run in (waiting, other):
        os.utime(Path(run.kept.folder).parent, (0, 0))
    clock.advance("2d")

    wb.prune("1d")

    assert [Path(run.kept.folder).exists() for run in (waiting, other)] == [True, False]
    assert wb.result(in_place.run_id).decision is None
    assert wb.approve(waiting.run_id).state == "approved"
