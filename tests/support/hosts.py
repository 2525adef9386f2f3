"""The pinned hosts that .ci/install-hosts installs, and a private account to run them under.

No test runs a host that is found on PATH. A conftest imports the fixtures.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / ".hosts"


@dataclass(frozen=True)
class PinnedHost:
    runner: str
    pattern: str
    """Where its program lies in its folder."""
    api: str
    model: str
    shell: str
    """Its own tool that runs a command."""

    @property
    def program(self):
        found = sorted((FOLDER / self.runner).glob(self.pattern))
        if not found:
            pytest.fail(f"{self.runner} is not installed. Run .ci/install-hosts.", pytrace=False)
        return str(found[0])

    def command(self, text):
        """A call of its own shell, for `model_server.call`."""
        if self.runner == "codex":
            return self.shell, {"cmd": text, "yield_time_ms": 30_000}
        return self.shell, {"command": text, "description": "Run it"}

    def config(self, model_url):
        """A config.toml whose default preset is this host with the scripted model, and no key."""
        return (
            f'[providers.lab]\nbase_url = "{model_url}"\napi = "{self.api}"\n'
            f'[presets.default]\nrunner = "{self.runner}"\ncommand = "{self.program}"\n'
            f'model = "lab:{self.model}"\n'
        )


DSH = PinnedHost("dsh", "*/runtime/deepseek-harness-sdk-runtime-*64", "openai", "m", "bash")
CLAUDE_CODE = PinnedHost(
    "claude-code", "node_modules/.bin/claude", "anthropic", "claude-sonnet-5", "Bash"
)
CODEX = PinnedHost("codex", "node_modules/.bin/codex", "openai", "gpt-6.3-astra", "exec_command")
HOSTS = {host.runner: host for host in (DSH, CLAUDE_CODE, CODEX)}


@pytest.fixture
def account(tmp_path, monkeypatch):
    """An empty HOME, and nothing else of the developer's through which a host finds a login."""
    folder = tmp_path / "account"
    folder.mkdir()
    node = Path(shutil.which("node") or "/usr/bin/node")
    for name in list(os.environ):
        if name.upper().startswith(("ANTHROPIC", "CLAUDE", "CODEX", "DSH", "OPENAI", "XDG")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("SHELL", "/bin/bash")
    monkeypatch.setenv("PATH", f"{os.defpath}{os.pathsep}{node.parent}")
    return folder


@pytest.fixture(params=HOSTS)
def host(request, account):
    """Each pinned host in turn."""
    return HOSTS[request.param]


def seat(bench, host):
    """Have a bench use this host."""
    bench.use_runner(host.runner, command=host.program, model=f"lab:{host.model}", api=host.api)
    return bench


@dataclass
class Runner:
    host: PinnedHost | None

    @property
    def shell(self):
        """The runner's own tool for commands."""
        return self.host.shell if self.host else "shell"

    def command(self, text):
        return self.host.command(text) if self.host else ("shell", {"command": text})

    def named(self, tool):
        """What the model knows one of Watchbill's tools by."""
        return f"mcp__watchbill__{tool}" if self.host else tool

    def write(self, path):
        return self.named("write_file"), {"path": path, "content": "x"}


@pytest.fixture(
    params=["builtin", *(pytest.param(name, marks=pytest.mark.hosts) for name in HOSTS)]
)
def runner(request, bench, account):
    """The bench with each of the four runners in turn."""
    host = HOSTS.get(request.param)
    if host:
        seat(bench, host)
    return Runner(host)
