"""`serve`, `open` and `token`, with the console as the process that it really is."""

import signal
import socket
import sys
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.automations import message, write_toml
from tests.support.commands import PATIENCE, wait_until
from tests.web.serving import sign_in
from watchbill.app import console

WEB_LIBRARIES = {"fastapi", "starlette", "uvicorn", "jinja2", "markdown_it", "prometheus_client"}


def client(**options):
    return httpx2.Client(timeout=PATIENCE, trust_env=False, follow_redirects=True, **options)


def console_of(daemon):
    return wait_until(psutil.Process(daemon.pid).children)[0]


def test_open_says_when_there_is_no_console_and_a_dead_daemons_note_is_dropped(cli, home):
    note = home.folder(console.FOLDER) / "serving-dead"
    note.write_text('{"port": 1}')

    assert cli.json("open", code=1)["error"]["code"] == "no-console"
    assert not note.exists()


def test_tokens_are_kept_and_rotated_one_at_a_time(cli):
    owner, trigger = cli.json("token"), cli("token TRIGGER").out.strip()

    assert cli.json("token trigger --rotate")["token"] not in (trigger, owner["token"])
    assert cli("token").out == Path(owner["file"]).read_text() == owner["token"] + "\n"
    assert "Did you mean 'trigger'?" in cli("token triger", code=2).err


@pytest.mark.parametrize("line", ["open", "token"])
def test_a_run_gets_no_way_in(cli, monkeypatch, line):
    monkeypatch.setenv("WATCHBILL_RUN", "abc")

    assert cli.json(line, code=1)["error"]["code"] == "inside-run"


@pytest.mark.slow
def test_without_the_console_no_web_library_is_loaded_and_nothing_listens(processes):
    daemon = processes.start("-X importtime -m watchbill serve --no-web", program=sys.executable)
    daemon.wait_to_say("Scheduling.")
    process = psutil.Process(daemon.pid)

    assert [each for each in process.net_connections() if each.status == "LISTEN"] == []
    assert process.children() == []
    log = daemon.finish(signal.SIGTERM).err
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert ("sqlalchemy" in loaded, loaded & WEB_LIBRARIES) == (True, set())


@pytest.mark.slow
def test_a_taken_port_is_told_and_retried_and_neither_it_nor_a_frozen_console_stops_runs(
    processes, cli, workspace, configure
):
    cli("apply", write_toml(workspace / "job.toml", message(every="1s")))

    def another_run_ends():
        before = len(cli.json("history --limit 1000"))
        wait_until(lambda: len(cli.json("history --limit 1000")) > before + 1)

    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        daemon = processes.start("serve --port", port)
        daemon.wait_to_say(f"cannot listen on port {port}: address already in use")
        another_run_ends()
        assert cli.json("open", code=1)["error"]["code"] == "console-down"
        assert "console-down" in cli("doctor", code=1).out

    daemon.wait_to_say(f"The console is at http://127.0.0.1:{port}")
    with client() as browser:
        sign_in(browser, cli("open").out.strip())
        assert "Running" in browser.get(f"http://127.0.0.1:{port}/").text
        first = console_of(daemon)
        first.suspend()
        another_run_ends()
        first.kill()
        daemon.wait_to_say("The web console ended with status -9")
        assert "Running" in browser.get(f"http://127.0.0.1:{port}/").text

    assert cli.json("open --public", code=2)["error"]["code"] == "no-public-url"
    configure('public_url = "https://w.example.org"')
    assert cli("open --public").out.startswith("https://w.example.org/sign-in?ticket=")
    second, stopped = console_of(daemon), daemon.finish(signal.SIGTERM)
    assert (stopped.code, second.is_running()) == (0, False)
    assert "ticket" not in stopped.err


@pytest.mark.slow
def test_the_console_ends_with_a_daemon_that_is_killed(processes, cli):
    daemon = processes.start("serve --no-scheduler --port 0")
    daemon.wait_to_say("The console is at")
    with client(base_url=cli.json("open")["address"]) as stranger:
        assert stranger.get("/healthz").json() == {"status": "ok"}
    child = console_of(daemon)

    daemon.finish(signal.SIGKILL)

    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert cli.json("open", code=1)["error"]["code"] == "no-console"
