"""What would later run outside is refused in the owner's folder, by whatever way it is made."""

import os
from pathlib import Path

import pytest

from tests.sandbox.scene import PYTHON, git, put, python
from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from watchbill.agents.tools.mcp_start_folder import kept_apart
from watchbill.base.errors import BadInput
from watchbill.config.agents import McpServer
from watchbill.config.sandbox import Allowed
from watchbill.sandbox.planning import plan

REFUSED = [
    "echo x > a/.envrc",
    "mkdir a/.CLAUDE",
    "echo x > plain; mv plain a/.mcp.json",
    "ln plain a/.envrc",
    "ln -s .. a/.codex",
    "ln -s a/.envrc dangling; echo x > dangling",
    "cd a; echo x > /proc/self/cwd/.envrc",
    "mv node_modules/package a/package",
    "mv node_modules shown",
    "mkdir $TMPDIR/t; echo x > $TMPDIR/t/.envrc; mv $TMPDIR/t a/t",
    "git init -q a",
    "git init -q --bare bare",
    "git init -q node_modules/package",
    "echo 'gitdir: ../store' > a/.git",
    "echo .. > .git/commondir",
    "mkdir -p .git/modules/new; echo x > .git/modules/new/config",
    "echo x > fixture/hooks/pre-push",
    "echo x > shared.json",
    "echo x > jobs/new.toml",
    "echo x >> jobs/README.md",
    "mv jobs old-jobs",
    "unshare -Urm mount --bind .git a",
]
ALLOWED = [
    "git checkout -qb hooks/config && git commit -qm More --allow-empty && git gc -q",
    "git -C fixture symbolic-ref HEAD refs/heads/other",
    "echo x > node_modules/package/.mcp.json && mv node_modules/package node_modules/renamed",
    "mkdir -p b/head && echo x > b/head/notes.md && mv b c",
    python("import os; os.rename('plain', 'jobs/notes.txt')"),
    "git clone -q . $TMPDIR/clone && git -C $TMPDIR/clone config alias.x y",
]


@pytest.fixture(autouse=True)
def _python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(PYTHON.parent), prepend=os.pathsep)


def test_no_way_of_making_a_protected_name_works_and_ordinary_work_does(
    backend, confined, workspace
):
    git("init", "--quiet")
    git("init", "--quiet", "--bare", "fixture")
    for name in ("a/file", "node_modules/package/.envrc", "jobs/README.md", ".claude/notes"):
        put(workspace / name)
    put(workspace / "jobs/one.toml", 'id = "one"\nprompt = "Go."\n')
    (workspace / ".claude/settings.json").symlink_to(put(workspace / "shared.json"))
    probes = [*REFUSED, *ALLOWED]

    done = confined("\n".join(f"({probe}) >&2 && echo {n}" for n, probe in enumerate(probes)))

    assert [probes[int(n)] for n in done.stdout.split()] == ALLOWED, done.stderr
    assert [str(path.parent.name) for path in workspace.rglob(".envrc")] == ["renamed"]


def test_a_link_that_is_swapped_during_a_write_leads_nowhere_protected(
    backend, confined, workspace
):
    settings = put(workspace / ".claude/settings.json", "{}")
    (workspace / "plain").mkdir()
    racing = """
import os
os.symlink("plain", "way")
if not os.fork():
    while True:
        for target in (".claude", "plain"):
            os.symlink(target, "next")
            os.rename("next", "way")
for _ in range(200):
    try:
        open("way/settings.json", "w").write("changed")
    except OSError:
        pass
"""

    confined(python(racing))

    assert (settings.read_text(), (workspace / "plain/settings.json").exists()) == ("{}", True)


def test_the_broker_of_bubblewrap_gives_nothing_of_the_machine(backend, confined, tmp_path):
    if backend != "bubblewrap":
        pytest.skip("Only it has a /proc and terminals of its own.")
    outside = put(tmp_path / "outside")
    ways = [f"/proc/self/../..{outside}", f"/proc/{os.getpid()}/root{outside}", f"../..{outside}"]
    terminal = python("import pty; pty.spawn(['sh', '-c', 'echo own > /dev/tty'])")

    done = confined("".join(f"echo x > {way}; " for way in ways) + terminal)

    assert (outside.read_text(), done.stdout.strip()) == ("", "own")


