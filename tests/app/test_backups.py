import shutil
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.automations import ByHand, Held, message, outcomes, reasons, routine, slots
from tests.support.mishaps import damage_table
from tests.support.receiver import Receiver
from watchbill import BadInput, Refused, Watchbill
from watchbill.app import automatic_backups, backup_files, backups
from watchbill.app.restoring import restore
from watchbill.base.home import Home
from watchbill.delivery import inbox


@pytest.fixture
def file(tmp_path, workspace):
    return tmp_path / "backup.db"


@pytest.mark.sqlite
def test_a_restored_ledger_is_halted_and_repeats_no_slot(wb, home, clock, file):
    wb.apply(message(misfire="bounded-replay"))
    wb.drain()
    assert stat.S_IMODE(wb.backup(file).stat().st_mode) == 0o600
    clock.advance("150m")
    wb.drain()

    kept = restore(home, file, clock).replaced

    assert "halted" in reasons(wb)
    wb.unhalt()
    wb.drain()
    assert slots(wb) == ["06:00"]
    assert reasons(wb)["restored"].message.startswith("2 recent slots")
    clock.advance("30m")
    wb.drain()
    assert slots(wb) == ["06:00", "09:00"]

    restore(home, kept, clock)
    assert slots(wb) == ["06:00", "07:00", "08:00"]


@pytest.mark.sqlite
def test_work_and_sends_that_were_open_in_the_backup_are_not_done_again(
    wb, home, clock, configure, file
):
    held, daemon = Held(wb), ByHand(wb)
    with Receiver() as receiver:
        configure(f'[scheduler]\nmax_concurrency = 1\n[channels.ops]\nwebhook = "{receiver.url}"')
        again = {"retry_safety": "idempotent", "max_retries": 1}
        wb.apply(message("a", deliver_to="ops"), routine("b", **again), routine("c"))
        daemon.until(lambda: held.calls)
        wb.backup(file)
        with pytest.raises(Refused, match="while the daemon"):
            restore(home, file, clock)
        held.release()
        daemon.until_history(*["succeeded"] * 3)
        clock.advance("1m")

        restore(home, file, clock)
        assert daemon.tick().duty.token > 2
        clock.advance("1m")
        wb.unhalt()
        wb.drain()

    assert (outcomes(wb), len(held.calls)) == (["succeeded", "unknown restored"], 2)
    assert (wb.history("a")[0].delivery, receiver.requests) == ("unknown", [])
    assert "channel-failing" not in {each.code for each in wb.health().findings}


@pytest.mark.sqlite
def test_a_ledger_that_cannot_be_opened_can_be_restored(cli, home, file):
    with Watchbill(home.path) as wb:
        wb.run(message())
    cli("backup", file)
    home.ledger_file.write_bytes(b"not a database" * 100)
    assert "restore a backup" in cli("history", code=1).err

    assert "halted" in cli("restore", file).out

    assert len(cli.json("history")) == 1


def test_a_backup_of_only_the_ledger_says_what_a_new_home_lacks(instance, cli, file, monkeypatch):
    backups.copy_ledger(instance.ledger, file)
    monkeypatch.setenv("WATCHBILL_HOME", str(file.with_name("new")))

    assert "holds no config.toml" in cli("restore", file).out


@pytest.mark.sqlite
@pytest.mark.parametrize("content", [None, b"", b"id = 'job'\n" * 100])
def test_what_is_no_backup_is_refused_and_nothing_is_lost(wb, home, file, content):
    wb.run(message())
    if content is not None:
        file.write_bytes(content)

    with pytest.raises(BadInput) as refusal:
        restore(home, file)

    assert refusal.value.message.startswith(f"{file} is ")
    assert (outcomes(wb), wb.health().ready) == (["succeeded"], True)


@pytest.mark.sqlite
def test_a_backup_overwrites_nothing_by_accident(wb, home, file):
    file.write_text("precious")

    for target, options in ((file, {}), (home.ledger_file, {"overwrite": True})):
        with pytest.raises(BadInput):
            wb.backup(target, **options)

    assert file.read_text() == "precious"
    assert wb.backup(file.parent).name == "watchbill-20270301T060000Z.db"


def test_a_backup_removes_what_a_killed_one_left_and_nothing_else(wb, file):
    with backup_files.draft_folder(file.parent) as in_use:
        (in_use / "ledger.db").touch()
        shutil.copytree(in_use, file.with_name(".watchbill-killed"))
        (old_home := file.with_name(".watchbill-old")).mkdir()
        (old_home / "ledger.db").touch()

        wb.backup(file)

        assert set(file.parent.glob(".watchbill-*")) == {in_use, old_home}


