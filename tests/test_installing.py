"""Installed away from the checkout, with no extra, as the README says."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.automations import agent, provider, write_toml

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.slow


def wheel(folder):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    (built,) = folder.glob("*.whl")
    names = subprocess.check_output([sys.executable, "-m", "zipfile", "--list", built], text=True)
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "src", text=True).split()
    assert [name for name in tracked if name not in names] == []
    return built


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.sqlite
@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_runs_an_agent(source, tmp_path, workspace, configure, model):
    programs = tmp_path / "environment/bin"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, programs.parent], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", programs / "python"]
    subprocess.run([*install, "-c", ROOT / "constraints.txt", source(tmp_path)], check=True)
    configure(provider(model))

    def watchbill(*arguments):
        done = subprocess.run([programs / "watchbill", *arguments, "--json"], capture_output=True)
        assert b"Traceback" not in done.stderr
        return json.loads(done.stdout)

    assert watchbill("run", write_toml(workspace / "job.toml", agent()))["status"] == "succeeded"
    start = watchbill("init")
    assert "[local]" in watchbill("run", start["automation"])["diagnostic"]["remedy"]
    assert watchbill("doctor")["ready"]
