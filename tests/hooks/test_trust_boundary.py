"""What no agent may do, with no runbook anywhere. No command here is ever run."""

import pytest

from tests.hooks.hosts import Conversation
from watchbill.base.home import Home


@pytest.fixture
def chat(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("WATCHBILL_HOME")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/link").symlink_to(tmp_path / "App Data/watchbill")
    return Conversation(Home(tmp_path / "App Data/watchbill"), tmp_path / "work")


@pytest.mark.parametrize(
    "command",
    [
        "watchbill approve A-1",
        "ls && .venv/bin/watchbill runbook resume D-1:none",
        "env -u WATCHBILL_RUN python -m watchbill apply job.toml",
        "bash -c 'watchbill unhalt'",
        'echo $(watch"bill" \\\n  approve A-1)',
        "uv run watchbill -- runbook release",
        "python -c \"run(['watchbill', 'approve', 'A-1'])\"",
        "watchbill reject P-1 --reason --help",
        "watchbill forge trial digest inputs.json",
        "watchbill some-later-command",
        "echo {} | watchbill-hook claude-code",
    ],
)
def test_owner_commands_are_denied(chat, command):
    assert "Ask the owner" in chat.shell(command)


@pytest.mark.parametrize(
    "command",
    [
        "sqlite3 ~/App\\ Data/watchbill/ledger.db",
        'cat "$HOME/App Data/watchbill/secrets.env"',
        'rm -r "${WATCHBILL_HOME}"',
        "cat ../App*/watch*/secrets.env",
        "cat link/secrets.env",
        "echo x >./link/config.toml",
    ],
)
def test_shell_commands_that_touch_the_home_are_denied(chat, command):
    assert "closed to agents" in chat.shell(command)


def test_file_tools_cannot_touch_the_home_either(chat):
    assert chat.denial("Read", {"file_path": "link/secrets.env"})
    assert chat.denial("apply_patch", {"command": f"*** Update File: {chat.home}/config.toml"})


@pytest.mark.parametrize(
    "command",
    [
        "watchbill runbook checkpoint job --milestone M1 --outcome 'I did not approve'",
        "watchbill pending --json | head",
        "watchbill approve --help; watchbill runbook resume --help; watchbill --version",
        "watchbill forge validate spec.yaml",
        "cd watchbill && pytest",
        "pip install watchbill pytest",
        "grep -r watchbill src/watchbill/ ~/App\\ Data/watchbill-notes",
        "which watchbill-hook",
        "ls ~ / ../*",
        "cat <<E\n/* a */ ~nobody/x \0/\nE",
    ],
)
def test_ordinary_commands_are_allowed(chat, command):
    assert chat.shell(command) is None
