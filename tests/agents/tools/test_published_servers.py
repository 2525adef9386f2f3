"""Servers that others have published, as .ci/install-mcp-servers pins them, and remote ones."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.automations import agent, provider, write_toml
from tests.support.hosts import FOLDER
from tests.support.model_server import call, say

pytestmark = pytest.mark.hosts

OLD_SDK = FOLDER / "mcp-servers/old-sdk"
EVERYTHING = FOLDER / "mcp-servers/node_modules/.bin/mcp-server-everything"
TOKEN = "tok-4f9a17c2e8"


def test_the_servers_of_an_mcp_json_work_one_of_them_on_the_old_sdk(
    cli, model, configure, workspace, home
):
    assert list(OLD_SDK.glob("mcp-1.9.*")), "Run .ci/install-mcp-servers."
    configure(provider(model))
    time = {
        "command": str(OLD_SDK / "python"),
        "args": ["-m", "mcp_server_time", "--local-timezone", "${ZONE:-UTC}"],
        "env": {"PYTHONPATH": str(OLD_SDK)},
    }
    everything = {"type": "stdio", "command": str(EVERYTHING), "env": {"API_KEY": TOKEN}}
    servers = {"time": time, "everything": everything}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    tools = ["mcp__time__*", "mcp__everything__get-env"]
    job = write_toml(workspace / "job.toml", agent(tools=tools, mcp_config=".mcp.json"))
    (applied,) = cli.json("apply", job)
    frozen = [tools[1], "mcp__time__convert_time", "mcp__time__get_current_time"]
    assert applied["definition"]["work"]["tools"] == frozen

    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model.script(call((frozen[1], noon), (frozen[0], {})), say("Done."))
    converted, environment = (each["result"] for each in cli.json("run job")["tool_calls"])
    assert "T21:00:00+09:00" in converted
    assert json.loads(environment)["API_KEY"] == "[redacted everything.API_KEY]"
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.path.glob("ledger.db*"))


@pytest.mark.parametrize(
    ("sdk", "kind", "path"),
    [
        ("old", "http", "mcp"),
        ("old", "sse", "sse"),
        ("new", "http", "mcp"),
        ("new", "modern", "mcp"),
    ],
)
def test_a_remote_server_gets_its_header_from_a_secret(bench, processes, caplog, sdk, kind, path):
    script = Path(__file__).with_name("remote_server.py")
    program, env = (OLD_SDK / "python", {"PYTHONPATH": str(OLD_SDK)})
    if sdk == "new":
        program, env = sys.executable, {}
    port = processes.start("", script, kind, TOKEN, program=program, env=env).stdout.readline()
    server = {
        "url": f"http://127.0.0.1:{int(port)}/{path}",
        "headers": {"Authorization": "Bearer ${SUMS}"},
    }
    options = {"preset": {"mcp_servers": {"sums": server}}}

    bench.secrets["SUMS"] = "wrong-123456"
    failure = bench.run(tools=["mcp__sums__add"], **options).failure
    assert (failure.code, failure.failure_class) == ("mcp-not-started", "configuration")
    assert "401" in failure.message

    bench.secrets["SUMS"] = TOKEN
    assert bench.use("mcp__sums__add", options, a=1, b=2) == "3"
    assert bench.use("mcp__sums__add", options, a=TOKEN).startswith("Error: ")
    assert TOKEN not in caplog.text + str(bench.journal())
