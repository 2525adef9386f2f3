"""A package's own command, run in this process from its unpacked wheel."""

import json
import runpy
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.forge.driver import OUTAGE, notes
from tests.workflows.scripted import ScriptedWorkflows


@pytest.fixture
def unpack(forge, tmp_path, monkeypatch, capsys):
    def unpack(ref, *each_inputs):
        report = forge.package(ref, forge.trials(ref, *each_inputs))
        zipfile.ZipFile(report["wheel"]).extractall(tmp_path / "site")
        monkeypatch.syspath_prepend(tmp_path / "site")

        def command(*arguments, code=0):
            monkeypatch.setattr(sys, "argv", [report["command"], *arguments])
            with pytest.raises(SystemExit) as ending:
                runpy.run_module(f"watchbill_workflow_{report['tool']}.adapter")
            printed = capsys.readouterr()
            assert ending.value.code == code, printed
            return printed

        return command

    yield unpack
    for name in [name for name in sys.modules if name.startswith("watchbill_workflow_")]:
        del sys.modules[name]


def test_options_come_from_the_contract_and_override_an_inputs_file(forge, unpack):
    command = unpack(forge.validate(description="Sorts 100% of tickets."))
    Path("in.json").write_text(json.dumps(OUTAGE))
    Path("body.txt").write_text("Hello there.")

    ran = command("run", "--inputs", "in.json", "--body-file", "body.txt", "--urgent-means", "Fire")

    assert "- **quote:** Hello there" in ran.out
    assert 'urgentMeans: "Fire"' in forge.model.requests[-1].prompt
    assert "Sorts 100% of tickets." in command("--help").out
    assert "'body' is a required property" in command("run", "--subject", "S", code=2).err
    assert json.loads(command("info", "--json").out)["verified"]["run_id"] in ran.out


def test_a_packaged_brief_takes_the_arguments_of_watchbill_brief(forge, unpack, tmp_path):
    scripted = ScriptedWorkflows(forge.home, forge.model, tmp_path / "scripted")
    forge.configure()
    trial = {**scripted.inputs, **notes("Beta\n\nBeta is free of charge.")}
    command = unpack(forge.validate("source-brief"), trial, trial | {"topic": "Another?"})
    options = "--topic Plans --dimension cost --dimension risk --min-successful 1 --out report"

    ran = command("run", *map(str, sorted(scripted.workspace.iterdir())), *options.split())

    assert "3 of 3 materials used" in ran.out
    assert "<mark>" in Path("report/brief.html").read_text()


def test_it_writes_itself_out_for_each_host_and_over_nobody_elses_files(forge, unpack):
    command = unpack(forge.validate())

    for host, folder in (("dsh", "bundle"), ("Claude-Code", "plugin"), ("codex", "plugin")):
        command("export", host, folder)

    patch = json.loads(Path("bundle/package.json").read_text())["dsh"]["bundle"]["patch"]
    tool, skill = yaml.safe_load(Path("bundle", patch).read_text())[0]["insert"]
    assert tool["config"]["env"] == {"WATCHBILL_HOME": str(forge.home.path)}
    assert Path(*skill["config"]["customSkillDirs"], "ticket-triage", "SKILL.md").is_file()
    (listed,) = json.loads(Path("plugin/.claude-plugin/marketplace.json").read_text())["plugins"]
    assert Path("plugin", listed["source"], ".claude-plugin", "plugin.json").is_file()
    assert "not empty" in command("export", "dsh", ".", code=2).err


def test_a_plugin_holds_no_path_of_this_machine_and_says_what_it_needs(forge, unpack, tmp_path):
    command = unpack(forge.validate())

    for host in ("claude-code", "codex"):
        assert "wb-ticket-triage, which is not on PATH" in command("export", host, host).err
        written = "".join(each.read_text() for each in Path(host).rglob("*") if each.is_file())
        assert '"command": "wb-ticket-triage"' in written
        for path in (tmp_path, forge.home.path, sys.prefix, Path.cwd()):
            assert str(path) not in written


def test_a_package_resumes_a_run_without_paying_again(forge, unpack):
    command = unpack(forge.validate())
    ticket = ("run", "--subject", "Hi", "--body", "Hello there.", "--json")
    first, paid = json.loads(command(*ticket).out), len(forge.model.requests)

    second = json.loads(command(*ticket, "--resume", first["run_id"][:8]).out)

    assert (second["value"], len(forge.model.requests)) == (first["value"], paid)
