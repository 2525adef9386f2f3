import pytest
from pydantic import ValidationError

from watchbill.agents.resolve import check_tools, resolve_agent
from watchbill.base.errors import BadInput
from watchbill.config import Config


def resolve(model, **preset):
    return resolve_agent(Config(presets={"default": preset}), model=model)


@pytest.mark.parametrize("typed", ["claude-code", " Claude Code ", "CLAUDE_CODE"])
def test_a_runner_is_found_however_it_is_spelt(typed):
    assert resolve("anthropic:m", runner=typed).runner == "claude-code"


def test_a_login_needs_no_key_and_has_its_own_address():
    agent = resolve("openai:gpt-5.5", runner="codex", login=True)
    assert agent.model.api_key_env is None
    assert agent.model.base_url == "https://chatgpt.com/backend-api/codex"
    assert any("max_output_tokens" in note for note in agent.weaker)


def test_the_built_in_runner_has_nothing_weaker_to_declare():
    assert resolve("openai:gpt-5.5").weaker == ()


@pytest.mark.parametrize(
    ("model", "preset", "said"),
    [
        ("deepseek:m", {"runner": "claude-code"}, "cannot speak to the server of deepseek:m"),
        ("anthropic:m", {"runner": "codex"}, "cannot speak"),
        (None, {"runner": "codex"}, "cannot speak to the server of local:"),
        ("deepseek:m", {"runner": "codex", "login": True}, "good only for openai"),
        ("deepseek:m", {"runner": "dsh", "login": True}, "claude-code and codex have a login"),
        ("deepseek:m", {"command": "claude"}, "starts no program"),
    ],
)
def test_a_preset_that_cannot_work_is_refused(model, preset, said):
    with pytest.raises(BadInput, match=said):
        resolve(model, **preset)


def test_a_command_is_never_looked_for_in_the_workspace(monkeypatch):
    monkeypatch.setenv("HOME", "/home/owner")
    assert resolve(None, runner="dsh", command=" ~/bin/dsh ").command == "/home/owner/bin/dsh"
    with pytest.raises(ValidationError, match="full path"):
        resolve(None, runner="dsh", command="./dsh")


def test_a_hosts_own_tools_are_listed_only_under_that_host():
    agent = resolve("anthropic:m", runner="claude-code")
    check_tools(agent, ["Bash", "notebookedit", "read_file"], [])
    for tool in ("Agent", "CronCreate", "exec_command"):
        with pytest.raises(BadInput, match="under the claude-code runner"):
            check_tools(agent, [tool], [])
