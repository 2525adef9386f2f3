"""The examples in the manual work, and its tables are complete."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from watchbill import Watchbill
from watchbill.automations.definitions.files import Text
from watchbill.automations.definitions.form import AutomationForm
from watchbill.cli.main import app
from watchbill.config import Config
from watchbill.config.automations import Limits, Proposals
from watchbill.config.scheduler import Scheduler

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
SETTINGS = "# config.toml"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def settings_in(page):
    examples = (block for block in blocks(page, "toml") if block.startswith(SETTINGS))
    return [Config.model_validate(tomllib.loads(example)) for example in examples]


@pytest.mark.parametrize("page", ["README.md", "docs/automations.md"])
def test_example_automations_apply(wb, workspace, page):
    examples = [block for block in blocks(page, "toml") if not block.startswith(SETTINGS)]
    written = [Text(block, workspace, "example.md") for block in blocks(page, "markdown")]

    applied = wb.apply(*written, *map(tomllib.loads, examples))

    assert {len(each.next_times) for each in applied} == {3}


def test_example_automations_that_start_on_events_apply(wb, workspace):
    applied = wb.apply(*map(tomllib.loads, blocks("docs/events.md", "toml")))

    assert [bool(each.definition.on) for each in applied] == [True, True]


def test_example_settings_load_and_the_stated_defaults_are_true():
    scheduler, budgets, rules = settings_in("docs/configuration.md")
    (proposals,) = settings_in("docs/proposals.md")
    (heartbeat,) = settings_in("docs/automations.md")

    assert scheduler.scheduler.model_dump() == Scheduler().model_dump()
    assert scheduler.scheduler.model_fields_set == Scheduler.model_fields.keys()
    assert (
        proposals.proposals.model_dump() == Proposals(model="deepseek:deepseek-flash").model_dump()
    )
    assert ("team" in budgets.budgets, len(rules.rules), bool(heartbeat.heartbeat)) == (1, 1, 1)


def test_the_python_example_runs(configure, workspace, capsys):
    (example,) = blocks("docs/python.md", "python")

    exec(example, {})

    assert capsys.readouterr().out == "succeeded\n"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("automation-file.md", [*AutomationForm.model_fields, *Limits.model_fields]),
        ("configuration.md", Config.model_fields),
        ("python.md", [name for name in dir(Watchbill) if not name.startswith(("_", "home"))]),
    ],
)
def test_a_reference_page_names_everything(page, names):
    text = (ROOT / "docs" / page).read_text()

    assert [name for name in names if not re.search(rf"`\[*{name}[]`]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]

    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^watchbill (.*)", script, re.M):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {
            option for param in command.params for option in param.opts + param.secondary_opts
        }
        assert {word for word in words if word.startswith("--")} <= options, line


def test_the_state_diagrams_are_those_of_the_code():
    drawing = runpy.run_path(str(ROOT / "docs/state_diagrams.py"))

    assert drawing["PAGE"].read_text() == drawing["page"]()


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))

    assert {page.name for page in ROOT.glob("docs/*.md")} - linked == set()
