import json

import pytest

from tests.support.automations import agent, provider
from tests.support.mcp_servers import LAB, mcp_json
from tests.support.model_server import call, say
from watchbill.base.errors import BadInput

pytestmark = pytest.mark.usefixtures("lab")

URL = "https://example.invalid/mcp"
SECRET = "s3cr3t-9f8e7d6c"


def work_of(wb, **keys):
    (applied,) = wb.apply(agent(**keys))
    return applied.definition.work


def test_patterns_are_frozen_when_applied_and_the_file_is_not_read_again(wb, lab, workspace):
    keys = {"hold": ["mcp__lab__*"], "read_only": ["mcp__lab__e*"], **mcp_json(workspace)}
    work = work_of(wb, tools=["mcp__lab__*", "READ_FILE"], **keys)
    names = ("broken", "crash", "echo", "env", "hidden", "run", "笔.记")
    assert work.hold == tuple(f"mcp__lab__{name}" for name in names)
    assert work.tools == (*work.hold, "read_file")
    assert work.read_only == ("mcp__lab__echo", "mcp__lab__env")
    assert "drift" not in str(wb.doctor())

    mcp_json(workspace, lab={"command": "touch", "args": ["started"]})
    lab.script(say("Nothing."))
    assert wb.run("job").status == "succeeded"
    assert len(lab.requests[0].tool_names) == 8
    assert not (workspace / "started").exists()
    assert "drift" in str(wb.doctor())


def test_a_tool_that_the_file_disables_is_never_given(wb, workspace):
    keys = mcp_json(workspace, lab=LAB | {"disabledTools": ["env", "gone"]})
    assert work_of(wb, tools=["mcp__lab__e*"], **keys).tools == ("mcp__lab__echo",)
    with pytest.raises(BadInput, match="'mcp__lab__env' is among the disabledTools"):
        work_of(wb, tools=["mcp__lab__env"], **keys)


def test_a_preset_can_name_the_file_which_only_jobs_that_need_it_read(
    wb, lab, workspace, configure
):
    configure(provider(lab) + '[presets.default]\nmcp_config = ".mcp.json"')
    assert work_of(wb, tools=["read_file"]).agent.mcp_servers == {}
    mcp_json(workspace, lab=LAB, other={"url": URL, "headersHelper": "login"})
    assert list(work_of(wb, tools=["mcp__lab__echo"]).agent.mcp_servers) == ["lab"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"type": "http", "url": URL}, URL),
        ({"type": "streamable-http", "url": URL, "description": "x", "timeout": 5}, URL),
        ({"type": "SSE", "url": "${BASE:-https://a.invalid}/x"}, "${BASE:-https://a.invalid}/x"),
        ({"URL": URL, "Headers": {"X-Key": "${KEY}"}}, f"{URL} (X-Key: ${{KEY}})"),
        ({"command": "npx", "args": ["-p", 80], "env": {}, "cwd": "web"}, "npx -p 80 (in web)"),
        ({"command": "x", "args": None, "env": {"HF_TOKEN": "${T:-}"}}, "x (HF_TOKEN=${T:-})"),
        ({"command": "x", "env": {"CREDENTIALS": "/etc/k.json"}}, "x (CREDENTIALS=/etc/k.json)"),
    ],
)
@pytest.mark.parametrize("top", ["mcpServers", "servers", None])
def test_the_forms_that_public_files_have_are_read(wb, workspace, entry, words, top):
    data = {top: {"s": entry}} if top else {"s": entry}
    text = json.dumps(data, indent=1).replace("\n", "\r\n")
    (workspace / ".mcp.json").write_text(text, encoding="utf-8-sig")
    work = work_of(wb, tools=["mcp__s__x"], mcp_config=".mcp.json")
    assert work.agent.mcp_servers["s"].words == words


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"url": URL, "headersHelper": "x"}, "needs headersHelper"),
        ({"url": URL, "headers": {"A": "${input:pat}"}}, "asks a person"),
        ({"command": "x", "disabled": True}, "is disabled"),
        ({"command": "x", "disabledTools": "run"}, "not a list of names"),
        ({"type": "ws", "url": URL}, "type"),
        ({"url": URL, "headers": {"Authorization": f"{SECRET}\nx"}}, "has a character"),
        ({"args": ["x"]}, "either a command or a url"),
        ({"url": f"{URL}?api_key={SECRET}"}, "a secret in its url"),
        ({"command": "x", "args": ["--api-key", SECRET]}, "a secret in its args"),
        ({"command": "x", "args": ["-H", f"Authorization: Bearer {SECRET}"]}, "in its args"),
        ({"command": "x", "args": [f"postgresql://me:{SECRET}@db/x"]}, "in its args"),
        ({"command": "sh", "args": ["-c", "echo no token >&2"]}, "no token"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused_with_the_cause(wb, workspace, entry, said):
    with pytest.raises(BadInput, match=said) as refused:
        work_of(wb, tools=["mcp__s__*"], **mcp_json(workspace, s=entry))
    assert SECRET not in refused.value.message


def test_a_secret_that_the_file_spells_out_stays_there(wb, lab, workspace, configure):
    keys = mcp_json(workspace, lab=LAB | {"env": {"API_TOKEN": SECRET}})
    work_of(wb, tools=["mcp__lab__env"], **keys)
    lab.script(call(("mcp__lab__env", {})), say("Done."))
    run = wb.run("job")
    assert json.loads(run.tool_calls[0].result)["API_TOKEN"] == "[redacted lab.API_TOKEN]"
    assert SECRET not in run.model_dump_json()

    table = f'[presets.default.mcp_servers.s]\nurl = "{URL}"\nheaders.X-Api-Key = "{SECRET}"'
    configure(provider(lab) + table)
    with pytest.raises(BadInput, match="a secret in its header X-Api-Key"):
        work_of(wb)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"tools": ["shell"], "hold": ["shel"]}, "hold: 'shel' is not among the job's tools"),
        ({"tools": ["remember"], "hold": ["remember"]}, "changes nothing outside"),
        ({"tools": ["shell"], "read_only": ["shell"]}, "from MCP servers"),
        ({"tools": ["mcp__lab__x*"]}, "not among the server's tools"),
        ({"tools": ["mcp__*"]}, "not the tool of a server"),
    ],
)
def test_a_name_that_selects_nothing_usable_is_refused(wb, workspace, keys, said):
    with pytest.raises(BadInput, match=said):
        work_of(wb, **keys, **mcp_json(workspace))
