"""A ledger that is deleted, emptied or replaced is never taken for a new home."""

import shutil

import pytest

from tests.support.automations import message, outcomes, provider, write_toml
from tests.support.commands import InProcess, wait_until
from tests.support.mishaps import sleeper_of, sleeping_job, wait_for_the_end_of
from watchbill import Watchbill
from watchbill.app.restoring import restore
from watchbill.ledger import LedgerLost

pytestmark = pytest.mark.sqlite


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["deleted", "replaced", "copied over"])
def test_a_daemon_that_loses_its_ledger_stops_its_work_and_says_why(
    cli, processes, configure, model, home, workspace, tmp_path, mishap
):
    configure(provider(model))
    shutil.copy(home.ledger_file, tmp_path / "old.db")
    cli("apply", write_toml(workspace / "job.toml", sleeping_job()))
    daemon = processes.serve()
    sleeper = sleeper_of(daemon)
    wait_until(home.automatic_backups)

    if mishap == "deleted":
        home.ledger_file.unlink()
    elif mishap == "replaced":
        (tmp_path / "old.db").replace(home.ledger_file)
    else:
        shutil.copy(tmp_path / "old.db", home.ledger_file)

    ended = daemon.finish()
    assert (ended.code, "Traceback" in ended.err) == (1, False), ended.err
    assert "Error [ledger-lost]" in ended.err
    wait_for_the_end_of(sleeper)
    if mishap == "replaced":
        assert cli.json("history") == []
    if mishap != "copied over":
        (rescued,) = home.path.glob("ledger-rescued-*.db")
        assert f"watchbill restore {rescued}" in ended.err
        cli("restore", rescued)
        left_as = "running" if mishap == "deleted" else "unknown"  # Until its lease ends.
        assert [run["status"] for run in cli.json("history")] == [left_as]


def test_what_waited_in_a_rescued_ledger_runs_and_is_never_repeated(wb, home, clock):
    def restored(file):
        restore(home, file, clock)
        with Watchbill(home.path, clock=clock) as again:
            again.unhalt()
            again.drain()
            return outcomes(again, "second")

    wb.apply(message("first"), message("second", schedule=None, on={"after": "first"}))
    wb.run("first")
    home.ledger_file.unlink()
    assert wb._ledger.rescue(home.path / "ledger-rescued-1.db")
    wb.close()

    assert restored(home.path / "ledger-rescued-1.db") == ["succeeded"]
    home.ledger_file.unlink()
    assert "succeeded" not in restored(home.path / "ledger-earlier-1.db")


@pytest.mark.parametrize("name", ["ledger.db", "ledger.db-wal"])
def test_a_program_cannot_write_where_nobody_would_see_it(wb, home, workspace, name):
    wb.run(message())

    (home.path / name).unlink()

    with pytest.raises(LedgerLost):
        wb.run(message())


def test_a_backup_that_is_copied_over_an_open_ledger_is_noticed(wb, home, tmp_path):
    shutil.copy(wb.backup(tmp_path / "backup.db"), home.ledger_file)

    with pytest.raises(LedgerLost, match="written over"):
        wb.history()


@pytest.mark.parametrize("content", [None, b""])
def test_a_used_home_without_its_ledger_is_an_error_until_it_is_restored(
    cli, home, workspace, tmp_path, content
):
    with Watchbill(home.path) as wb:
        wb.run(message())
        backup = wb.backup(tmp_path / "backup.db")
    good = backup.read_bytes()
    home.ledger_file.unlink()
    if content is not None:
        home.ledger_file.write_bytes(content)

    for line in ("history", "doctor", "serve --no-web", "halt", f"backup --force {backup}"):
        error = cli.json(line, code=1)["error"]
        assert (error["code"], "watchbill restore" in error["remedy"]) == ("ledger-missing", True)

    assert backup.read_bytes() == good
    cli("restore", backup)
    cli("unhalt")
    assert len(cli.json("history")) == 1
    assert cli.json("doctor")["ready"]


def test_doctor_creates_no_ledger(home, capsys):
    assert InProcess(capsys).json("doctor")["ready"]
    assert list(home.path.iterdir()) == []
