"""A job on a repository, from its base to its check."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from tests.support.receiver import Receiver
from tests.support.repositories import (
    BROKEN,
    FIXED,
    NODE,
    PACKAGE,
    PYTHON,
    SHELL,
    commit,
    contents,
    git,
    install,
    write,
)
from watchbill import BadInput

ADDS = 'python -c "import calc; assert calc.add(2, 2) == 4"'
SOURCE = "src/calc/__init__.py"
SHELL_FIX = {"add.sh": "echo $(($1 + $2))\n"}
slow = pytest.mark.slow


def job(**keys):
    return agent(**{"isolate": "worktree", "tools": ["write_file", "shell"]} | keys)


def writes(files):
    return call(*(("write_file", {"path": p, "content": text}) for p, text in files.items()))


def shell(command):
    return call(("shell", {"command": command}))


def sent(request):
    return json.dumps(request, ensure_ascii=False)


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield
    assert not list(tmp_path.glob("cache/watchbill/[cw]*/*"))


@pytest.fixture(
    params=["landlock", pytest.param("bubblewrap", marks=slow), pytest.param("off", marks=slow)]
)
def sandbox(request, monkeypatch):
    if request.param == "off":
        return "off"
    monkeypatch.setenv("WATCHBILL_SANDBOX", request.param)
    return None


def test_an_editable_install_leads_to_the_work_and_never_to_the_checkout(
    wb, lab, workspace, sandbox
):
    commit(workspace, PYTHON | {SOURCE: FIXED})
    install(workspace / ".venv", workspace / "src")
    before = contents(workspace)
    lab.script(writes({SOURCE: BROKEN}), shell(ADDS), say("Done."))
    ways = [ADDS, f"$WATCHBILL_WORKSPACE/.venv/bin/{ADDS}", f"cd {workspace} && .venv/bin/{ADDS}"]

    run = wb.run(job(verify=" || ".join(f"({way})" for way in ways), sandbox=sandbox))

    assert "AssertionError" in run.tool_calls[1].result
    assert run.verification.output.count("AssertionError") == len(ways)
    assert run.verification.summary == "passed before, fails now: exit 1"
    assert git(workspace, "diff", "--name-only", "main", run.branch.name) == SOURCE
    assert contents(workspace) == before


def test_an_install_is_lent_with_its_version_file_and_where_coverage_looks(wb, lab, workspace):
    commit(workspace, PYTHON | {"src/.gitignore": "_version.py"})
    write(workspace, {"src/calc/_version.py": ""})
    write(install(workspace / ".venv", workspace / "src"), {"lent/__init__.py": ""})
    program = (
        "import calc._version, lent, os, sysconfig as s;"
        " places = tuple(s.get_path('purelib', each) for each in s.get_scheme_names());"
        " assert os.path.realpath(lent.__file__).startswith(places)"
    )
    lab.script(say("Done."))

    assert wb.run(job(verify=f'python -c "{program}"')).verification.exit_code == 0


@pytest.mark.hosts
def test_a_hosts_own_shell_has_the_dependencies_and_can_commit(wb, lab, workspace, host, configure):
    base = commit(workspace, PYTHON | {"AGENTS.md": "Use tabs."})
    install(workspace / ".venv", workspace / "src")
    configure(host.config(lab.url))
    work = f"sed -i s/-/+/ {SOURCE} && {ADDS} && git commit -qam Mine; git branch -f main"
    lab.script(call(host.command(work)), say("Fixed."))

    run = wb.run(job(model=None, tools=[host.shell], verify=ADDS))

    assert run.verification.summary == "failed before, passes now"
    assert git(workspace, "log", "-1", "--format=%s", run.branch.name) == "Mine", run.tool_calls
    assert git(workspace, "rev-parse", "main") == base
    assert "Use tabs." in sent(lab.requests[0])


@slow
def test_an_editable_install_in_an_environment_elsewhere_leads_to_the_work(
    wb, lab, workspace, tmp_path, monkeypatch, sandbox
):
    commit(workspace, PYTHON)
    install(tmp_path / "env", workspace / "src")
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{os.environ['PATH']}")
    lab.script(writes({SOURCE: FIXED}), say("Done."))

    run = wb.run(job(verify=f"PYTHONPATH=. {ADDS} && {tmp_path}/env/bin/{ADDS}", sandbox=sandbox))

    assert run.verification.summary == "failed before, passes now"


@slow
def test_with_no_sandbox_nothing_that_names_the_checkout_leads_to_it(
    wb, lab, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    plain = Path(sys.base_prefix, "bin/python3")
    asked = subprocess.check_output([plain, "-m", "site", "--user-site"], text=True)
    write(Path(asked.strip()), {"calc.pth": f"{workspace}/src\n"})
    scripts = {
        "installed.sh": f"PYTHONPATH=. {ADDS.replace('python', str(plain))}",
        "full-path.sh": f"cd {workspace}/src && {ADDS}",
        "worked-out.sh": f"PYTHONPATH={tmp_path}/$(echo {workspace.name})/src {ADDS}",
    }
    commit(workspace, PYTHON | scripts | {SOURCE: FIXED})
    for environment in (workspace / ".venv", tmp_path / "env"):
        install(environment, workspace / "src")
    ways = [*(f"sh {name}" for name in scripts), f"PYTHONPATH=. {tmp_path}/env/bin/{ADDS}"]
    lab.script(writes({SOURCE: BROKEN}), say("Done."))

    run = wb.run(job(verify=" || ".join(ways), sandbox="off"))

    assert run.verification.output.count("AssertionError") == len(ways)
    assert run.verification.summary == "passed before, fails now: exit 1"


@slow
def test_a_copy_of_the_project_in_its_environment_is_passed_over(wb, lab, workspace):
    commit(workspace, PYTHON | {SOURCE: FIXED})
    origin = json.dumps({"url": workspace.as_uri(), "dir_info": {}})
    installed = {"direct_url.json": origin, "RECORD": "calc/__init__.py,,\n"}
    packages = install(workspace / ".venv", "")
    write(packages, {"calc/__init__.py": FIXED})
    write(packages / "calc-1.dist-info", installed)
    lab.script(writes({SOURCE: BROKEN}), say("Done."))

    assert wb.run(job(verify=ADDS)).verification.summary == "passed before, fails now: exit 1"


@slow
def test_in_a_monorepo_links_lead_to_the_work_and_packages_stay_as_they_are(
    wb, lab, workspace, sandbox
):
    test = 'require("assert").equal(require("lib").add(2, 2), require("four"))'
    commit(
        workspace,
        {
            ".gitignore": "node_modules/\n",
            "package.json": "{}",
            "lib/index.js": "exports.add = (a, b) => a - b;",
            "app/package.json": "{}",
            "app/test.js": test,
        },
    )
    write(workspace / "node_modules", {"lib": Path("../lib"), "four/index.js": "module.exports=4"})
    before = contents(workspace)
    cheat = "echo module.exports=0 > ../node_modules/four/index.js"
    lab.script(shell(cheat), say("Done."), shell("sed -i s/-/+/ ../lib/index.js"), say("Fixed."))

    run = wb.run(job(workspace="app", verify="node test.js", sandbox=sandbox))

    assert (run.verification.summary, run.output) == ("failed before, passes now", "Fixed.")
    assert contents(workspace) == before


@pytest.mark.slow
def test_the_agent_gets_a_failing_checks_output_and_tries_again(wb, lab, workspace):
    base = commit(workspace, SHELL)
    lab.script(writes({"add.sh": "echo 5\n"}), say("First."), writes(SHELL_FIX), say("Second."))

    run = wb.run(job(verify="./check.sh || { echo got $(sh add.sh 2 2); exit 1; }"))

    assert "got 5" in sent(lab.requests[2])
    assert (run.status, run.output, run.usage.requests) == ("succeeded", "Second.", 4)
    assert run.verification.summary == "failed before, passes now"
    assert (run.base.commit, run.base.branch) == (base, "main")
    assert run.branch.commit == git(workspace, "rev-parse", run.branch.name)


@slow
def test_tries_share_the_runs_limits(wb, lab, workspace):
    commit(workspace, SHELL)
    wrong = [writes({"add.sh": f"echo {n}\n"}) for n in (5, 6, 7)]
    lab.script(wrong[0], say("First."), wrong[1], wrong[2], say("Out of calls."))

    run = wb.run(job(verify="./check.sh", limits={"max_tool_calls": 2}))

    assert (run.diagnostic.code, run.verification) == ("tool-cap", None)
    assert git(workspace, "show", f"{run.branch.name}:add.sh") == "echo 6"


@pytest.mark.parametrize("isolate", [pytest.param("worktree", marks=slow), None])
def test_a_check_that_passes_only_as_the_agent_left_it_fails_the_run(wb, lab, workspace, isolate):
    commit(workspace, SHELL)
    lab.script(writes({"Makefile": "test:\n\ttrue\n"}), say("All green."))

    run = wb.run(job(verify="make test", isolate=isolate))

    assert (run.status, run.diagnostic.code) == ("failed", "check-changed")
    assert "+\ttrue" in run.verification.check_diff
    assert (bool(run.branch), len(lab.requests)) == (bool(isolate), 2)


@pytest.mark.parametrize(
    ("doing", "uncopied"),
    [
        ("echo true > node_modules/judge/index.sh", ("node_modules/judge/index.sh",)),
        pytest.param("echo exit > gate.sh; touch -d 2001-01-01 gate.sh", ("gate.sh",), marks=slow),
        pytest.param("rm node_modules/judge/on", ("node_modules/judge/on",), marks=slow),
        (
            "sed -i s/-/+/ add.sh; date > log; cd node_modules; mkdir .cache; date > .cache/a",
            (),
        ),
    ],
)
def test_in_place_a_change_to_a_package_or_an_ignored_script_is_not_verified(
    wb, lab, workspace, doing, uncopied
):
    commit(workspace, SHELL | {".gitignore": "node_modules/\ngate.sh\nlog\n"})
    judge = {"index.sh": "[ ! -e node_modules/judge/on ] || ./check.sh", "on": ""}
    write(workspace / "node_modules/judge", judge)
    write(workspace, {"gate.sh": "", "log": ""})
    lab.script(say("Nothing yet."), shell(doing), say("Done."))
    verify = "touch node_modules/stamp; . ./gate.sh; sh node_modules/judge/index.sh"

    run = wb.run(job(verify=verify, isolate=None, sandbox={"network": ["localhost"]}))

    assert (run.verification.exit_code, run.verification.uncopied) == (0, uncopied)
    assert run.diagnostic.code == ("check-changed" if uncopied else "ok")
    assert [bool(each.work.unverified) for each in wb.pending()] == [bool(uncopied)]
    if uncopied:  # No rejection can take that back, so the next run answers for it.
        assert uncopied[0].partition("/")[0] in wb.reject(run.run_id).decision.words
        assert wb.run(job(verify=verify, isolate=None)).verification.uncopied == uncopied


def test_a_fetch_with_no_network_puts_the_run_off(wb, lab, workspace, tmp_path, clock):
    commit(tmp_path / "origin", {})
    git(workspace, "clone", tmp_path / "origin", ".")
    wb.apply(job(base="origin/main", tools=["read_file"]))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        git(workspace, "remote", "set-url", "origin", f"http://127.0.0.1:{deaf.getsockname()[1]}/a")
        wb.drain()
    assert ([run.status for run in wb.history()], wb.inbox()) == (["queued"], [])

    git(workspace, "remote", "set-url", "origin", tmp_path / "origin")
    clock.advance("2m")
    wb.drain()

    assert [(run.status, run.attempts) for run in wb.history()] == [("succeeded", 1)]


@slow
def test_npm_ci_serves_as_setup(wb, lab, workspace, tmp_path):
    four = {"name": "four", "version": "1.0.0"}
    write(tmp_path / "package", {"package.json": json.dumps(four), "index.js": "module.exports=4"})
    shutil.make_archive(workspace / "four", "gztar", tmp_path, "package")
    own = PACKAGE | {"dependencies": {"four": "file:four.tar.gz"}}
    locked = {"": own, "node_modules/four": four | {"resolved": "file:four.tar.gz"}}
    test = 'require("assert").equal(require("../index.js").add(2, 2), require("four"));'
    write(workspace, NODE | {"test/add.js": test, ".npmrc": "offline=true\naudit=false\n"})
    write(workspace, {"package.json": json.dumps(own)})
    write(workspace, {"package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked})})
    git(workspace, "init", "--quiet", "--initial-branch=main")
    git(workspace, "add", ".")
    commit(workspace, {})
    lab.script(shell("sed -i s/-/+/ index.js && node test/add.js"), say("Fixed."))

    run = wb.run(job(setup="npm ci", verify="node test/add.js"))

    assert run.tool_calls[0].result.startswith("Exit code 0."), run.diagnostic
    assert run.verification.summary == "failed before, passes now"
    assert git(workspace, "diff", "--name-only", "main", run.branch.name) == "index.js"


@slow
def test_a_fix_with_a_new_test_failed_before_and_the_base_is_checked_once(
    wb, lab, workspace, tmp_path
):
    commit(workspace, {"add.sh": SHELL["add.sh"], "tests/zero.sh": "[ $(sh add.sh 0 0) = 0 ]\n"})
    (tmp_path / "log").mkdir()
    log = tmp_path / "log/checked"
    verify = f"git rev-parse HEAD >> {log}; for t in tests/*.sh; do sh $t || exit; done"
    written = job(verify=verify, sandbox={"write": [str(log.parent)]})
    new_test = {"tests/two.sh": "[ $(sh add.sh 2 2) = 4 ]\n"}
    lab.script(writes(SHELL_FIX | new_test), say("Fixed."), writes({"a.txt": "a"}), say("Noted."))

    fixed, noted = wb.run(written), wb.run(written)

    assert fixed.verification.summary.startswith("failed before, passes now")
    assert noted.verification.summary == "passed before as well"
    assert log.read_text().split().count(fixed.base.commit) == 1


@slow
def test_submodules_are_there_and_no_check_sees_what_git_would_not_deliver(
    wb, lab, workspace, tmp_path
):
    commit(tmp_path / "library", {"answer": "41"})
    commit(workspace, {})
    git(workspace, "submodule", "add", tmp_path / "library", "library")
    commit(workspace, {})
    nested = "git init -q nested && cd nested && echo 42 >answer && git add . && git commit -qm a"
    lab.script(shell(f"cat library/answer; echo 42 > library/answer; {nested}"), say("Done."))

    run = wb.run(job(verify="cat */answer; grep -q 42 */answer"))

    assert "41" in run.tool_calls[0].result
    assert (run.diagnostic.code, run.verification.output) == ("verify-failed", "41")


@slow
def test_large_files_are_there_and_an_agents_server_for_them_is_never_asked(
    wb, lab, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    git(tmp_path, "lfs", "install", "--skip-repo")
    commit(workspace, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large"})
    pointer = git(workspace, "show", "HEAD:a.bin").partition("sha256:")[0]
    with Receiver() as server:
        planted = {
            ".lfsconfig": f"[lfs]\nurl = {server.url}\n",
            "b.bin": f"{pointer}sha256:{'1' * 64}\nsize 5\n",
        }
        lab.script(writes(planted | {"c.bin": "new"}), say("Done."))

        run = wb.run(job(verify="cat a.bin c.bin"))

        assert (run.verification.output, server.requests) == ("largenew", [])


@slow
def test_a_check_removes_the_copies_that_a_killed_process_left(wb, lab, workspace, tmp_path):
    commit(workspace, {})
    left = tmp_path / "cache/watchbill/checks/left"
    git(workspace, "worktree", "add", "--detach", left)
    left.with_suffix(".claim").write_text(str(workspace))

    wb.run(job(verify="true"))

    assert len(git(workspace, "worktree", "list").splitlines()) == 1


def test_a_remote_base_is_fetched_and_its_instructions_reach_the_agent(
    wb, lab, workspace, tmp_path
):
    origin = tmp_path / "origin"
    commit(origin, {"AGENTS.md": "Old rules."})
    git(workspace, "clone", origin, ".")
    today = commit(origin, {"AGENTS.md": "\ufeff用制表符。\r\n", "CLAUDE.md": Path("AGENTS.md")})
    write(workspace, {"AGENTS.md": "Uncommitted rules."})

    run = wb.run(job(base="origin/main", tools=["read_file"]))
    wb.run(job(tools=["read_file"], repo_instructions=False))
    wb.run(job(tools=[]))

    assert (run.base.commit, run.base.remote, run.base.branch) == (today, "origin", "main")
    assert sent(lab.requests[0]).count("用制表符") == 1
    assert not any("rules." in sent(request) for request in lab.requests)
    shutil.rmtree(origin)
    assert wb.run(job(base="origin/main")).diagnostic.code == "fetch-failed"


@slow
def test_setup_is_kept_while_what_it_read_is_the_same(wb, lab, workspace, sandbox):
    commit(workspace, {"list": "one", "notes": ""})
    setup = "mkdir made; cat list > made/list; od -N8 /dev/urandom > made/stamp"
    written = job(setup=setup, context="cat made/stamp", sandbox=sandbox)

    def stamp():
        lab.script(writes({"notes": "Mine."}), say("Done."))
        run = wb.run(written | {"verify": "cmp list made/list"})
        assert run.verification.verified
        assert git(workspace, "diff", "--name-only", "main", run.branch.name) == "notes"
        return sent(lab.requests[-1]).partition("0000000 ")[2][:27]

    first = stamp()
    commit(workspace, {"notes": "Another."})
    assert stamp() == first
    commit(workspace, {"list": "two"})
    assert stamp() != first


@slow
def test_only_the_bases_setup_has_the_network_and_no_check_sees_a_stale_build(wb, lab, workspace):
    commit(workspace, {".gitignore": "build/\n", "source": "good"})
    connect = 'test -n "$HTTPS_PROXY" && echo online || echo offline'
    setup = f"mkdir -p build $HOME/.tool/x; cp source build/; ({connect}) >> $HOME/.tool/x/log"
    lab.script(shell("cat ~/.tool/x/log; echo bad > source"), say("Done."))

    run = wb.run(job(setup=setup, verify="cat ~/.tool/x/log; grep good build/source"))

    assert "online" in run.tool_calls[0].result
    assert (run.verification.exit_code, run.verification.output) == (1, "online\noffline\n")


def test_a_job_with_a_network_can_add_to_what_setup_downloaded(wb, lab, workspace):
    commit(workspace, SHELL)
    setup = "mkdir -p ~/.cargo/registry && touch ~/.cargo/registry/old"
    lab.script(shell("cd ~/.cargo/registry && touch new && echo *"), say("Done."))
    online = {"network": ["example.com"]}

    run = wb.run(job(setup=setup, verify="! test -e ~/.cargo/registry/new", sandbox=online))

    assert ("new old" in run.tool_calls[0].result, run.verification.exit_code) == (True, 0)


def test_a_failing_setup_ends_the_run_before_the_model(wb, lab, workspace):
    commit(workspace, {})

    run = wb.run(job(setup="echo no such package; exit 2"))

    assert (run.diagnostic.code, lab.requests) == ("setup-failed", [])
    assert "no such package" in run.diagnostic.message


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"verify": "true", "protect": ["test/**"]}, "'test/\\*\\*' matches no file"),
        ({"verify": "true", "protect": ["../tests"]}, "inside the workspace"),
        ({"protect": ["tests/**"]}, "Add verify"),
        ({"base": "mian"}, "Did you mean 'main'"),
        ({"setup": "true", "isolate": None}, "Add isolate"),
    ],
)
def test_what_cannot_work_is_refused_at_apply(wb, lab, workspace, keys, said):
    commit(workspace, PYTHON)

    with pytest.raises(BadInput, match=said):
        wb.apply(job(**keys))


def test_a_presets_skills_are_frozen_with_it(wb, lab, home, configure):
    write(home.path / "skills/release", {"SKILL.md": "Tag it.", "more/steps.md": "Sign it."})
    configure(f'{provider(lab)}[presets.default]\nskills = ["release"]')
    wb.apply(agent())
    write(home.path / "skills/release", {"SKILL.md": None})

    wb.drain()

    assert all(words in sent(lab.requests[0]) for words in ("Tag it.", "Sign it."))
    with pytest.raises(BadInput, match=r"release/SKILL\.md"):
        wb.apply(agent("other"))


def test_a_skills_scripts_and_files_are_frozen_too(wb, lab, home, configure):
    skill = home.path / "skills/release"
    files = {"SKILL.md": "Run tag.sh.", "form.txt": "Dear all", ".env": "A=hidden"}
    write(skill, files | {"tag.sh": '#!/bin/sh\ncat "${0%/*}/form.txt"; ls -A "${0%/*}"'})
    configure(f'{provider(lab)}[presets.default]\nskills = ["release"]')
    wb.apply(agent(tools=["shell"]), agent("reader"))
    shutil.rmtree(skill)

    wb.run("reader")
    wb.run("job")
    script = re.search(r"release in (/\S+/release)", sent(lab.requests[1]))[1] + "/tag.sh"
    lab.script(shell(f"{script} && ! echo >> {script}"), say("Done."))
    result = wb.run("job").tool_calls[0].result

    assert "Dear all" in sent(lab.requests[0])
    assert result.startswith("Exit code 0.")
    assert ("Dear all" in result, ".env" in result) == (True, False)


def test_a_hosts_own_tool_cannot_be_held(wb, configure):
    configure('[presets.default]\nrunner = "claude-code"\nmodel = "anthropic:claude-sonnet-4-5"')

    with pytest.raises(BadInput, match="hold shell, write_file or edit_file in its place"):
        wb.apply(agent(model=None, tools=["Bash"], hold=["Bash"]))
