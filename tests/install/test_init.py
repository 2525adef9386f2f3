import os
import subprocess
import tomllib

import pytest

from tests.support.commands import InProcess
from watchbill.base.secrets import Secrets
from watchbill.config import load_config


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch, workspace):
    """Where hosts are looked for, so that none of the machine's own is found."""
    folder = tmp_path / "bin 目录"
    folder.mkdir()
    monkeypatch.setattr(
        "watchbill.install.initialising._PROGRAMS", {"claude-code": str(folder / "claude")}
    )
    return folder


@pytest.fixture
def cli(capsys):
    """With no configuration written beforehand."""
    return InProcess(capsys)


def test_with_nothing_at_hand_it_starts_on_the_embedded_model(cli, workspace):
    shown = cli("init").out

    assert "too small for real work" in shown
    assert "watchbill run disk-report.toml" in shown
    assert cli.json("apply disk-report.toml")[0]["effect"] == "created"


def test_a_key_and_a_repository_give_a_digest_that_runs(cli, home, model, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-from-the-shell")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", *identity, "commit", "--allow-empty", "-qm", "Fix it"], check=True)

    start = cli.json("init")

    assert (start["keys"], start["model"]) == (["DEEPSEEK_API_KEY"], "deepseek:deepseek-flash")
    assert "sk-from" not in home.config_file.read_text()
    with home.config_file.open("a") as config:
        config.write(f'\n[providers.deepseek]\nbase_url = "{model.url}"\n')
    assert cli.json("run commit-digest.toml")["status"] == "succeeded"
    assert "Fix it" in model.requests[0].prompt


def test_the_digest_has_a_commit_that_was_merged_late_with_an_older_date(
    cli, workspace, monkeypatch
):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-from-the-shell")

    def git(*words, on):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"2020-01-{on}T12:00Z")
        identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
        subprocess.run(["git", *identity, *words], check=True, env=os.environ | dates)

    def digest(since):
        command = tomllib.loads((workspace / "commit-digest.toml").read_text())["context"]
        environment = os.environ | {"WATCHBILL_LAST_SUCCESS_AT": f"2020-01-{since}T00:00:00Z"}
        return subprocess.check_output(["sh", "-c", command], env=environment, text=True)

    git("init", "--quiet", "--initial-branch=main", on="01")
    git("commit", "--allow-empty", "-qm", "Already told", on="01")
    git("switch", "-qc", "side", on="02")
    git("commit", "--allow-empty", "-qm", "Written early", on="02")
    git("switch", "-q", "main", on="02")
    git("merge", "-q", "side", on="09")
    cli("init")

    assert ("Written early" in digest("05"), "Already told" in digest("05")) == (True, False)
    assert ("Already told" in digest("01"), digest("10")) == (True, "")


def test_a_host_that_is_found_is_not_started_and_its_login_is_only_offered(cli, home, programs):
    (programs / "claude").write_text(f"#!/bin/sh\ntouch '{programs}/started'\n")
    (programs / "claude").chmod(0o755)

    start = cli.json("init")

    assert "claude-code" in start["hosts"]
    assert "set login = true under [presets.claude-code]" in start["notes"][0]
    assert "terms apply, and its requests pass through Watchbill" in start["notes"][0]
    preset = load_config(home).presets["claude-code"]
    assert (preset.login, str(preset.command)) == (False, str(programs / "claude"))
    assert not (programs / "started").exists()


def test_it_replaces_nothing_and_saves_keys_only_when_asked(cli, home, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-it's #odd")
    cli("init")
    home.config_file.write_text("# mine")
    (workspace / "disk-report.toml").write_text("# mine")
    assert not home.secrets_file.exists()

    start = cli.json("init --save-keys")

    assert start["written"] == [str(home.secrets_file)]
    assert home.config_file.read_text() == (workspace / "disk-report.toml").read_text() == "# mine"
    assert home.secrets_file.stat().st_mode & 0o077 == 0
    monkeypatch.delenv("OPENAI_API_KEY")
    assert Secrets.load(home).get("OPENAI_API_KEY") == "sk-it's #odd"


def test_a_key_that_is_set_later_is_taken_up_unless_the_file_was_edited(cli, home, monkeypatch):
    assert "DEEPSEEK_API_KEY" in cli("init").out
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-from-the-shell")

    assert cli.json("init")["model"] == "deepseek:deepseek-flash"

    home.config_file.write_text("# mine")
    assert 'default_model = "deepseek:deepseek-flash"' in cli("init").out


def test_it_says_when_a_saved_key_hides_the_shells(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-old-one")
    assert cli.json("init --save-keys")["notes"] == []
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-new-one")

    shown = cli("init --save-keys").out

    assert "OPENAI_API_KEY is not used" in shown
    assert "sk-the" not in shown
