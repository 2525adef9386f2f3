import re
import shutil

import typer

from tests.runbooks import example
from tests.runbooks.operations.test_evidence import STATEMENT
from tests.runbooks.project import CHECK, draft_of
from watchbill.cli.main import app
from watchbill.runbooks.guard import shell

MANUAL = (example.ROOT / "docs/reference/runbooks.md").read_text()


def test_the_manuals_walk_through_works(cli, workspace):
    example.check_out(workspace)
    script = MANUAL.partition("```sh\n")[2].partition("```")[0]
    work = {"M1": example.ROWS, "M2": example.EXPORT}
    printed = ""

    for line in script.splitlines():
        if line.startswith("cp DRAFT.md"):
            shutil.copy(*line.split()[1:3])
        elif line.startswith("watchbill "):
            if milestone := re.search(r"--milestone (\w+)", line):
                example.implement(workspace, work[milestone[1]])
            for id_ in reversed(re.findall(r"\b[AD]-[0-9a-f]{10}", printed)):
                line = line.replace(f"{id_[0]}-...", id_)
            printed += cli(line.removeprefix("watchbill ").partition("  #")[0]).out

    assert cli.json("runbook status add-export")["state"] == "completed"


def test_the_commands_answer_in_json_from_anywhere_in_the_workspace(cli, project, monkeypatch):
    monkeypatch.chdir(project.path / "tests")
    contract = {"verifications": [CHECK, STATEMENT], "required_verification_ids": ["V2"]}
    project.write(".runbook/runs/job/DRAFT.md", draft_of(**contract))

    cli("approve", cli.json("runbook prepare job")["challenge"])
    assert cli.json("runbook begin job")["workspace"] == str(project.path)
    assert cli.json("runbook begin job", code=1)["error"]["code"] == "challenge-spent"
    assert cli.json("runbook finish job --summary x", code=1)["finished"] is False
    cli("runbook checkpoint job --milestone M1 --outcome x --verify V1 --state 'V2=I looked.'")
    decision = cli.json("runbook pause job --reason Why --option a=This --recommend a")["decision"]

    monkeypatch.chdir("/")
    assert cli.json("runbook status job")["state"] == "awaiting_instruction"
    assert "Choose from" in cli("runbook resume", decision, code=2).err
    assert "M1 active" in cli("runbook resume --reopen M1", f"{decision[:7].lower()}:A").out
    cli("runbook release job", code=1)
    cli("runbook cancel job --failed --reason 'No time.'")
    assert [(row["id"], row["state"]) for row in cli.json("runbook list")] == [("job", "failed")]


def test_bad_input_is_named(cli, workspace):
    assert "runbook new job" in cli("runbook prepare job", code=2).err
    assert "no runbook" in cli("runbook status", code=2).err
    assert "No runbook waits" in cli("runbook resume D-:x", code=2).err
    assert "No runbook waits" in cli("runbook resume", "D-\udcff", code=2).err
    assert "1 to 64 letters" in cli("runbook new", "../\udcff", code=2).err
    assert "reason" in cli("runbook pause job --reason ' '", code=2).err
    cli("runbook new job")
    assert "Did you mean 'job'?" in cli("runbook status jobs", code=2).err


def test_a_draft_that_the_agent_replaces_is_withdrawn_in_the_agents_name(cli, project):
    first = project.prepare()
    project.prepare(title="Better")

    (entry,) = [each for each in cli.json("audit") if each["action"] == "decide"]
    assert (entry["actor"], entry["target"], entry["outcome"]) == ("agent", first, "withdrawn")
    assert "A newer draft replaced it." in cli("approve", first, code=1).out


def test_the_guard_knows_every_command():
    """A new one must be put in a list, or a wrapper such as `uv run` would hide it."""
    commands = typer.main.get_command(app).commands
    acts = {name for name in commands if name not in shell._GROUPS}
    acts |= {f"{group} {verb}" for group in shell._GROUPS for verb in commands[group].commands}
    for_agents = (shell._FOR_AGENTS | shell._LIFE_CYCLE).difference(shell._GROUPS)

    allowed = {act for act in acts if not shell.Command(f"uv run watchbill {act}").owner_act()}

    assert allowed == for_agents
