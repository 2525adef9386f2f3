import subprocess
import sys

import pytest

from watchbill.agents.resolve import check_tools, is_priced, resolve_agent
from watchbill.agents.runners import Runners
from watchbill.agents.turn import Agent
from watchbill.base.errors import BadInput
from watchbill.base.failures import Failed
from watchbill.base.home import Home
from watchbill.base.userfiles import Source
from watchbill.config import Config

CONFIG = Config(
    default_model="ollama:default",
    providers={
        "lab": {"base_url": "http://lab.test/v1", "prices": {"paid": {"input": 1, "output": 2}}},
        "bare": {},
    },
    presets={
        "coder": {"model": "ollama:preset", "mcp_servers": {"git": {"command": "git-mcp"}}},
        "odd": {"runner": "builtn"},
    },
)


def test_the_nearest_choice_of_model_wins():
    agents = [
        resolve_agent(CONFIG, preset="coder", model="ollama:qwen3:8b"),
        resolve_agent(CONFIG, preset="coder"),
        resolve_agent(CONFIG),
        resolve_agent(Config()),
    ]
    names = ["qwen3:8b", "preset", "default", "HuggingFaceTB/SmolLM2-360M-Instruct"]
    assert [agent.model.name for agent in agents] == names
    assert [agent.model.embedded for agent in agents] == [False, False, False, True]


def test_case_and_stray_spaces_do_not_matter():
    typed = resolve_agent(CONFIG, preset=" Coder", model=" DeepSeek : deepseek-flash ")
    assert typed == resolve_agent(CONFIG, preset="coder", model="deepseek:deepseek-flash")
    assert Agent.model_validate_json(typed.model_dump_json()) == typed


@pytest.mark.parametrize("table", ["anthropic", "Anthropic"])
def test_a_table_overrides_only_what_it_names(table):
    config = Config(providers={table: {"base_url": " HTTP://proxy.test/v1/messages/ "}})
    model = resolve_agent(config, model="anthropic:m").model
    assert (model.base_url, model.api) == ("http://proxy.test/v1", "anthropic")
    assert model.api_key_env == "ANTHROPIC_API_KEY"


@pytest.mark.parametrize(
    ("arguments", "code", "remedy"),
    [
        ({"model": "gpt-4o"}, "invalid-model", "PROVIDER:MODEL"),
        ({"model": "openai:"}, "invalid-model", "PROVIDER:MODEL"),
        ({"model": "openai:a\nb"}, "invalid-model", "PROVIDER:MODEL"),
        ({"model": "deepsek:x"}, "unknown-provider", "Did you mean 'deepseek'?"),
        ({"model": "bare:x"}, "incomplete-provider", "base_url"),
        ({"preset": "codr"}, "unknown-preset", "Did you mean 'coder'?"),
        ({"preset": "odd"}, "unknown-runner", "Did you mean 'builtin'?"),
    ],
)
def test_a_bad_name_gets_its_remedy(arguments, code, remedy):
    with pytest.raises(BadInput) as caught:
        resolve_agent(CONFIG, **arguments)
    assert caught.value.code == code
    assert remedy in caught.value.remedy


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@lab.test",
        "https://lab.test/v1?key=hunter2",
        "lab.test/hunter2",
        "http://lab.test:hunter2",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput, match=r"providers\.lab\.base_url") as caught:
        Source("config.toml").validate(Config, {"providers": {"lab": {"base_url": url}}})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("tools", "hosts", "said"),
    [
        (["readfile"], [], "Did you mean 'read_file'"),
        (["mcp__hg__log"], [], r"mcp__SERVER__TOOL \(servers of preset 'coder': git\)"),
        (["mcp__git__"], [], "no tool named"),
        (["fetch_url"], [], "none is listed"),
        (["fetch_url"], ["example.com/docs"], "not just a host"),
        (["fetch_url"], ["*"], "not just a host"),
        (["fetch_url"], [""], "not just a host"),
    ],
)
def test_an_allowlist_that_cannot_work_is_refused(tools, hosts, said):
    agent = resolve_agent(CONFIG, preset="coder")
    check_tools(agent, ["shell", "fetch_url", "mcp__git__log"], ["*.example.com"])
    with pytest.raises(BadInput, match=said):
        check_tools(agent, tools, hosts)


@pytest.mark.parametrize(
    ("model", "priced"),
    [
        ("lab:paid", True),
        ("lab:gpt-4o", False),
        ("openai:gpt-4o", True),
        ("openai:not-released", False),
        ("deepseek:deepseek-flash", True),
        ("anthropic:claude-sonnet-5", True),
        ("ollama:qwen3:8b", True),
        ("ollama:gpt-oss:120b-cloud", False),
    ],
)
def test_which_models_have_a_price(model, priced):
    assert is_priced(resolve_agent(CONFIG, model=model).model) is priced


def test_a_stored_agent_whose_runner_is_gone_fails_as_configuration(tmp_path):
    agent = resolve_agent(CONFIG).model_copy(update={"runner": "gone"})
    with pytest.raises(Failed) as caught:
        Runners(Home(tmp_path)).get(agent)
    assert caught.value.failure.failure_class == "configuration"


def test_resolving_loads_no_model_library():
    program = (
        "import sys; from watchbill.agents.resolve import resolve_agent;"
        "from watchbill.config import Config; resolve_agent(Config()); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pydantic_ai", "openai", "anthropic", "mcp", "numpy"} & set(loaded)
