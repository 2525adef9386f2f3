"""A whole runbook over MCP. Each call meets a new server, which knows only what the ledger does."""

import asyncio
import os
import re
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.runbooks import example
from tests.runbooks.project import git
from tests.support.commands import PROGRAM
from watchbill import runbooks
from watchbill.app.assembly import assemble
from watchbill.automations.definitions.applied import Scope
from watchbill.instance import Instance
from watchbill.mcp import families, server

OPTIONS = [
    {"id": "comma", "summary": "Keep commas, as planned."},
    {
        "id": "semicolon",
        "summary": "Offer semicolons as well.",
        "plan": {"plan_summary": "Build the rows, then write them with either separator."},
    },
]


async def ask(target, tool, arguments):
    async with Client(target) as client:
        return await client.call_tool(tool, arguments)


def in_this_process(workspace, tool, arguments):
    with closing(assemble(Instance.open())) as assembly:
        built = server.build(
            assembly, Scope(str(workspace), "default"), families.choose(["runbooks"])
        )
        return asyncio.run(ask(built, tool, arguments))


def in_a_new_process(workspace, tool, arguments):
    command = StdioServerParameters(
        command=PROGRAM, args=["mcp", "--tools", "runbooks"], cwd=workspace, env=dict(os.environ)
    )
    return asyncio.run(ask(command, tool, arguments))


@pytest.mark.parametrize(
    "serve", [in_this_process, pytest.param(in_a_new_process, marks=pytest.mark.slow)]
)
def test_from_draft_to_finish_with_a_restart_between_every_two_steps(cli, workspace, serve):
    def agent(tool, *, error=None, **arguments):
        result = serve(workspace, f"runbook_{tool}", {"run_id": "add-export", **arguments})
        assert result.structured_content.get("error", {}).get("code") == error, result
        return result.structured_content

    example.check_out(workspace)
    agent("draft", text=example.DRAFT)
    challenge = agent("prepare")["challenge"]
    assert "python3 -B -m unittest tests.test_export" in cli("pending").out
    cli("approve", challenge)
    agent("begin")

    example.implement(workspace, example.ROWS)
    agent("checkpoint", milestone="M1", next="M2", outcome="rows() gives a header and the stock.")
    git(workspace, "commit", "-am", "Add rows")

    decision = agent(
        "request_instruction",
        reason="German spreadsheets expect semicolons.",
        question="Which separator should the export use?",
        options=OPTIONS,
        recommendation="comma",
    )["decision"]
    idea = "Keep commas, but document that in a README."
    cli("runbook revise", decision, idea)
    revised = example.DRAFT.replace('["V2"]', '["V2", "V3"]').replace(
        '\n  "verifications": [\n',
        '\n  "verifications": [\n'
        '    {"id": "V3", "description": "It is written.", "command": "grep comma README.md"},\n',
    )
    revision = agent("revision_draft", text=revised)["challenge"]
    cli("approve", revision)
    agent("resume", error="wrong-state")
    cli("runbook resume", revision)
    assert agent("resume")["revision"] == "R002"

    example.implement(workspace, example.EXPORT)
    (workspace / "README.md").write_text("The export separates with a comma.\n")
    agent("checkpoint", milestone="M2", outcome="export() writes CSV, and the README says how.")
    verdict = agent("finish", summary="The stock exports as CSV.", remaining_risks=["No BOM."])

    assert (verdict["finished"], verdict["state"]) == (True, "completed")
    reports = {p.name: p.read_text() for p in sorted(workspace.glob(".runbook/runs/*/reports/*"))}
    assert {name: text.partition("\n")[0] for name, text in reports.items()} == {
        "000-plan-approved.md": "# Plan approved: CSV export",
        "010-M1-checkpoint.md": "# M1 verified: Rows",
        "020-decision-request.md": f"# Paused for decision {decision}",
        "030-decision-resolution.md": f"# Decision {decision} answered: {idea}",
        "040-M2-checkpoint.md": "# M2 verified: Export",
        "999-final.md": "# Completed: CSV export",
    }
    assert "### comma (recommended)" in reports["020-decision-request.md"]
    assert "+  runs        grep comma README.md" in reports["030-decision-resolution.md"]
    final = reports["999-final.md"]
    assert "Names with commas survive the export. V2 passed, run by Watchbill." in final
    assert "- Added: `README.md`\n- Modified: `stock.py`" in final


@pytest.mark.parametrize("extra", ["approval", "workspace", "path", "force"])
def test_no_tool_takes_an_approval_a_place_or_a_force(configure, workspace, extra):
    assert not any(extra in tool.arguments.model_fields for tool in families.choose(["runbooks"]))
    assert in_this_process(workspace, "runbook_begin", {"run_id": "job", extra: "x"}).is_error


def test_the_skill_teaches_every_tool_and_no_other():
    skill = Path(runbooks.__file__).with_name("skills").joinpath("runbook/SKILL.md").read_text()

    tools = {tool.name for tool in families.choose(["runbooks"])}
    assert set(re.findall(r"runbook_\w+", skill)) == tools
