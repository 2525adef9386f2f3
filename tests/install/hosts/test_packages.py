"""A forge package in each host, in a fresh conversation that has none of the forge's tools."""

import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from tests.forge.driver import Forge, answer, notes
from tests.install.hosts.seats import use
from tests.support.commands import PATIENCE
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.hosts


@pytest.fixture
def build(cli, configure, home, project, tmp_path, monkeypatch):
    """A package that Watchbill's interpreter finds, as after `pip install`, and its own model."""
    with ModelServer() as model:
        forge = Forge(cli, configure, model, home, project.path)
        ref = forge.validate("action-items", id="todo")
        report = forge.package(ref, forge.trials(ref, notes("Ana will go."), notes("Ben will.")))
        model.script(answer)
        site = tmp_path / "site"
        zipfile.ZipFile(report["wheel"]).extractall(site)
        # Codex passes no PYTHONPATH to a server, so the interpreter itself must know of the folder.
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {sys.executable} "$@"\n')
        python.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(python))
        monkeypatch.syspath_prepend(site)
        project.write("notes.md", "Cy will test today.")
        yield report["build_hash"]
    for name in [name for name in sys.modules if name.startswith("watchbill_workflow_")]:
        del sys.modules[name]


def test_a_package_is_installed_beside_watchbills_tools(seat, build, cli):
    seat.install("--tools", "runbooks", "--package", "todo")

    call_the_package(seat, cli, build)


@pytest.mark.parametrize("host", ["dsh"], indirect=True)
def test_dsh_plugin_add_installs_a_packages_own_bundle(
    seat, build, cli, tmp_path, capsys, monkeypatch
):
    from watchbill_workflow_todo.adapter.command import main

    folder = str(tmp_path / "export")
    monkeypatch.setattr(sys, "argv", ["wb-todo", "export", "dsh", folder, "--json"])
    with pytest.raises(SystemExit):
        main()
    for line in json.loads(capsys.readouterr().out)["install"]:
        _, *arguments = shlex.split(line.replace("PROFILE", "headless"))
        subprocess.run([seat.host.program, *arguments], check=True, timeout=PATIENCE)

    call_the_package(seat, cli, build)


def call_the_package(seat, cli, build):
    def facts():
        found = cli.json("forge inspect build", build)
        return [fact for fact in ("packaged", "installed", "verified") if found[fact]]

    assert facts() == ["packaged", "installed"]
    seat.converse(use("todo", materials=["notes.md"]))

    (result,) = seat.requests[-1].tool_results
    assert "Cy will test today." in result
    assert not [name for name in seat.requests[0].tool_names if "forge" in name]
    assert facts() == ["packaged", "installed", "verified"]