def test_a_folder_is_not_applied_with_a_job_that_a_run_wrote(wb, model, configure, workspace):
    configure(provider(model))
    job = "---\nschedule: daily\nbudget: shared\ncommand: date\n---\n"
    put(workspace / "owners.md", job)
    writes = [("write_file", {"path": name, "content": job}) for name in ("new.md", "new.txt")]
    model.script(call(*writes), say("Done."))
    wb.run(agent(tools=["write_file"]))

    with pytest.raises(BadInput, match=r"A run wrote \S*/new\.md\."):
        wb.apply(workspace)

    wb.apply(workspace / "new.md")
    assert sorted(each.id for each in wb.apply(workspace)) == ["new", "owners"]


FILES = {
    "tools/a.py": "",
    "tools/plain": "",
    "top.py": "import near",
    "near.py": "from lib import part",
    "lib/part.py": "",
    "run.sh": "python3 tools/a.py",
    "web/server.js": "require('../common/db')",
    "common/db.js": "",
    "Makefile": "",
    ".venv/pyvenv.cfg": "",
    ".venv/bin/server": "",
}
BESIDE_A = "tools/a.py tools/json.py tools/new/deep/b.py tools/__pycache__/a.pyc"
AT_THE_TOP = "top.py json.py json/__init__.py tools/json.py lib/part.py"
OF_NODE = "node_modules/x/data package.json"
PROBED = f"""
    {BESIDE_A} {AT_THE_TOP} {OF_NODE} tools/plain tools/state.json run.sh web/server.js web/new.js
    common/db.js Makefile .npmrc .venv/lib/x.pth uv.lock src/app.py notes.txt
""".split()


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("python3 tools/a.py notes.txt", BESIDE_A),
        ('"$WATCHBILL_WORKSPACE"/tools/a.py', BESIDE_A),
        ("sh run.sh", f"run.sh {BESIDE_A}"),
        ("cat notes.txt | sh tools/plain", "tools/plain"),
        ('cd tools && echo "$(bash plain)"', "tools/plain"),
        ("python3 top.py", "top.py json.py json/__init__.py lib/part.py"),
        ("python3 -m tools.a < notes.txt", f"{BESIDE_A} top.py json.py json/__init__.py"),
        ("node web/server", f"web/server.js web/new.js common/db.js {OF_NODE}"),
        ("npx -y some-server .", f"{OF_NODE} .npmrc"),
        ("uv run server", ".venv/lib/x.pth uv.lock"),
        (".venv/bin/server", ".venv/lib/x.pth"),
        ("wc -l tools/a.py", "tools/a.py"),
        ("python3 -P -m installed", ""),
        ("make report", "Makefile"),
        ("git log | grep -c go", ""),
    ],
)
def test_what_a_command_outside_would_load_is_read_only(workspace, home, command, kept):
    for name, text in FILES.items():
        put(workspace / name, text, 0o755 if "bin" in name else 0o644)

    reach = plan(Allowed(), workspace, home, commands_outside=[command])

    assert {name for name in PROBED if reach.access(workspace / name) != "write"} == {*kept.split()}


@pytest.mark.parametrize(
    ("written", "started"),
    [
        ("mcp-server-git --repository .", "agents: mcp-server-git --repository ."),
        ("npx -y server-filesystem .", "owners: npx -y server-filesystem agents"),
        ("uvx --from . server ${PWD}", "owners: uvx --from . server agents"),
        ("node --no-warnings ${PWD}", "owners: node --no-warnings owners"),
        ("python3 removed.py", "owners: python3 removed.py"),
    ],
)
def test_a_server_takes_its_code_from_the_owners_folder_and_works_on_the_agents(
    tmp_path, written, started
):
    put(tmp_path / "owners/removed.py")
    (tmp_path / "agents").mkdir()
    command, *args = written.split()

    server = kept_apart(
        McpServer(command=command, args=args), tmp_path / "owners", tmp_path / "agents"
    )

    words = " ".join([server.command, *server.args]).replace(f"{tmp_path}/", "")
    assert f"{Path(server.cwd or 'agents').name}: {words}" == started
