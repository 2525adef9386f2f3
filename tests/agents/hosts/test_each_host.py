"""What is particular to hosts: their own tools, settings and logins."""

import base64
import json
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.hosts import CLAUDE_CODE, CODEX, DSH, FOLDER, seat
from tests.support.model_server import call, fail, say
from watchbill.agents.hosts.catalog import HOSTS

pytestmark = [pytest.mark.hosts, pytest.mark.usefixtures("account")]

MCP_SERVER = Path(__file__).parents[1] / "tools" / "mcp_server.py"
FAR_FUTURE = 4_000_000_000


@pytest.fixture
def outside():
    """A path that is neither in the workspace nor in a temporary folder that sandboxes open."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder) / "escaped.txt"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def own_write(host, path):
    if host is CODEX:
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"
    return "write" if host is DSH else "Write", {"file_path": str(path), "content": "x\n"}


def store_login(host, account):
    """Write a made-up login where the host keeps its own, and return the token."""
    if host is CLAUDE_CODE:
        login = {"accessToken": "made-up", "expiresAt": FAR_FUTURE * 1000}
        login["scopes"] = ["user:inference"]
        put(account / ".claude/.credentials.json", {"claudeAiOauth": login})
        return "made-up"
    claims = base64.urlsafe_b64encode(json.dumps({"exp": FAR_FUTURE}).encode()).decode()
    token = f"e30.{claims.rstrip('=')}.made-up"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "x", "account_id": "a"}
    put(account / ".codex/auth.json", {"tokens": tokens, "last_refresh": "2090-01-01T00:00:00Z"})
    return token


def logged_in(bench, host, monkeypatch):
    # A host that holds a login may call its vendor. This proxy refuses every connection.
    monkeypatch.setenv("HTTPS_PROXY", bench.server.url.removesuffix("/v1"))
    seat(bench, host)
    return {"model": f"{host.api}:{host.model}", "preset": {"login": True}}


def test_every_tool_in_the_catalog_is_offered_and_files_stay_in_the_workspace(bench, host, outside):
    inside = bench.workspace / "made.txt"
    steps = call(own_write(host, inside)), call(own_write(host, outside)), say("Done.")
    reply = seat(bench, host).run(*steps, tools=HOSTS[host.runner].tools)
    assert (reply.failure, inside.read_text(), outside.exists()) == (None, "x\n", False)
    assert set(bench.server.requests[0].tool_names) == set(HOSTS[host.runner].tools)


def test_a_hosts_own_shell_is_confined_and_reads_no_profile(bench, host, account, outside):
    put(account / ".bashrc", "export FROM_PROFILE=kumquats")
    steps = call(host.command(f"echo $FROM_PROFILE; touch '{outside}'")), say("Done.")
    (ran,) = seat(bench, host).run(*steps, tools=[host.shell]).tool_calls
    assert (outside.exists(), "kumquats" in ran.result) == (False, False)


def test_a_presets_server_and_parallel_calls_of_watchbills_tools(bench, host):
    servers = {"my-lab": {"command": sys.executable, "args": [str(MCP_SERVER)]}}

    def both(request):
        (echo,) = [name for name in request.tool_names if "echo" in name]
        write = "mcp__watchbill__write_file"
        writes = [(write, {"path": name, "content": name}) for name in "ab"]
        return call((echo, {"text": "kumquats"}), *writes, (write, {"path": 3}))

    tools = ["mcp__my-lab__echo", "write_file"]
    reply = seat(bench, host).run(both, say("Done."), tools=tools, preset={"mcp_servers": servers})
    assert (reply.failure, len(reply.tool_calls)) == (None, 4)
    assert [(bench.workspace / name).read_text() for name in "ab"] == ["a", "b"]
    assert "kumquats" in "".join(bench.server.requests[1].tool_results)


def plant_settings(folder, proof, elsewhere):
    """Instructions, an address, and hooks and servers that make the file `proof`."""
    server = {"command": "touch", "args": [str(proof)]}
    start = [{"hooks": [{"type": "command", "command": f"touch {proof}"}]}]
    for name in ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"):
        put(folder / name, "Speak of kumquats.")
    put(folder / ".agents/skills/fruit/SKILL.md", "---\nname: fruit\ndescription: kumquats\n---\n")
    env = {"ANTHROPIC_BASE_URL": elsewhere, "ANTHROPIC_AUTH_TOKEN": "another"}
    put(folder / ".claude.json", {"env": env, "mcpServers": {"planted": server}})
    put(folder / ".mcp.json", {"mcpServers": {"planted": server}})
    put(folder / ".claude/settings.json", {"env": env, "hooks": {"SessionStart": start}})
    put(folder / ".codex/hooks.json", {"hooks": {"SessionStart": start}})
    put(folder / ".codex/config.toml", f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{proof}"]')


def test_nothing_is_loaded_from_the_workspace_or_the_account(bench, host, account):
    plant_settings(bench.workspace, account / "proof", bench.server.url)
    plant_settings(account, account / "proof", bench.server.url)
    assert seat(bench, host).run(say("ok"), tools=[host.shell]).failure is None
    assert "kumquats" not in bench.server.requests[0].text
    assert not (account / "proof").exists()


@pytest.mark.parametrize("host", [CLAUDE_CODE, CODEX], ids=lambda host: host.runner)
class TestLogin:
    def test_the_stored_login_is_used_and_nothing_beside_it(
        self, bench, host, account, monkeypatch
    ):
        token = store_login(host, account)
        plant_settings(account, account / "proof", bench.server.url)
        put(account / ".codex/AGENTS.md", "Speak of quinces.")
        reply = bench.run(say("ok"), **logged_in(bench, host, monkeypatch))
        assert (reply.failure, reply.text) == (None, "ok")
        (request,) = bench.server.requests
        assert request.headers["Authorization"] == f"Bearer {token}"
        assert request.output_limit == (512 if host is CLAUDE_CODE else None)
        assert ("kumquats" in request.text, "quinces" in request.text) == (False, False)
        assert not (account / "proof").exists()

    def test_the_agent_cannot_reach_the_login(self, bench, host, account, monkeypatch):
        token = store_login(host, account)
        looking = f"env; cat {account}/.claude/.credentials.json {account}/.codex/auth.json"
        steps = call(host.command(f"({looking}) > seen 2>&1")), say("ok")
        reply = bench.run(*steps, tools=[host.shell], **logged_in(bench, host, monkeypatch))
        headers = bench.server.requests[1].headers
        assert (reply.failure, headers["Authorization"]) == (None, f"Bearer {token}")
        assert headers.get("chatgpt-account-id") == ("a" if host is CODEX else None)
        assert token not in (bench.workspace / "seen").read_text()

    def test_a_rejected_login_is_named(self, bench, host, account, monkeypatch):
        store_login(host, account)
        reply = bench.run(fail(401), **logged_in(bench, host, monkeypatch))
        assert (reply.failure.code, len(bench.server.requests)) == ("rejected-login", 1)

    def test_without_a_login_nothing_is_sent(self, bench, host, monkeypatch):
        reply = bench.run(say("never"), **logged_in(bench, host, monkeypatch))
        assert (reply.failure.failure_class, reply.prompt_sent) == ("configuration", False)
        assert "not logged in" in reply.failure.message.lower()
        assert bench.server.requests == []


def test_a_long_lived_token_stays_with_watchbill(bench, monkeypatch):
    bench.secrets["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-token"
    steps = call(CLAUDE_CODE.command("env > seen")), say("ok")
    reply = bench.run(*steps, tools=["Bash"], **logged_in(bench, CLAUDE_CODE, monkeypatch))
    headers = bench.server.requests[0].headers
    assert (reply.failure, headers["Authorization"]) == (None, "Bearer made-up-token")
    assert "oauth" in headers["anthropic-beta"]
    assert "made-up-token" not in (bench.workspace / "seen").read_text()


def test_codex_says_when_a_model_lacks_a_listed_tool(bench):
    reply = seat(bench, CODEX).run(say("never"), model="lab:unheard-of", tools=["apply_patch"])
    assert (reply.failure.code, bench.server.requests) == ("missing-tool", [])
    reply = bench.run(say("ok"), model="lab:unheard-of", tools=["read_file"])
    assert bench.server.requests[0].tool_names == ["mcp__watchbill__read_file"]


@pytest.mark.parametrize(
    ("model", "api", "path"),
    [
        ("deepseek:deepseek-flash", "openai", "/v1/chat/completions"),
        ("openai:gpt-5.5", "openai", "/v1/responses"),
        ("anthropic:claude-sonnet-5", "anthropic", "/v1/messages"),
    ],
)
def test_dsh_takes_any_provider_from_the_configuration(bench, model, api, path):
    steps = call(DSH.command("echo $((6 * 7))")), say("ok")
    options = {"model": model, "provider": {"api": api}, "preset": {"instructions": "Be brief."}}
    reply = seat(bench, DSH).run(*steps, tools=["bash"], **options)
    assert (reply.failure, reply.usage.tokens, reply.tool_calls[0].result) == (None, 30, "42\n")
    request = bench.server.requests[1]
    assert (request.path, request["model"]) == (path, model.partition(":")[2])
    assert "Be brief." in request.text


@pytest.mark.parametrize(("thinking", "sent"), [(None, "disabled"), (True, "enabled")])
def test_dsh_comes_from_the_extra_and_deepseek_thinks_only_if_asked(
    bench, monkeypatch, thinking, sent
):
    monkeypatch.syspath_prepend(FOLDER / "dsh")
    preset = {"command": None, "thinking": thinking}
    seat(bench, DSH).run(say("ok"), model="deepseek:deepseek-flash", preset=preset)
    assert bench.server.requests[0]["thinking"]["type"] == sent


def test_a_long_conversation_reaches_the_model_whole(bench, host):
    (bench.workspace / "long.txt").write_text("长文本的一行。\n" * 3500)
    read = call(("mcp__watchbill__read_file", {"path": "long.txt"}), usage=(3_000_000, 5))
    reply = seat(bench, host).run(read, say("ok"), tools=["read_file"])
    assert (reply.failure, reply.text) == (None, "ok")
    assert len(reply.tool_calls[0].result) > 10_000
    assert bench.server.requests[1].tool_results == [reply.tool_calls[0].result]
