import json
import os
import plistlib
import re
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.cli.setup.install import commands
from watchbill.install import service

ODD = """my "odd" 100%h $HOME it's \\n 家 <&>"""


@pytest.fixture(autouse=True)
def account(monkeypatch, tmp_path):
    account = tmp_path / "account"
    monkeypatch.setenv("HOME", str(account))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    return account


def run(options=""):
    return CliRunner().invoke(commands, f"install service {options}")


def files(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def test_installing_is_idempotent_and_uninstalling_leaves_nothing(account):
    planned = json.loads(run("--dry-run --json").stdout)
    assert files(account) == []

    shown = run().stdout
    [written] = files(account)
    assert (str(written), written.read_text()) == (planned["path"], planned["text"])
    assert all(command in shown for command in planned["commands"])
    assert "up to date" in run().stdout

    assert "Would remove" in run("--uninstall --dry-run").stdout
    assert "Removed" in CliRunner().invoke(commands, "uninstall service").stdout
    assert files(account) == []
    assert "no service" in run("--uninstall").stdout


def test_uninstalling_removes_the_link_that_enabling_made(account, home):
    unit = service.service_for(home, "linux")
    service.install(unit, home)
    unit.link.parent.mkdir()
    unit.link.symlink_to(unit.path)

    service.uninstall(unit)

    assert files(account) == []


@pytest.mark.parametrize("options", ["", "--uninstall"])
def test_a_file_that_somebody_else_wrote_is_left_alone(home, options):
    path = service.service_for(home).path
    path.parent.mkdir(parents=True)
    path.write_text("mine")

    assert run(options).exception.code == "foreign-service"
    assert path.read_text() == "mine"


def test_an_unusable_folder_is_explained(account):
    account.write_text("not a folder")

    assert run().exception.code == "service-unwritable"


def test_a_run_cannot_install_the_service(monkeypatch, account):
    monkeypatch.setenv("WATCHBILL_RUN", "run-1")

    assert run().exception.code == "inside-run"
    assert files(account) == []


def test_each_home_has_its_own_service(monkeypatch, tmp_path):
    monkeypatch.delenv("WATCHBILL_HOME")
    homes = [Home.find(), Home(tmp_path / "a"), Home(tmp_path / "b")]

    names = [service.service_for(home, "linux").path.name for home in homes]

    assert names[0] == "watchbill.service"
    assert len(set(names)) == 3


def test_the_unit_allows_for_the_grace_and_holds_no_secret(home, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "PRIVATE")
    home.secrets_file.write_text("OTHER_KEY=PRIVATE")
    home.config_file.write_text('[scheduler]\nshutdown_grace = "2m"')

    text = service.service_for(home, "linux", "/opt/py 3/python").text

    assert set(text.splitlines()) >= {
        'ExecStart="/opt/py 3/python" "-m" "watchbill" "serve"',
        "Restart=on-failure",
        "KillMode=mixed",
        "TimeoutStopSec=260",
    }
    assert "PRIVATE" not in text


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("folder", ["py 100%h 家", ODD])
def test_systemd_reads_odd_paths_as_text(tmp_path, folder):
    python = tmp_path / folder / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    home = Home(tmp_path / ODD)
    unit = service.service_for(home, "linux", str(python))
    service.install(unit, home)

    def verify(level):
        environment = {**os.environ, "SYSTEMD_LOG_LEVEL": level, "XDG_RUNTIME_DIR": str(tmp_path)}
        command = ["systemd-analyze", "--user", "verify", unit.path]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert unit.path.name not in verify("warning").stderr
    understood = verify("debug").stdout
    assert f"Environment: WATCHBILL_HOME={home.path}\n" in understood
    command_line = re.sub(r"\\(.)", r"\1", re.search("Command Line: (.*)", understood)[1])
    assert str(python).replace("$", "$$") in command_line


def test_launchd_reads_odd_paths_as_text(tmp_path, account):
    home = Home(tmp_path / ODD)
    agent = service.service_for(home, "darwin", f"/{ODD}/python")
    service.install(agent, home)

    [written] = files(account / "Library/LaunchAgents")
    parsed = plistlib.loads(written.read_bytes())
    assert parsed["ProgramArguments"] == [f"/{ODD}/python", "-m", "watchbill", "serve"]
    assert parsed["EnvironmentVariables"]["WATCHBILL_HOME"] == str(home.path)
    assert (parsed["KeepAlive"], parsed["ExitTimeOut"]) == ({"SuccessfulExit": False}, 40)
    assert not service.install(agent, home)


def test_a_path_with_a_line_break_is_refused(tmp_path):
    with pytest.raises(BadInput, match="control characters"):
        service.service_for(Home(tmp_path / "two\nlines"))
