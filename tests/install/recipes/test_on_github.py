"""The recipes that poll GitHub, with the real `gh`, which is told to use a socket of ours."""

import json
import os
import shutil
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

import pytest

from tests.support.model_server import call, say
from tests.support.repositories import SHELL, commit, git, write

pytestmark = pytest.mark.slow

TOKEN = "token-for-the-test"


class _Api(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/repos/acme/shop/")
        found = self.server.pages.get(path + ".diff" * ("diff" in self.headers["Accept"]))
        is_allowed = TOKEN in self.headers["Authorization"]
        self.send_response(200 if found is not None and is_allowed else 404)
        self.send_header("Content-Type", "text/plain" if type(found) is str else "application/json")
        self.end_headers()
        self.wfile.write((found if type(found) is str else json.dumps(found)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github(workspace, home, tmp_path, monkeypatch):
    """By path, what the API answers."""
    program = shutil.which("gh")
    assert program, "Install gh."
    commit(workspace, SHELL)
    git(workspace, "remote", "add", "origin", "https://github.com/acme/shop.git")
    home.secrets_file.write_text(f"GH_TOKEN={TOKEN}\n")
    with TemporaryDirectory() as short, ThreadingUnixStreamServer(f"{short}/api", _Api) as server:
        private = f"HOME={short} GH_CONFIG_DIR={short} GH_TELEMETRY=0 GH_NO_UPDATE_NOTIFIER=1"
        settings = f'version: "1"\nhttp_unix_socket: {short}/api\n'
        write(short, {"config.yml": settings, "gh": f'#!/bin/sh\n{private} exec {program} "$@"'})
        monkeypatch.setenv("PATH", short, prepend=os.pathsep)
        server.pages = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.pages
        server.shutdown()


def item(number, **more):
    return {"number": number, "state": "open", "title": f"Title {number}", "body": "Text."} | more


def test_a_failed_run_is_explained_from_its_log(wb, model, github, applied, after):
    github["actions/runs"] = {"workflow_runs": []}
    applied("explain-ci")
    wb.drain()
    failed, passed = {"conclusion": "failure"}, {"conclusion": "success"}
    github["actions/runs"] = {"workflow_runs": [{"id": 20123456789} | failed, {"id": 2} | passed]}
    github["actions/runs/20123456789"] = {"name": "CI", "head_commit": {"message": "Subtract"}}
    github["actions/runs/20123456789/jobs"] = {"jobs": [{"id": 50123456789} | failed, passed]}
    github["actions/jobs/50123456789"] = {"name": "unit", "steps": [{"name": "Test"} | failed]}
    github["actions/jobs/50123456789/logs"] = "expected 4, got 0\n"
    model.script(call(("read_file", {"path": "add.sh"})), say("add.sh subtracts."))

    run = after("5m")

    assert all(text in model.requests[0].prompt for text in ("Subtract", "unit", "got 0"))
    assert "$1 - $2" in run.tool_calls[0].result
    assert [each.text for each in wb.inbox()] == ["add.sh subtracts."]


def test_a_pull_request_is_reviewed_once_it_is_no_draft(wb, model, github, applied, after):
    github["pulls"] = []
    applied("review-pr")
    assert wb.run("review-pr.md").diagnostic.code == "context-empty"
    wb.drain()
    github["pulls"] = [item(8, draft=True), item(7, draft=False), item(6, state="closed")]
    github["pulls/7"], github["pulls/7.diff"] = item(7), "+rm -rf $HOME\n"
    model.script(say("#7: Needs changes."))

    assert after("5m").output == "#7: Needs changes."
    assert all(text in model.requests[0].prompt for text in ("Title 7", "+rm -rf $HOME"))


def test_a_comment_on_a_new_issue_is_posted_only_on_approval(
    cli, wb, model, github, after, processes, workspace
):
    mcp = processes.start(
        "", Path(__file__).with_name("github_mcp.py"), TOKEN, program=sys.executable
    )
    cli("new triage-issues")
    servers, ours = workspace / "github.mcp.json", f"http://127.0.0.1:{int(mcp.stdout.readline())}"
    servers.write_text(
        servers.read_text().replace("https://api.githubcopilot.com/mcp/", f"{ours}/mcp")
    )
    github["issues"] = [item(1)]
    wb.apply("triage-issues.md")
    wb.drain()
    github["issues"] = [item(3, pull_request={}), item(2), item(1)]
    github["issues/2"], github["issues/2/comments"] = item(2, body="2 + 2 gives 0"), []
    comment = {"owner": "acme", "repo": "shop", "issue_number": 2, "body": "Which version?"}
    model.script(call(("mcp__github__add_issue_comment", comment)), say("#2 is a bug."))

    run = after("5m")

    assert all(text in model.requests[0].prompt for text in ("2 + 2 gives 0", "#1 open: Title 1"))
    assert run.tool_calls[0].result.startswith("Held.")
    assert wb.approve(run.run_id).state == "approved"
    assert json.loads(mcp.finish(signal.SIGKILL).out) == [*comment.values()]
