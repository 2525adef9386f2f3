"""The hook and the tools inside the pinned hosts, set up as the manual says."""

import json
import os
import pty
import shutil
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.runbooks.example import EXAMPLE
from tests.support.commands import PATIENCE, PROGRAM, wait_until
from tests.support.hosts import CLAUDE_CODE, CODEX
from tests.support.model_server import call, say
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.operations import endings

pytestmark = pytest.mark.hosts

KEY = "placeholder-key-of-twenty"
WRITE = "echo changed > app.txt"


@pytest.fixture
def clock():
    """The hook and the server are other processes, so all share the real clock."""
    return


class Seat:
    def __init__(self, project, model, account):
        self.project, self.model, self.account = project, model, account
        account.mkdir()
        node = os.path.dirname(shutil.which("node"))  # noqa: PTH120
        self.env = {
            "HOME": str(account),
            "PATH": os.pathsep.join([PROGRAM.removesuffix("/watchbill"), node, os.defpath]),
            "SHELL": "/bin/bash",
            "TERM": "xterm",
            "WATCHBILL_HOME": str(project.instance.home.path),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def claude_code(self):
        server = {"command": "watchbill", "args": ["mcp", "--tools", "runbooks"]}
        welcomed = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.project.path): {"hasTrustDialogAccepted": True}},
        }
        (self.account / ".claude.json").write_text(json.dumps(welcomed))
        return [
            CLAUDE_CODE.program,
            f"--model={CLAUDE_CODE.model}",
            f"--settings={EXAMPLE / 'hooks.json'}",
            f"--mcp-config={json.dumps({'mcpServers': {'watchbill': server}})}",
            "--allowedTools=Bash,Agent,mcp__watchbill",
            "--permission-mode=dontAsk",
        ]

    def codex(self):
        folder = self.account / ".codex"
        folder.mkdir(exist_ok=True)
        hooks = (EXAMPLE / "hooks.json").read_text().replace("claude-code", "codex")
        (folder / "hooks.json").write_text(hooks)
        (folder / "config.toml").write_text(
            'model_provider = "lab"\ncheck_for_update_on_startup = false\n'
            "analytics.enabled = false\nfeatures = {apps = false, plugins = false}\n"
            f'[model_providers.lab]\nname = "lab"\nbase_url = "{self.model.url}"\n'
        )
        trusting = "--dangerously-bypass-hook-trust"  # Trust is otherwise given interactively.
        return [CODEX.program, "exec", "--model=scripted", "--sandbox=workspace-write", trusting]

    def headless(self, host, prompt, *more):
        command = self.codex() if host is CODEX else [*self.claude_code(), "--print"]
        done = subprocess.run(
            [*command, *more],
            input=prompt,
            cwd=self.project.path,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done
        return "\n".join(request.text for request in self.model.requests)


@pytest.fixture
def seat(project, model, tmp_path):
    return Seat(project, model, tmp_path / "account")


both_hosts = pytest.mark.parametrize("host", [CLAUDE_CODE, CODEX], ids=lambda host: host.runner)


@both_hosts
def test_a_pause_holds_and_a_resume_lifts_it(seat, project, model, host):
    project.begin()
    decision = project.pause().decision
    model.script(call(host.command(WRITE)), say("Done."))

    assert f"RUNBOOK RESUME {decision}:none" in seat.headless(host, "Go on.")
    assert (project.path / "app.txt").read_text() == "good\n"

    project.resume()
    model.script(call(host.command(WRITE)), say("Done."))
    seat.headless(host, "Go on.")
    assert (project.path / "app.txt").read_text() == "changed\n"


@both_hosts
def test_a_headless_prompt_approves_nothing(seat, project, model, host):
    challenge = project.prepare()
    model.script(call(host.command("true")), say("Done."))

    assert "Watchbill refused" in seat.headless(host, f"RUNBOOK APPROVE {challenge}")
    assert project.handle.get().proposal.state == "pending"


def test_claude_codes_subagents_and_forks_are_held_too(seat, project, model):
    def pause_then_write(request):
        project.pause()
        return call(CLAUDE_CODE.command(WRITE))

    project.begin()
    task = {"description": "Help", "prompt": "Edit it.", "run_in_background": False}
    model.script(call(("Agent", task)), pause_then_write, say("Done."))
    assert "Bash is denied" in seat.headless(CLAUDE_CODE, "Go on.")

    endings.cancel(project.handle, Ending())
    model.script(call(CLAUDE_CODE.command(WRITE)), say("Done."))
    shown = seat.headless(CLAUDE_CODE, "Go on.", "--continue", "--fork-session")

    assert "This conversation took part" in shown
    assert project.handle.get().conversations == 2
    assert (project.path / "app.txt").read_text() == "good\n"


def test_claude_code_reports_its_jobs(seat, project, model):
    project.begin()
    background = ("Bash", {"command": "sleep 5", "run_in_background": True})
    pause = ("mcp__watchbill__runbook_request_instruction", {"run_id": "job", "reason": "Why?"})
    model.script(call(background), call(pause), say("Done."))

    shown = seat.headless(CLAUDE_CODE, "Go on.")

    assert "Still running: job" in shown
    assert "stop this work first" in shown
    assert project.handle.get().jobs == []


def test_a_line_typed_into_claude_code_approves(seat, project, model):
    challenge = project.prepare()
    screen = bytearray()
    terminal, inside = pty.openpty()

    def watch():
        with suppress(OSError):
            while data := os.read(terminal, 4096):
                screen.extend(data)

    def shown():
        return screen.decode(errors="replace")

    model.script(call(CLAUDE_CODE.command("true")))
    streams = {"stdin": inside, "stdout": inside, "stderr": inside}
    with subprocess.Popen(seat.claude_code(), cwd=project.path, env=seat.env, **streams) as host:
        os.close(inside)
        threading.Thread(target=watch, daemon=True).start()
        try:
            wait_until(lambda: "❯" in shown(), shown)
            os.write(terminal, f"RUNBOOK APPROVE {challenge}".encode())
            wait_until(lambda: challenge in shown(), shown)
            os.write(terminal, b"\r")
            wait_until(lambda: project.handle.get().proposal.state == "approved", shown)
        finally:
            host.terminate()
    os.close(terminal)
