import asyncio
import json
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.forge.driver import notes
from tests.forge.environment import Environment
from tests.support.automations import PLENTY, write_toml
from watchbill.forge.starters import from_template

pytestmark = pytest.mark.slow

COMMAND = "wb-action-items"
FORGE = ("forge", "language", "specs")


def build(forge, **changes):
    ref = forge.validate("action-items", **changes)
    return forge.package(ref, forge.trials(ref, notes("Ana will go."), notes("Ben will stay.")))


async def call_tool(server, arguments):
    async with Client(server) as client:
        (tool,) = (await client.list_tools()).tools
        return [await client.call_tool(tool.name, each) for each in arguments]


def test_a_package_runs_with_no_forge_by_its_command_its_tool_and_a_job_that_pins_it(
    forge, cli, tmp_path
):
    report = build(forge)
    new = Environment(tmp_path / "venv", without=FORGE)
    new.install(report["wheel"])
    gone = "import importlib.util as u; print(u.find_spec('watchbill.forge'))"
    assert new.run("python", "-c", gone) == "None\n"
    Path("new.md").write_bytes("\ufeffCy will test today.\r\n".encode())

    def facts():
        found = cli.json("forge inspect build", report["build_hash"][:8])
        return [bool(found[fact]) for fact in ("packaged", "installed", "verified")]

    assert facts() == [True, False, False]
    new.run(COMMAND, "export", "codex", "plugin")
    assert facts() == [True, True, False]
    run = new.json(COMMAND, "run", "new.md")
    assert facts() == [True, True, True]
    assert (run["value"]["actions"][0]["owner"], run["candidate"]) == ("Cy", report["draft_ref"])

    forge.configure('[budgets.packages]\nruns = 1\nper = "1d"')
    started = json.loads(Path("plugin", COMMAND, ".mcp.json").read_text())["mcpServers"][COMMAND]
    env = {"PATH": str(new.bin), "WATCHBILL_HOME": str(forge.home.path)}
    server = StdioServerParameters(command=started["command"], args=started["args"], env=env)
    bad, good, spent = asyncio.run(call_tool(server, [{}, *[{"materials": ["new.md"]}] * 2]))
    assert (good.is_error, good.structured_content["value"]) == (False, run["value"])
    assert bad.structured_content["error"]["code"] == "invalid-input"
    assert spent.structured_content["error"]["code"] == "budget-spent"

    forge.configure()
    job = {"id": "todo", "workflow": "package:action-items", "budget": PLENTY}
    job |= {"inputs": {"materials": ["*.md"]}, "schedule": {"every": "1h"}}
    new.watchbill("apply", write_toml(Path("job.toml"), job))
    assert "Cy will test today." in new.watchbill("run", "todo")["output"]

    assets = from_template("action-items")["assets"]
    assets["prompts"]["find"] += " Be brief."
    new.install(build(forge, assets=assets)["wheel"])
    calls = len(forge.model.requests)
    refused = new.watchbill("run", "todo", code=1)["diagnostic"]
    assert (refused["code"], len(forge.model.requests)) == ("workflow-changed", calls)

    with next(new.site.glob("watchbill_workflow_*/kernel/checks.py")).open("a") as file:
        file.write("\n")
    assert new.json(COMMAND, "run", "new.md", code=1)["error"]["code"] == "tampered"
