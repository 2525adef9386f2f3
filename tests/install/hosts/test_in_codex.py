"""What is particular to Codex: its hooks are trusted only on the owner's word."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PATIENCE
from tests.support.hosts import CODEX

pytestmark = pytest.mark.hosts


@pytest.fixture
def host(account):
    return CODEX


def install_and_answer(answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [Path(sys.executable).with_name("watchbill"), "install", "codex"]
    try:
        return subprocess.run(command, stdin=terminal, capture_output=True, timeout=3 * PATIENCE)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_it_asks_before_it_trusts_the_hooks(seat, cli):
    own = seat.settings_file.read_text()

    assert "--yes" in cli.json("install codex", code=1)["error"]["remedy"]
    declined = install_and_answer(b"\n")
    assert (declined.returncode, b"Trust them? [y/N]" in declined.stderr) == (1, True)
    assert (seat.settings_file.read_text(), (seat.folder / "watchbill").exists()) == (own, False)

    assert b"The guard is live." in install_and_answer(b"y\n").stdout
    assert cli.json("install codex")["changes"] == []
