"""Settings do not lapse because their file is empty, gone or broken."""

import logging
import signal

import pytest

from tests.support.automations import ByHand, message, outcomes, write_toml
from tests.support.commands import wait_until
from tests.support.receiver import Receiver

DENY = '[[rules]]\neffect = "deny"\nresource = {id = "forbidden"}\n'


def changes(wb):
    entries = [each for each in reversed(wb.audit()) if each.action == "configure"]
    return [each.detail.partition(";")[0] for each in entries]


@pytest.mark.parametrize("content", [None, "", "\ufeff \r\n"])
def test_a_daemon_keeps_its_rules_and_channels_while_the_file_is_empty(
    wb, home, configure, workspace, caplog, content
):
    with Receiver() as receiver:
        configure(f'[channels.ops]\nwebhook = "{receiver.url}"\n{DENY}')
        wb.apply(message("forbidden"), message("report", deliver_to="ops"))
        home.config_file.unlink()
        if content is not None:
            home.config_file.write_text(content)

        wb.drain()

    assert "succeeded" not in outcomes(wb, "forbidden")
    assert len(receiver.requests) == 1
    assert "and it had settings" in caplog.text


def test_each_change_is_logged_and_audited_however_short_its_life(wb, configure, caplog):
    caplog.set_level(logging.INFO, "watchbill")
    daemon = ByHand(wb)
    daemon.tick()

    for text in (
        DENY,
        "",
        "[scheduler]\nmax_catch_up = 7",
        "# The same.\n[scheduler]\nmax_catch_up=7",
    ):
        configure(text)
        daemon.tick()

    assert changes(wb)[1:] == ["changed rules", "changed rules", "changed scheduler"]
    assert caplog.text.count("config.toml has changed") == 3


@pytest.mark.parametrize("content", ["", "[[rules", "no_such_key = 1"])
def test_the_owner_can_still_pause_look_and_back_up(
    cli, home, configure, workspace, tmp_path, monkeypatch, content
):
    configure(DENY)
    job = write_toml(workspace / "job.toml", message("forbidden"))
    cli("apply", job)
    home.config_file.write_text(content)

    assert "last good configuration" in cli("pause forbidden").err
    assert cli.json("history") == cli.json("inbox") == []
    assert "paused" in cli("list").out
    assert cli.json("deliveries") == []
    assert "paused" in cli("why forbidden").out
    cli("backup", tmp_path / "backup.db")
    cli("halt")
    cli("run", job, code=2)

    monkeypatch.setenv("WATCHBILL_HOME", str(tmp_path / "new"))
    cli("restore", tmp_path / "backup.db")
    assert DENY in (tmp_path / "new/config.toml").read_text()


@pytest.mark.slow
def test_a_daemon_starts_with_the_last_good_rules_and_never_without(
    cli, home, configure, workspace, processes
):
    cli("apply", write_toml(workspace / "job.toml", message("forbidden", every="1s")))
    configure(DENY)
    cli("list")
    home.config_file.write_text("[[rules")

    daemon = processes.serve()
    wait_until(lambda: "denied by rule" in cli("history").out)
    daemon.finish(signal.SIGTERM)

    home.last_good_config_file.unlink()
    assert "invalid-toml" in cli("serve", code=2).err
