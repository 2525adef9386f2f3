"""The commands in the pages about learning and recovery, run as they are written."""

import re
from pathlib import Path

import pytest

from tests.support.automations import agent

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["guides/feedback.md", "reference/learning.md"])
@pytest.mark.slow
def test_the_commands_of_a_page(owner, page):
    owner.apply(agent("log-watch"))
    runs = owner.judge(*["not-achieved"] * 5, id="log-watch")
    lines = re.findall(r"^watchbill (.*)", (DOCS / page).read_text(), re.M)
    assert lines

    for line in lines:
        pending = owner.wb.pending()
        line = line.replace("PROPOSAL", pending[-1].id if pending else "")
        assert owner.cli(line.replace("RUN", runs[0])).out
