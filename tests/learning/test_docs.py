"""The examples in the pages about learning and recovery, run as they are written."""

import re
from pathlib import Path

import pytest

from tests.support.automations import agent

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / f"{page}.md").read_text()
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))


@pytest.mark.parametrize(
    "page", ["verdicts", "guidance", "preferences", "promotion", "goals", "recovery"]
)
@pytest.mark.slow
def test_the_commands_of_a_page(owner, page):
    owner.apply(agent("log-watch"))
    runs = owner.judge(*["not-achieved"] * (5 if page == "guidance" else 1), id="log-watch")
    lines = blocks(page, "sh").splitlines()
    assert lines

    for line in filter(None, lines):
        pending = owner.wb.pending()
        line = line.replace("PROPOSAL", pending[-1].id if pending else "")
        assert owner.cli(line.removeprefix("watchbill ").replace("RUN", runs[0])).out


def test_the_goals_tables(owner):
    owner.configure(blocks("goals", "toml"))
    owner.cli("goal add launch Announce --deadline=1d")
    owner.cli("goal notify launch")

    owner.later("30s")

    assert owner.cli.json("goal show launch")["responses"][0]["code"] == "denied-by-rule"


def test_the_recovery_tables(owner):
    owner.configure(blocks("recovery", "toml"))

    owner.later()

    assert owner.cli.json("recovery status")["jobs"][0]["proven"]