def test_a_backup_is_the_whole_home_but_for_caches_and_secrets(wb, home, configure, file, tmp_path):
    configure('[[rules]]\neffect = "deny"\nresource = {id = "shell"}')
    wb.run(message(message="你好 'quoted' %s"))
    kept = {"candidates/ab/spec.json": "{}", "workflow-runs/1/报告.md": "x" * 9999, "mine.md": ""}
    secret = {"secrets.env": "KEY=sk-private-value", "console/owner-1.token": "wb_owner"}
    for name, text in {**kept, **secret, "turns/1/x": "", "logs/local.log": ""}.items():
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text(text)

    def restored(name, **options):
        new = Home(tmp_path / name)
        restore(new, wb.backup(file, overwrite=True, **options))
        with Watchbill(new.path) as there:
            assert there.result(there.history()[0].run_id).output == "你好 'quoted' %s"
            assert there._instance.config.latest().rules == wb._instance.config.latest().rules
        assert b"sk-private-value" not in new.ledger_file.read_bytes()
        files = {str(path.relative_to(new.path)): path for path in new.path.rglob("*")}
        own = ("ledger", "config", "runbook-marks")
        return {n: p.read_text() for n, p in files.items() if p.is_file() and not n.startswith(own)}

    assert restored("plain") == kept
    assert b"sk-private-value" not in file.read_bytes()
    assert restored("full", secrets=True) == kept | secret


def test_restoring_keeps_the_files_that_it_replaces(cli, home, configure, file):
    configure("# As it was.")
    cli("backup", file)
    configure("# As it is.")

    restored = cli.json("restore", file)

    assert "As it was" in home.config_file.read_text()
    assert restored["replaced_files"] == ["config.toml"]
    assert "As it is" in (home.path / restored["replaced_files_in"] / "config.toml").read_text()


@pytest.mark.sqlite
@pytest.mark.parametrize("change", ["name = '../escaped'", "data = x'0000', sz = 9"])
def test_a_backup_whose_files_were_changed_is_refused(wb, home, configure, file, change):
    configure("# Settings.")
    with closing(sqlite3.connect(wb.backup(file))) as backup, backup:
        backup.execute(f"UPDATE sqlar SET {change}")

    with pytest.raises(BadInput, match="is damaged"):
        restore(home, file)

    assert wb.health().ready


@pytest.mark.sqlite
@pytest.mark.parametrize("table", ["audit", "duty", "sqlite_autoindex_definitions_1"])
def test_a_damaged_ledger_is_reported_and_replaces_no_backup(cli, home, file, table):
    with Watchbill(home.path) as wb:
        wb.run(message())
        good = wb.backup(file).read_bytes()
    damage_table(home.ledger_file, table)

    assert "Wrote" not in cli("backup --force", file, code=1).out
    assert [each["code"] for each in cli.json("doctor", code=1)["findings"]] == ["ledger-damaged"]

    assert file.read_bytes() == good
    cli("restore", file)
    assert len(cli.json("history")) == 1


@pytest.mark.sqlite
def test_the_daemon_keeps_a_few_backups_and_none_of_a_damaged_ledger(instance, cli, home, clock):
    def days():
        return [file.name[16:18] for file in home.automatic_backups()]

    tend = automatic_backups.AutomaticBackups(instance).tend
    for _ in range(8):
        tend()
        clock.advance("12h")
    assert days() == ["02", "03", "04"]

    instance.close()
    damage_table(home.ledger_file, "audit")
    for _ in range(2):
        tend()
    with instance.ledger.read() as tx:
        (notice,) = inbox.messages(tx, 10)
    instance.close()

    assert days() == ["02", "03", "04"]
    assert [each.code for each in automatic_backups.findings(home)] == ["ledger-damaged"]
    newest = home.automatic_backups()[-1]
    assert (notice.title, notice.unread) == ("The ledger is damaged", True)
    assert f"watchbill restore {newest}" in notice.text
    assert f"watchbill restore {newest}" in cli("doctor", code=1).out
    cli("restore", newest)
    cli("unhalt")
    cli("doctor")


@pytest.mark.sqlite
@pytest.mark.parametrize(("keep", "at_first"), [(0, []), (3, ["backup-failed"])])
def test_the_daemon_checks_the_ledger_also_when_it_makes_no_backup(
    instance, home, clock, configure, monkeypatch, keep, at_first
):
    def found():
        tend()
        instance.close()
        return [each.code for each in automatic_backups.findings(home)]

    configure(f"[backups]\nkeep = {keep}")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    tend = automatic_backups.AutomaticBackups(instance).tend
    assert found() == at_first

    damage_table(home.ledger_file, "audit")
    clock.advance("1d")

    assert (found(), home.automatic_backups()) == (["ledger-damaged"], [])


def test_pruning_drops_old_text_and_keeps_outcomes_and_unread_messages(wb, clock, workspace):
    old, unread = wb.run(message("old")), wb.run(message("unread"))
    wb.read_message(next(each.id for each in wb.inbox() if each.about == old.run_id))
    clock.advance("31d")
    new = wb.run(message("new"))

    pruned = wb.prune("30d")

    assert (pruned.results, pruned.messages) == (2, 1)
    assert outcomes(wb) == ["succeeded"] * 3
    assert [wb.result(run.run_id).output for run in (old, new)] == ["", "Hello."]
    assert [each.about for each in wb.inbox()] == [new.run_id, unread.run_id]
