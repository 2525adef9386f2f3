import json
import re
import shlex
import signal
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.commands import Processes
from tests.support.model_server import hold
from watchbill.base.errors import BadInput, Refused
from watchbill.cli.workflows.brief import commands
from watchbill.workflows.results.store import recent_runs

ROOT = Path(__file__).parents[2]
BRIEF = shlex.split("brief alpha.md beta.md --topic Plans --dimension cost --dimension risk")


@pytest.fixture
def invoke(scripted, monkeypatch):
    monkeypatch.chdir(scripted.workspace)
    return lambda *arguments: CliRunner().invoke(commands, arguments, catch_exceptions=False)


def documented(command):
    """The arguments of the manual's first example of a command."""
    text = (ROOT / "docs/guides/compare-documents.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(rf"^watchbill ({command} .*)", text, re.M)[1], comments=True)


def test_a_brief_prints_its_report_and_shows_progress_beside_it(invoke):
    result = invoke(*BRIEF, "--language", "German", "--out", "out")

    assert result.exit_code == 0
    assert result.stdout.strip() == Path("out/brief.md").read_text().strip()
    assert "extract 2/2: answered" in result.stderr
    assert "out/brief.html" in result.stderr


def test_one_file_under_two_spellings_is_not_two_materials(invoke):
    with pytest.raises(BadInput, match="given 2 times"):
        invoke(*BRIEF, "./alpha.md")


def test_a_brief_that_falls_short_exits_with_1_and_one_json_value(scripted, invoke):
    scripted.facts["Beta is"] = []

    result = invoke(*BRIEF, "--strict", "--json")

    assert result.exit_code == 1
    assert json.loads(result.stdout)["business_status"] == "insufficient_input"
    assert invoke(*BRIEF, "--strict", "--min-successful", "1").exit_code == 0
    assert "Missing: beta.md" in invoke(*BRIEF).stdout


@pytest.mark.parametrize(
    "more",
    [
        ["lost.md"],
        ["alpha.md"],
        ["--min-successful", "0"],
        ["--out", "alpha.md"],
        ["brief.md", "--out", "."],
        ["--timeout", "soon"],
        ["--long", "--strict"],
        ["--resume", "nothing"],
        ["--model", "nobody:x"],
    ],
)
@pytest.mark.slow
def test_bad_arguments_cost_no_call_and_leave_no_run(scripted, invoke, more):
    Path("brief.md").write_text("The owner's own notes.")

    with pytest.raises(BadInput):
        invoke(*BRIEF, *more)

    assert scripted.asked == []
    assert json.loads(invoke("briefs", "--json").stdout) == []


def test_past_runs_are_listed_shown_and_marked(invoke):
    run_id = json.loads(invoke(*BRIEF, "--json").stdout)["run_id"]

    invoke(*(run_id[:5] if each == "RUN" else each for each in documented("briefs mark")))

    assert re.search(f"{run_id}.*succeeded +Plans", invoke("briefs").stdout)
    assert "Owner: unsupported" in invoke("briefs", "show", run_id).stdout


@pytest.mark.parametrize("arguments", [BRIEF, ["briefs", "mark", "abc", "f1", "supported"]])
def test_a_run_can_neither_start_a_brief_nor_mark_one(invoke, monkeypatch, arguments):
    monkeypatch.setenv("WATCHBILL_RUN", "1")

    with pytest.raises(Refused, match="Only the owner"):
        invoke(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sent", "status"),
    [(signal.SIGKILL, "interrupted"), (signal.SIGINT, "cancelled"), (signal.SIGTERM, "cancelled")],
)
def test_a_signalled_process_leaves_a_true_record(scripted, invoke, tmp_path, sent, status):
    scripted.model.script(hold())
    with closing(Processes(tmp_path)) as processes:
        process = processes.start("", *BRIEF)
        scripted.model.wait_for_requests(2)
        assert "running" in invoke("briefs").stdout
        errors = process.finish(sent).err

    (run,) = json.loads(invoke("briefs", "--json").stdout)
    assert (run["status"], run["prompt_sent"], run["usage"]["input_tokens"]) == (status, True, None)
    assert status in invoke("briefs", "show", run["run_id"]).stdout
    assert "Traceback" not in errors


@pytest.mark.embedded
def test_the_manuals_example_fills_its_table_with_the_embedded_model(home, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    arguments = [*documented("brief"), "--out", str(tmp_path / "out")]
    for name in ("duckdb", "postgresql"):  # To keep it short.
        arguments.remove(f"examples/brief/{name}.md")

    result = CliRunner().invoke(commands, arguments, catch_exceptions=False)

    assert result.exit_code == 0, result.stderr
    (run,), _ = recent_runs(home, 1)
    assert [len(each["findings"]) for each in run.value["report"]["dimensions"]] == [1, 1]
