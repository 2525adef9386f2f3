import json
import shutil
import threading
from contextlib import contextmanager

import pytest

from tests.support.automations import agent, message, outcomes, reasons, routine
from tests.support.commands import wait_until
from tests.support.model_server import call, say
from tests.support.repositories import commit
from watchbill import Watchbill
from watchbill.app.restoring import restore
from watchbill.automations.events import files
from watchbill.base.clock import Clock


@pytest.fixture
def clock():
    """Files are dated by the real one."""
    return Clock()


@pytest.fixture(autouse=True)
def inbox(workspace, monkeypatch):
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
    (workspace / "inbox").mkdir()
    return workspace / "inbox"


def watching(*patterns):
    return {"schedule": None, "on": {"files": patterns or ["inbox/*.csv"]}}


def changes(payloads):
    return [f"{each['change']} {each['path']}" for each in map(json.loads, payloads)]


@contextmanager
def serving(wb):
    daemon = threading.Thread(target=wb.serve)
    daemon.start()
    try:
        yield
    finally:
        wb.stop()
        daemon.join()


def test_what_appears_or_changes_after_apply_runs_once_with_no_daemon_watching(wb, inbox, payloads):
    for name in ("old.csv", "edited.csv", "back.csv"):
        (inbox / name).write_text("1")
    wb.apply(routine(**watching("inbox/*.csv", "!inbox/*.tmp.csv")))
    (inbox / "edited.csv").write_text("12")
    for name in ("新 file.csv", "other.txt", ".hidden.csv", "a.tmp.csv"):
        (inbox / name).write_text("1")
    (inbox / "folder.csv").mkdir()
    (inbox / "back.csv").rename(inbox / "away")

    wb.drain()
    (inbox / "away").rename(inbox / "back.csv")
    wb.drain()
    wb.drain()

    assert changes(payloads) == [
        "changed inbox/edited.csv",
        "added inbox/新 file.csv",
        "added inbox/back.csv",
    ]


def test_a_file_waits_until_it_has_settled(wb, inbox, payloads, monkeypatch):
    wb.apply(routine(**watching("inbox")))
    monkeypatch.setattr(files, "SETTLE_SECONDS", 600)
    (inbox / "a.csv").write_text("half")
    wb.drain()
    (inbox / "a.csv").write_text("the whole")
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
    wb.drain()

    assert [json.loads(each)["size"] for each in payloads] == [9]


def test_a_new_pattern_takes_note_and_loses_nothing_of_the_old(wb, inbox, payloads):
    wb.apply(routine(**watching()))
    (inbox / "a.csv").touch(), (inbox / "b.txt").touch()

    wb.apply(routine(**watching("inbox/*.csv", "inbox/*.txt")))
    wb.drain()

    assert changes(payloads) == ["added inbox/a.csv"]


def test_a_workspace_that_was_away_brings_no_flood(wb, workspace, inbox, payloads):
    (inbox / "a.csv").touch()
    wb.apply(routine(**watching()))

    away = workspace.rename(workspace.with_name("away"))
    wb.drain()
    assert "not a folder" in reasons(wb)["files-failed"].message
    away.rename(workspace)
    wb.drain()

    assert (payloads, "files-failed" in reasons(wb)) == ([], False)


def test_nor_does_a_drive_that_was_away(wb, tmp_path, payloads):
    drive = tmp_path / "drive"
    drive.mkdir()
    (drive / "a.csv").touch(), (drive / "b.csv").touch()
    wb.apply(routine(**watching(f"{drive}/*.csv")))

    away = drive.rename(tmp_path / "away")
    drive.mkdir()  # As a mount point stays.
    wb.drain()
    (away / "b.csv").write_text("1")
    away.rename(drive)
    wb.drain()
    wb.drain()

    assert changes(payloads) == [f"added {drive}/b.csv"]


def test_its_own_work_starts_nothing_as_it_lands(wb, lab, workspace, inbox, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    commit(workspace, {"inbox/index.csv": "old"})
    wb.apply(agent(tools=["write_file"], isolate="worktree", **watching()))
    lab.script(call(("write_file", {"path": "inbox/index.csv", "content": "new"})), say("Done."))
    (inbox / "a.csv").touch()
    wb.drain()

    wb.approve(wb.history()[0].run_id)
    wb.drain()

    assert str(inbox / "a.csv") in lab.requests[0].prompt
    assert ((inbox / "index.csv").read_text(), outcomes(wb)) == ("new", ["succeeded"])


@pytest.mark.slow
def test_the_daemon_is_told_of_files_also_in_a_folder_that_is_made_anew(
    wb, inbox, payloads, monkeypatch
):
    monkeypatch.setattr(files, "_UNPROMPTED_SECONDS", 3600)
    wb.apply(routine(**watching("inbox/**/*.csv")))
    (inbox / "first.csv").touch()

    with serving(wb):
        wait_until(lambda: len(payloads) == 1)
        (inbox / "deep").mkdir()
        (inbox / "deep" / "second.csv").touch()
        wait_until(lambda: len(payloads) == 2)
        shutil.rmtree(inbox)
        inbox.mkdir()
        (inbox / "third.csv").touch()
        wait_until(lambda: len(payloads) == 3)
        (inbox / "fourth.csv").touch()
        wait_until(lambda: len(payloads) == 4)

    assert changes(payloads)[1] == "added inbox/deep/second.csv"


@pytest.mark.sqlite
def test_after_a_restore_only_the_files_that_are_there_at_unhalt_start_nothing(
    wb, home, inbox, tmp_path
):
    wb.apply(message(**watching()))
    backup = wb.backup(tmp_path / "backup.db")
    wb.close()
    (inbox / "perhaps-done.csv").touch()
    restore(home, backup)

    with Watchbill(home.path) as restored:
        restored.unhalt()
        (inbox / "new.csv").touch()
        restored.drain()
        assert [run.event for run in restored.history()] == ["file inbox/new.csv"]
