"""The manual's examples work, its links lead somewhere, and its generated parts are fresh."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support.automations import provider
from tests.support.model_server import call, say
from tests.support.repositories import SHELL, commit
from watchbill import Watchbill
from watchbill.automations.definitions.files import Text
from watchbill.automations.definitions.form import AutomationForm
from watchbill.config import Config

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
SETTINGS = "# config.toml"


@pytest.fixture(scope="module")
def generator():
    return SimpleNamespace(**runpy.run_path(str(DOCS / "generate.py")))


def blocks(language, *pages):
    fenced = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in fenced.findall(page.read_text())]


def command_lines(page):
    script = "".join(blocks("sh", page)).replace("\\\n", " ")
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^watchbill (.*)", script, re.M)
    ]


def test_the_generated_parts_are_those_of_the_code(generator):
    stale = [
        page.name for page in MANUAL if generator.regenerated(text := page.read_text()) != text
    ]

    assert stale == [], "Run: python docs/generate.py"


def test_the_reference_leaves_out_no_key_command_or_method(generator):
    reference = "".join(page.read_text() for page in DOCS.glob("reference/*.md"))
    keys = {key for form in generator.FORMS.values() for key in form.model_fields}
    methods = {name for name in dir(Watchbill) if not name.startswith(("_", "home"))}
    commands = {" ".join(path) for path, _ in generator.walk(generator.root())}

    assert {name for name in keys if not re.search(rf"[`[.]{name}[]`.]", reference)} == set()
    assert {name for name in methods if f"`{name}`" not in reference} == set()
    assert {name for name in commands if f"- `{name}" not in reference} == set()


def test_help_leads_with_the_commands_of_every_day(cli):
    printed = cli("--help").out
    first_panel = printed[printed.index("Every day") : printed.index("Automations")]

    assert {"new", "run", "apply", "pending", "approve"} <= set(first_panel.split())


def test_a_new_user_meets_none_of_the_codes_own_words(generator):
    pages = [ROOT / "README.md", *DOCS.glob("start/*.md"), *DOCS.glob("guides/*.md")]
    texts = [page.read_text().replace("commit-digest", "") for page in pages]
    for _, command in generator.walk(generator.root()):
        texts += [each.help or "" for each in (command, *command.params)]

    assert re.findall(r"(?i)\b(?:occurrence|duty|fenc|digest|mend)\w*", " ".join(texts)) == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page, target)


def test_the_index_leads_to_every_page():
    index = DOCS / "README.md"
    linked = {DOCS / target for target in re.findall(r"\]\(([^)#]+)", index.read_text())}

    assert set(MANUAL) - linked == {index}


def test_the_pages_that_the_code_names_exist():
    sources = (file.read_text() for file in ROOT.glob("src/**/*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source)}

    assert {page for page in named if not (ROOT / page).exists()} == set()


def test_example_commands_and_their_options_exist(generator):
    commands = dict(generator.walk(generator.root()))
    for words in (words for page in PAGES for words in command_lines(page)):
        command = commands.get(tuple(words[:2])) or commands[words[0],]
        options = {name for each in command.params for name in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= options, words


def test_example_settings_load():
    examples = [block for block in blocks("toml", *PAGES) if block.startswith(SETTINGS)]

    assert examples
    for example in examples:
        assert Config.model_validate(tomllib.loads(example)).model_fields_set


def test_example_keys_fit_a_coding_job():
    job = {"id": "job", "prompt": "Fix it.", "isolate": "worktree"}
    examples = [yaml.safe_load(block) for block in blocks("yaml", *PAGES)]

    assert examples
    for keys in examples:
        assert AutomationForm.model_validate(job | keys).model_fields_set > keys.keys()


def test_example_jobs_apply(wb, workspace):
    commit(workspace, SHELL)
    examples = blocks("markdown", *PAGES)
    wb.apply({"id": "triage", "message": "Hello.", "schedule": "daily", "budget": "shared"})

    applied = wb.apply(*(Text(text, workspace, f"{n}.md") for n, text in enumerate(examples)))

    assert len(applied) == len(examples) > 0
    assert all(each.next_times or each.definition.on for each in applied)


def test_the_python_example_runs(configure, workspace, capsys):
    (example,) = blocks("python", DOCS / "reference/apis.md")

    exec(example, {})

    assert capsys.readouterr().out == "succeeded\n"


@pytest.fixture
def follow(cli, wb, configure, model, workspace, tmp_path, monkeypatch):
    """Type a page's commands, but for those that wait or open a browser, and give their output."""
    configure(f'default_model = "lab:m"\n{provider(model)}')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def follow(page):
        printed = {}
        for words in command_lines(page):
            if words[0] not in ("serve", "open"):
                typed = [wb.history()[0].run_id if word == "RUN" else word for word in words]
                printed[words[0]] = cli("", *typed).out
        return printed

    return follow


def test_a_reader_can_follow_the_first_job(follow, model, workspace):
    page = DOCS / "start/first-job.md"
    (workspace / "log-watch.md").write_text(*blocks("markdown", page))
    (workspace / "app.log").write_text("ERROR disk full\n")
    model.script(say("The disk is full."))

    printed = follow(page)

    assert "ERROR disk full" in model.requests[0].prompt
    assert "The disk is full." in printed["run"]
    assert "succeeded" in printed["history"]


@pytest.mark.slow
def test_a_reader_can_follow_the_overnight_fix(follow, model, workspace):
    commit(workspace, SHELL)
    fix = {"path": "add.sh", "content": "echo $(($1 + $2))\n"}
    model.script(*[call(("write_file", fix)), say("The sum subtracted.")] * 2)

    printed = follow(DOCS / "start/overnight-fix.md")

    assert "a worktree, not your checkout" in " ".join(printed["apply"].split())
    assert "failed before, passes now" in printed["pending"]
    assert (workspace / "add.sh").read_text() == fix["content"]
