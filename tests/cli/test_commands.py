"""What the commands print, for people and for programs."""

import subprocess
import sys

import pytest

from tests.support.automations import agent, message, provider, write_toml
from tests.support.model_server import call, fail, say
from tests.support.repositories import commit


@pytest.fixture
def job(workspace):
    return write_toml(workspace / "job.toml", message(cron="30 8 * * *", timezone="Asia/Shanghai"))


def test_apply_says_when_it_runs_and_that_no_daemon_is_alive(cli, job):
    printed = cli("apply", job)

    assert printed.out.count("08:30:00 CST") == 3
    assert "At 08:30" in printed.out
    assert "watchbill serve" in printed.err
    assert "unchanged" in cli("apply", job).out


def test_apply_warns_of_a_clock_change(cli, workspace):
    schedule = {"cron": "30 2 * * *", "timezone": "Europe/Berlin", "dst": "literal"}
    job = write_toml(workspace / "job.toml", message(schedule=schedule))

    assert 'dst = "once"' in cli("apply", job).out


def test_each_command_prints_one_json_value_or_words(cli, job, tmp_path):
    cli.json("apply", job)
    run = cli.json("run job")
    keys = {"run_id", "automation_id", "status", "scheduled_at"}
    assert run["scheduled_at"].endswith("Z")
    assert run.keys() >= {*keys, "output"}
    assert cli.json("result", run["run_id"][:5]) == run
    assert cli.json("history job")[0].keys() >= keys
    assert cli.json("list")[0]["id"] == "job"
    lines = ["list", "show job", "why job", "pause job", "resume job", "history", "inbox"]
    lines += [
        "pending",
        "audit",
        "owner show",
        "halt",
        "unhalt",
        "prune",
        f"result {run['run_id']}",
    ]

    for line in lines:
        assert cli.json(line) is not None
        assert cli(line).out.strip()


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("show nothing", "not-found"),
        ("history nothing", "not-found"),
        ("result ffff", "not-found"),
        ("approve P-ffff", "not-found"),
        ("inbox ffff", "not-found"),
        ("apply nothing.toml", "unreadable-file"),
        ("apply ~nobody-here/job.toml", "unreadable-file"),
        ("prune --older-than 3M", "invalid-input"),
        ("run nothing.toml", "unreadable-file"),
        ("prune --older-than soon", "invalid-input"),
        ("mcp --tools everything", "unknown-tool-family"),
        ("mcp --workspace /no/such/folder", "missing-workspace"),
        ("history --limit 0", "usage"),
        ("frobnicate", "usage"),
    ],
)
def test_bad_input_exits_2_with_a_code_and_a_remedy(cli, line, code):
    error = cli.json(line, code=2)["error"]

    assert (error["code"], bool(error["remedy"])) == (code, True)


def test_a_failed_run_exits_1_and_shows_its_cause_and_remedy(cli, model, configure, workspace):
    configure(provider(model))
    model.script(call(("list_files", {})), fail(500, "Overloaded"))
    job = write_toml(workspace / "job.toml", agent(tools=["list_files"]))

    shown = cli("run", job, code=1).out

    for words in ("failed", "Overloaded", "class provider", "remedy", "list_files {}"):
        assert words in shown
    run_id = cli.json("history")[0]["run_id"]
    assert "--- user\n  Report." in cli("result --transcript", run_id).out


def test_a_models_output_cannot_drive_the_terminal(cli, model, configure, workspace):
    configure(provider(model))
    model.script(say("\x1b]0;owned\x07[bold]hi\x1b[2J"))

    shown = cli("run", write_toml(workspace / "job.toml", agent())).out
    shown += cli("history").out + cli("inbox").out + cli("inbox", cli.json("inbox")[0]["id"]).out

    assert "\x1b" not in shown
    assert shown.count("[bold]hi") == 4


def test_show_prompt_sends_and_records_nothing(cli, model, configure, workspace):
    configure(provider(model))
    job = write_toml(workspace / "job.toml", agent(context="echo fresh"))

    shown = cli("run --show-prompt", job).out

    assert ("fresh" in shown, "Report.\n\n[It is" in shown) == (True, True)
    assert (model.requests, cli.json("history")) == ([], [])


def test_a_narrow_terminal_cuts_no_id_or_status(cli, workspace, monkeypatch):
    name = "a-rather-long-name-for-an-automation"
    run = cli.json("run", write_toml(workspace / "job.toml", message(name)))
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    assert {run["run_id"][:8], name, "succeeded", "Hello."} <= set(cli("history").out.split())


@pytest.mark.slow
def test_reading_loads_no_engine_and_applying_no_model_library(cli, workspace, model, configure):
    configure(provider(model))
    commit(workspace, {"README": ""})
    model.script(call(("write_file", {"path": "README", "content": "Fixed."})), say("Done."))
    fixing = agent(workspace=str(workspace), isolate="worktree", tools=["write_file"])
    run_id = cli.json("run", write_toml(workspace / "fix.toml", fixing))["run_id"]
    job = write_toml(workspace / "job.toml", message("hello"))
    assert [each["run_id"] for each in cli.json("pending")] == [run_id]
    reading = [["list"], ["pending"], ["scorecard"], ["result", run_id]]
    program = f"""
import sys
from watchbill.cli.main import invoke
assert not any(map(invoke, {reading!r}))
loaded = {{"watchbill.automations.engine", "yaml", "rich.console"}} & sys.modules.keys()
assert not invoke(["apply", {str(job)!r}])
sys.exit(" ".join(loaded | {{"pydantic_ai", "httpx2", "jsonschema"}} & sys.modules.keys()) or 0)
"""

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr


def test_help_loads_no_database_or_model_library():
    program = (
        "import sys; from watchbill.cli.main import invoke; invoke(['--help']);"
        "sys.exit(' '.join({'sqlalchemy', 'pydantic', 'pydantic_ai', 'mcp'} & {*sys.modules}) or 0)"
    )

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (done.returncode, done.stderr, "apply" in done.stdout) == (0, "", True)
