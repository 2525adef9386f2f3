"""The recipes that run on a schedule, from their slot to their result."""

import pytest

from tests.support.model_server import call, say
from tests.support.receiver import Answer, Receiver
from tests.support.repositories import SHELL, commit, git, write

FIX = {"add.sh": "echo $(($1 + $2))\n"}


def writes(files):
    return call(*(("write_file", {"path": p, "content": text}) for p, text in files.items()))


@pytest.mark.slow
def test_fix_tests_leaves_a_verified_branch_and_calls_no_model_while_they_pass(
    cli, wb, model, workspace, after
):
    commit(workspace, SHELL)
    cli("init")
    cli("new fix-tests")
    model.script(*[writes(FIX), say("The sum subtracted.")] * 2)
    assert cli.json("run fix-tests.md --dry-run")["status"] == "succeeded"
    assert git(workspace, "branch", "--format=%(refname:short)") == "main"
    wb.apply("fix-tests.md")

    run = after("1d")

    assert "The tests exited with 2" in model.requests[0].prompt
    assert run.verification.summary.startswith("failed before, passes now")
    assert git(workspace, "diff", "--name-only", "main", run.branch.name) == "add.sh"
    assert wb.approve(run.run_id).state == "approved"
    assert (after("1d").diagnostic.code, len(model.requests)) == ("context-empty", 4)


@pytest.mark.slow
def test_update_dependencies_is_checked_against_what_the_new_manifest_installs(
    model, workspace, applied, after
):
    def package(name, version):
        return {
            f"{name}/package.json": f'{{"name": "lib", "version": "{version}"}}',
            f"{name}/index.js": f'module.exports = "{version}";',
        }

    def manifest(folder):
        script = "node -p \\\"'lib ' + require('lib')\\\""
        needs = f'"dependencies": {{"lib": "file:{folder}"}}'
        return {"package.json": f'{{"scripts": {{"test": "{script}"}}, {needs}}}'}

    offline = {".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n"}
    commit(workspace, package("old", "1.0.0") | package("new", "1.1.0") | manifest("old"))
    commit(workspace, offline | {".gitignore": "node_modules\n"})
    applied("update-dependencies")
    model.script(writes(manifest("new")), say("lib: 1.0.0 -> 1.1.0"))

    run = after("7d")

    assert (run.status, "lib 1.1.0" in run.verification.output) == ("succeeded", True)
    assert git(workspace, "diff", "--name-only", "main", run.branch.name) == "package.json"


def test_update_docs_sees_each_commit_once(wb, model, workspace, applied, after, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    commit(workspace, {"README.md": "Use --loud.\n", "cli.py": "--verbose\n"})
    applied("update-docs")
    edit = {"path": "README.md", "old_text": "--loud", "new_text": "--verbose"}
    model.script(call(("edit_file", edit)), say("README.md named an old option."))

    run = after("7d")

    assert "cli.py" in model.requests[0].prompt
    assert git(workspace, "show", f"{run.branch.name}:README.md") == "Use --verbose."
    wb.reject(run.run_id)
    assert after("7d").diagnostic.code == "context-empty"


def test_the_digest_waits_for_a_first_commit(model, workspace, applied, after, monkeypatch):
    git(workspace, "init", "--quiet")
    applied("commit-digest")
    assert after("4d").diagnostic.code == "context-empty"
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    commit(workspace, {"news.txt": "a"})
    model.script(say("- Added news."))

    assert after("4d").output == "- Added news."
    assert "news.txt" in model.requests[0].prompt


def test_a_log_is_reported_only_when_it_has_news(wb, model, workspace, applied, after):
    write(workspace, {"my app.log": "started\n"})
    assert applied("watch 'my app.log'").id == "watch-my-app"
    model.script(say("ALL_CLEAR"), say("The disk is full."))

    after("1h")
    assert after("1h").diagnostic.code == "context-unchanged"
    write(workspace, {"my app.log": "started\nENOSPC\n"})
    after("1h")

    assert "ENOSPC" in model.requests[1].prompt
    assert [each.text for each in wb.inbox()] == ["The disk is full."]


def test_a_page_is_compared_with_the_note_of_the_last_look(wb, model, applied, after):
    with Receiver() as site:
        site.script(Answer(200, {"Content-Type": "text/html"}, b"<p>Version 2</p>"))
        applied(f"watch {site.url}")
        note = ("remember", {"name": "page", "text": "It is at version 2."})
        model.script(
            call(("fetch_url", {"url": site.url}), note), say("Version 2."), say("NO_CHANGE")
        )

        assert after("1d").tool_calls[0].result.strip() == "Version 2"
        after("1d")

    assert "It is at version 2." in model.requests[-1].prompt
    assert [each.text for each in wb.inbox()] == ["Version 2."]
