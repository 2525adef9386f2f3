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


@pytest.mark.sqlite
def test_it_installs_and_runs_an_agent(tmp_path, workspace, configure, model):
    """From git and from a wheel, into one environment, whose libraries are then compiled once."""
    programs = tmp_path / "environment/bin"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, programs.parent], check=True)
    install = [UV, "pip", "install", "--quiet", "--python", programs / "python"]
    install += ["-c", ROOT / "constraints.txt", "--exact", "--reinstall-package", "watchbill"]
    configure(provider(model))

    def watchbill(*arguments):
        done = subprocess.run([programs / "watchbill", *arguments, "--json"], capture_output=True)
        assert b"Traceback" not in done.stderr
        return json.loads(done.stdout)

    job = write_toml(workspace / "job.toml", agent())
    for source in (f"git+{ROOT.as_uri()}", wheel(tmp_path)):
        subprocess.run([*install, source], check=True)
        assert watchbill("run", job)["status"] == "succeeded"
    start = watchbill("init")
    assert "[local]" in watchbill("run", start["automation"])["diagnostic"]["remedy"]
    assert watchbill("doctor")["ready"]
