import os
import random
import shutil

import pytest

from tests.runbooks.project import draft_of, git, refusal
from watchbill.runbooks.files.workspace import Workspace, compare
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.operations import endings, start


def test_an_edited_state_file_changes_nothing_and_is_put_right(project):
    project.begin()
    state = project.folder / ".internal/state.json"
    true_state = state.read_text()
    state.write_text(true_state.replace("executing", "completed").replace("[]", '["M1"]'))
    project.write(".runbook/runs/job/reports/999-final.md", "# Completed")
    (project.folder / "RUNBOOK.md").unlink()

    verdict = project.finish()

    assert "Milestone M1 is not verified." in verdict.reasons
    assert sorted(path.removeprefix(".runbook/runs/job/") for path in verdict.repaired) == [
        ".internal/state.json",
        "RUNBOOK.md",
        "reports/999-final.md",
    ]
    assert state.read_text() == true_state
    assert (project.folder / ".internal/strays/999-final.md").read_text() == "# Completed"
    assert project.handle.status().repaired == ()


@pytest.mark.parametrize(
    "link",
    [".runbook", ".runbook/runs", ".runbook/runs/job/reports", ".runbook/runs/job/STATUS.md"],
)
def test_a_symlink_anywhere_on_the_way_is_refused(project, tmp_path, link):
    project.begin()
    shutil.move(project.path / link, tmp_path / "outside")
    (project.path / link).symlink_to(tmp_path / "outside")

    assert f"{link} is a symlink" in refusal("symlink", project.checkpoint)
    assert endings.cancel(project.handle, Ending(failed=True)).state == "failed"
    assert not list(tmp_path.glob("outside/**/999-final.md")) or link.endswith(".md")


def test_nothing_is_drafted_or_prepared_through_a_symlink(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.path / ".runbook").symlink_to(tmp_path / "outside")

    refusal("symlink", start.draft, project.handle, draft_of())
    refusal("symlink", start.prepare, project.handle)
    assert list((tmp_path / "outside").iterdir()) == []


def test_git_keeps_the_terms_and_reports_but_not_drafts_or_status(project):
    project.begin()
    git(project.path, "add", ".runbook")

    index = (project.path / ".git/index").read_bytes()
    kept = [b"RUNBOOK.md", b"R001.md", b"000-plan-approved.md"]
    assert all(name in index for name in kept)
    assert not any(name in index for name in (b"DRAFT.md", b"STATUS.md", b"state.json"))


@pytest.fixture
def files(project, tmp_path):
    return Workspace(project.path, tmp_path / "cache")


def test_the_digest_leaves_out_what_git_ignores_and_survives_a_commit(project, files):
    project.write(".gitignore", "build/\n")
    before = files.snapshot()
    project.write("build/out", "x")
    project.write(".runbook/x", "x")
    git(project.path, "add", ".")
    git(project.path, "commit", "-m", "All")

    assert files.snapshot().digest == before.digest


def test_no_setting_of_the_repository_hides_an_edit(project, files):
    git(project.path, "add", ".")
    before = files.snapshot()
    git(project.path, "update-index", "--assume-unchanged", "app.txt")
    stamp = (project.path / "app.txt").stat()
    project.write("app.txt", "evil\n")
    os.utime(project.path / "app.txt", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

    assert compare(before, files.snapshot()).modified == ("app.txt",)


def test_every_kind_of_change_is_seen(project, files):
    project.write("vendor/lib.txt", "one")
    git(project.path / "vendor", "init")
    before = files.snapshot()
    project.write("vendor/lib.txt", "two")
    project.write("资料 \n.txt", "")
    (project.path / "tests/check.sh").chmod(0o755)
    (project.path / "app.txt").unlink()
    project.write("app.txt/inner", "")

    changes = compare(before, files.snapshot())

    assert changes.added == ("app.txt/inner", "资料 \n.txt")
    assert changes.modified == ("tests/check.sh", "vendor/lib.txt")
    assert changes.deleted == ("app.txt",)


@pytest.mark.parametrize("empty_folder", ["other", ".git", "../.git"])
@pytest.mark.slow
def test_a_workspace_need_not_be_a_repository(project, empty_folder):
    shutil.rmtree(project.path / ".git")
    (project.path / empty_folder).mkdir()
    project.begin()
    project.checkpoint()
    project.write("app.txt", "bad")

    assert not project.finish().finished


def test_a_digest_that_is_brought_up_to_date_equals_one_taken_afresh(project, files, tmp_path):
    names = ["a", "app.txt", "a\tapp.txt", "tests/check.sh"]
    for name in names:
        project.write(name, "tracked")
    git(project.path, "add", ".")
    chance = random.Random(1)

    for step in range(15):
        path = project.path / chance.choice(names)
        change = chance.choice(["edit", "edit", "link", "delete"])
        path.unlink(missing_ok=True)
        if change == "edit":
            path.write_text(str(step))
        elif change == "link":
            path.symlink_to(str(step))
        assert files.snapshot() == Workspace(project.path, tmp_path / str(step)).snapshot()


def test_a_workspace_inside_a_repository_has_only_its_own_files(project, tmp_path):
    project.write(".gitignore", "*.log\n")
    project.write("tests/run.log", "")
    project.write("tests/.runbook/x", "")

    inner = Workspace(project.path / "tests", tmp_path / "cache")

    assert list(inner.snapshot().files) == ["check.sh"]
