"""From a failing test to a merged fix and its undo, on each runner."""

import shutil
import signal
import subprocess

import pytest

from tests.support.automations import agent, provider, write_toml
from tests.support.commands import wait_until
from tests.support.hosts import HOSTS, Runner, account  # noqa: F401
from tests.support.model_server import call, say
from tests.support.repositories import PYTHON, commit, git, install

RUNNERS = [
    pytest.param("builtin", marks=pytest.mark.slow),
    *(pytest.param(name, marks=pytest.mark.hosts) for name in HOSTS),
]


@pytest.mark.usefixtures("account")
@pytest.mark.parametrize("name", RUNNERS)
def test_a_failing_test_is_fixed_overnight_merged_and_undone(
    workspace, tmp_path, model, configure, cli, processes, name
):
    def passes():
        # Python trusts its bytecode when a file changes within a second and keeps its size.
        shutil.rmtree(workspace / "src/calc/__pycache__", ignore_errors=True)
        return subprocess.run([".venv/bin/pytest"], capture_output=True).returncode == 0

    runner = Runner(HOSTS.get(name))
    builtin = f'default_model = "lab:m"\n{provider(model)}'
    configure(runner.host.config(model.url) if runner.host else builtin)
    commit(workspace, PYTHON)
    install(workspace / ".venv", workspace / "src", with_pytest=True)
    fixing = runner.command("sed -i s/-/+/ src/calc/__init__.py && pytest")
    model.script(call(fixing), say("Fixed add, which subtracted."))
    keys = {"isolate": "worktree", "verify": "pytest", "tools": [runner.shell], "every": "2s"}
    job = agent(model=None, workspace=str(workspace), **keys)

    cli("apply", write_toml(tmp_path / "job.toml", job))
    daemon = processes.serve()
    wait_until(
        lambda: "was still waiting for a decision" in cli("why job").out,
        lambda: daemon.log + cli("history").out,
        every=0.5,
    )
    daemon.finish(signal.SIGTERM)

    (waiting,) = cli.json("pending")
    assert f"until you decide on the run {waiting['run_id'][:8]}" in cli("why job").out
    assert "failed before, passes now" in cli("pending").out
    run = cli.json("result", waiting["run_id"])
    assert (run["status"], "1 passed" in run["tool_calls"][0]["result"]) == ("succeeded", True)
    assert not passes()

    cli("approve", waiting["run_id"])
    assert passes()
    assert git(workspace, "log", "-1", "--format=%s") == "Fixed add, which subtracted"

    cli("undo", waiting["run_id"])
    assert not passes()
    assert git(workspace, "status", "--porcelain") == ""
