import re
import tomllib
from pathlib import Path

from tests.support.model_server import say
from watchbill.agents.hosts.catalog import HOSTS
from watchbill.agents.resolve import check_tools, resolve_agent
from watchbill.agents.tools import BUILTIN_TOOLS
from watchbill.config import Config

DOCS = Path(__file__).parents[2] / "docs/reference"


def examples(page):
    return re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_examples_of_configuration_work_together():
    config = Config.model_validate(tomllib.loads("\n".join(examples("models.md"))))
    assert resolve_agent(config).model.api_key_env == "LAB_KEY"
    assert resolve_agent(config).model.price.output == 0.4
    assert resolve_agent(config, preset="coder").runner == "claude-code"


def test_the_table_of_providers_is_true():
    rows = re.findall(r"\| `(\w+)` \| `(http.*?)` \| `?(\w+)", (DOCS / "models.md").read_text())
    assert len(rows) == 8
    for provider, address, key in rows:
        model = resolve_agent(Config(), model=f"{provider}:m").model
        assert (model.base_url, model.api_key_env or "none") == (address, key)


def test_the_table_of_tools_is_what_a_model_is_offered(bench):
    example = tomllib.loads(examples("tools.md")[0])
    check_tools(resolve_agent(Config()), example["tools"], example["fetch_hosts"])
    bench.run(say("ok"), tools=BUILTIN_TOOLS, fetch_hosts=example["fetch_hosts"])
    for tool in (each["function"] for each in bench.server.requests[0]["tools"]):
        arguments = ", ".join(f"`{name}`" for name in tool["parameters"]["properties"])
        assert f"| `{tool['name']}` | {arguments} |" in (DOCS / "tools.md").read_text()
    assert bench.server.requests[0].tool_names == list(BUILTIN_TOOLS)


def test_the_tables_of_hosts_are_true():
    page = (DOCS / "models.md").read_text()
    pins = re.findall(
        r"^[A-Z_]+=(\d\S+)$", (DOCS.parents[1] / ".ci/install-hosts").read_text(), re.M
    )
    assert [f"| {pin} |" in page for pin in pins] == [True] * len(HOSTS)
    for name, host in HOSTS.items():
        columns = [f"`{'`, `'.join(tools)}`" for tools in (host.reading_tools, host.changing_tools)]
        assert f"| `{name}` | {' | '.join(columns)} |" in page
