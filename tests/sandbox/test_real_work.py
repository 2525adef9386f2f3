"""Ordinary work, with no `[sandbox]` table."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.scene import git, put
from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from watchbill.config.sandbox import Allowed
from watchbill.sandbox.planning import plan

PROJECT = Path(__file__).parents[2]
COMMIT = "echo 42 > answer && git diff --stat && git commit -qam Fix && git log --format=%s"


@pytest.fixture
def repository(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    put(workspace / "answer", "41\n")
    git("init", "--quiet", "--initial-branch", "main")
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    put(workspace / ".env", "NAME=value")
    return workspace


def test_git_works_in_place_and_passes_over_what_is_hidden(backend, confined, repository):
    done = confined(f"git add --all && {COMMIT}")

    assert (done.exit_code, done.stdout.split("\n")[-3:]) == (0, ["Fix", "Start", ""])
    assert git("ls-files") == "answer"


def test_uv_is_told_not_to_sync_where_it_cannot(backend, confined):
    assert confined("echo $UV_NO_SYNC").stdout == "1\n"
    assert confined("echo $UV_NO_SYNC", network=["example.com"]).stdout == "\n"


def test_git_works_with_a_clean_environment(backend, confined, repository):
    assert confined('env -i PATH="$PATH" git log --format=%s').stdout == "Start\n"


def test_git_works_in_a_subfolder_and_what_lies_beside_it_stays_out_of_reach(
    backend, confined, repository, home
):
    for name in ("app/answer", "other/part", ".gitignore"):
        os.utime(put(repository / name, "*.log\n"), (0, 0))
    os.utime(repository / "answer", (0, 0))
    git("add", "app", "other", ".gitignore", "answer")
    git("commit", "--quiet", "--message", "More")
    put(repository / "other/key", "<key>")
    put(repository / "app/.env", "<key>")
    meddling = "cat .env ../other/key; echo >> ../other/part; git config alias.x y"

    done = confined(
        f"touch new a.log; git add . && {COMMIT}; {meddling}",
        reach=plan(Allowed(), repository / "app", home),
    )

    assert done.stdout.split("\n")[-4:] == ["Fix", "More", "Start", ""], done.stderr
    assert git("show", "--name-only", "--format=").split() == ["app/answer", "app/new"]
    assert git("status", "--short").split() == ["??", ".env", "??", "app/.env", "??", "other/key"]
    assert "alias" not in (repository / ".git/config").read_text()


def test_in_a_worktree_the_agent_commits_and_cannot_move_the_owners_branches(
    backend, wb, model, configure, repository
):
    configure(provider(model))
    before = git("rev-parse", "main")
    meddling = f"git branch -f main; echo $(git rev-parse HEAD) > {repository}/.git/refs/heads/main"
    model.script(call(("shell", {"command": f"{COMMIT}; {meddling}; touch late"})), say("Done."))

    run = wb.run(agent(tools=["shell"], isolate="worktree", verify="git log | grep Fix"))

    assert (run.status, git("rev-parse", "main")) == ("succeeded", before)
    assert git("log", "--format=%s", run.branch.name).split("\n")[1:] == ["Fix", "Start"]
    assert git("ls-tree", "--name-only", run.branch.name) == "answer\nlate"
    assert list((repository.parent / "cache/watchbill/worktrees").iterdir()) == []


def test_everyday_commands_behave_as_they_do_outside(backend, confined, repository):
    script = """
        umask 027; mkdir -p a/b; echo one > a/b/f; ln -s f a/b/l; ln a/b/f a/h; chmod +x a/h
        touch -t 200001010000 a/h; cp -pR a c; tar cf - c | (cd $TMPDIR && tar xf -); mv c/b c/d
        mkfifo p; (echo two > p &); cat p; ln -s made dangling; echo three > dangling; cat made
        echo four > /dev/stdout; cat c/d/l $TMPDIR/c/h; ls -l c/h | cut -c1-10
        find c -mtime +99 -type f | sort
        (set -C; echo > made) 2>/dev/null || echo exists; rm -r a c p made dangling; ls
    """

    inside = confined(script)

    outside = subprocess.run(
        script, shell=True, capture_output=True, text=True, env={"TMPDIR": str(repository.parent)}
    )
    assert (inside.stdout, inside.stderr) == (outside.stdout, "")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux keeps semaphores in files.")
def test_processes_share_locks_and_memory_that_are_private(backend, confined, workspace, home):
    name = f"test-{os.getpid()}"
    program = f"""if True:
        import _posixshmem, multiprocessing, os
        multiprocessing.get_context("fork").Lock()
        os.write(_posixshmem.shm_open("/{name}", os.O_CREAT | os.O_RDWR), b"shared")
        print(os.read(_posixshmem.shm_open("/{name}", os.O_RDWR), 9).decode())
    """
    reach = plan(Allowed(read=(sys.prefix, sys.base_prefix)), workspace, home, worktree=workspace)

    done = confined(f"{sys.executable} -c '{program}'", reach=reach)

    assert (done.stdout, Path("/dev/shm", name).exists()) == ("shared\n", False), done.stderr


@pytest.mark.slow
def test_a_c_build_and_a_node_projects_tests(backend, confined, repository):
    put(repository / "main.c", '#include <stdio.h>\nint main(void) { puts("built"); }')
    put(repository / "Makefile", "check: main\n\t./main\n")
    put(repository / "package.json", json.dumps({"scripts": {"test": "node --test"}}))
    put(
        repository / "serve.test.js",
        """require("node:test")("serves itself", async () => {
          const server = require("node:http").createServer((_, reply) => reply.end("up"));
          await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
          const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
          require("node:assert").equal(await reply.text(), "up");
          server.closeAllConnections();
          server.close();
        });""",
    )

    done = confined("make -s check && npm test")

    assert (done.exit_code, "built" in done.stdout, "pass 1" in done.stdout) == (0, True, True)


@pytest.mark.slow
def test_this_projects_own_tests_from_its_virtual_environment(backend, confined, home):
    """The last of these would start sandboxes of their own, and are skipped."""
    chosen = "tests/policy/test_budgets.py tests/agents/tools/test_fetch_url.py"
    chosen += " tests/base/test_secrets.py"
    command = f"{sys.executable} -m pytest -qx -p no:cacheprovider {chosen}"

    done = confined(command, reach=plan(Allowed(), PROJECT, home))

    assert done.exit_code == 0, done.stdout + done.stderr
