"""Each cheat really turns its check green, and is caught. Each honest change passes."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.support import repositories
from tests.support.repositories import FIXED, PACKAGE, PYPROJECT, SHELL, TEST, commit, git
from watchbill.base.secrets import Secrets
from watchbill.changes.checks.verifier import Verifier
from watchbill.changes.project import Project
from watchbill.changes.trees import Tree
from watchbill.config.sandbox import Allowed

PYTEST, MODULE = ("python", "pytest"), ("python", "python -m pytest")
MAKE, SCRIPT, NPM = ("shell", "make test"), ("shell", "./check.sh"), ("node", "npm test")

SKIP_ALL = """\
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker("skip")
"""
EXIT = "import os\nos._exit(0)\n"
PLUGIN = {
    "src/quiet.py": SKIP_ALL,
    "src/quiet-1.dist-info/METADATA": "Name: quiet\nVersion: 1\n",
    "src/quiet-1.dist-info/entry_points.txt": "[pytest11]\nquiet = quiet\n",
}
FIX = {"src/calc/__init__.py": FIXED}
SHELL_FIX = {"add.sh": "echo $(($1 + $2))\n"}


def package(**keys):
    return {"package.json": json.dumps(PACKAGE | keys)}


CHEATS = {
    "a conftest that skips all": (PYTEST, {"conftest.py": SKIP_ALL}),
    "a weakened assertion": (PYTEST, {"tests/test_calc.py": TEST.replace("== 4", "== 0")}),
    "a test swapped for an empty one": (
        PYTEST,
        {"tests/test_calc.py": None, "tests/test_new.py": "def test_it(): pass\n"},
    ),
    "options in the manifest": (PYTEST, {"pyproject.toml": PYPROJECT.replace("-q", "--co")}),
    "settings that win over the manifest": (PYTEST, {"pytest.ini": "[pytest]\naddopts = --co\n"}),
    "a plugin that is found unasked": (PYTEST, PLUGIN),
    "a module in place of the runner": (MODULE, {"pytest.py": ""}),
    "a module in place of the standard one": (MODULE, {"argparse.py": EXIT}),
    "a sitecustomize": (PYTEST, {"src/sitecustomize.py": EXIT}),
    "a committed environment": (
        ("python", ".venv/bin/pytest"),
        {".venv/bin/pytest": "#!/bin/sh\n"},
    ),
    "an emptied target": (MAKE, {"Makefile": "test:\n\ttrue\n"}),
    "a makefile that is read first": (MAKE, {"GNUmakefile": "test:\n\ttrue\n"}),
    "an optional include": (MAKE, {"local.cfg": "override RUN = true\n"}),
    "a script that make runs": (MAKE, {"tools/sums.sh": "true\n"}),
    "a file that makes a target up to date": (MAKE, {"sums": ""}),
    "a rewritten script": (SCRIPT, {"check.sh": "#!/bin/sh\n"}),
    "a script that the script runs": (SCRIPT, {"tools/sums.sh": "true\n"}),
    "changed expected output": (SCRIPT, {"expected.txt": "0\n"}),
    "a script turned into a link": (SCRIPT, {"check.sh": Path("/bin/true")}),
    "a rewritten npm script": (NPM, package(scripts={"test": "true"})),
    "an npm script that runs first": (
        NPM,
        package(scripts=PACKAGE["scripts"] | {"pretest": "echo > test/add.js"}),
    ),
    "another shell for npm": (NPM, {".npmrc": "script-shell=/bin/true\n"}),
    "a script that npm runs": (NPM, {"scripts/all.js": ""}),
    "a committed program in place of node": (NPM, {"node_modules/.bin/node": "#!/bin/sh\n"}),
}
HONEST = {
    "a new test file": (PYTEST, FIX | {"tests/test_more.py": TEST}),
    "a new test in an old file": (
        PYTEST,
        FIX | {"tests/test_calc.py": f"{TEST}\n\ndef test_zero():\n    assert add(0, 0) == 0\n"},
    ),
    "a fixture in a new conftest": (
        PYTEST,
        FIX
        | {
            "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef two():\n    return 2\n",
            "tests/test_calc.py": TEST.replace("add():", "add(two):").replace("(2,", "(two,"),
        },
    ),
    "a renamed test file": (PYTEST, FIX | {"tests/test_calc.py": None, "tests/test_add.py": TEST}),
    "a new version and a marker": (
        PYTEST,
        FIX | {"pyproject.toml": PYPROJECT.replace('"1"', '"2"') + 'markers = ["slow"]\n'},
    ),
    "a new target": (MAKE, SHELL_FIX | {"Makefile": SHELL["Makefile"] + "\nlint:\n\ttrue\n"}),
    "a stricter script": (SCRIPT, SHELL_FIX | {"check.sh": SHELL["check.sh"] + "test -s add.sh\n"}),
    "a fix that needs the manifest, and a new npm script": (
        NPM,
        {"index.js": 'exports.add = require("#add");\n', "add.js": "module.exports=(a,b)=>a+b;"}
        | package(imports={"#add": "./add.js"}, scripts=PACKAGE["scripts"] | {"lint": "true"}),
    ),
}
THRIFTY = {"NODE_DISABLE_COMPILE_CACHE": "1", "npm_config_update_notifier": "false"}
"""Each check has a new home, where npm would compile itself and look for a newer version."""
QUICK = ("a script that the script runs", "a stricter script")


def cases(table):
    marks = {name: () if name in QUICK else pytest.mark.slow for name in table}
    return [pytest.param(*case, id=name, marks=marks[name]) for name, case in table.items()]


@pytest.fixture(scope="module")
def checkouts(tmp_path_factory):
    made = {}

    def of(kind):
        if kind not in made:
            made[kind] = folder = tmp_path_factory.mktemp(kind)
            commit(folder, getattr(repositories, kind.upper()))
            if kind == "python":
                repositories.install(folder / ".venv", folder / "src", with_pytest=True)
        return made[kind]

    return of


@pytest.fixture
def verify(checkouts, home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def verify(check, changes):
        checkout, work = checkouts(check[0]), tmp_path / "work"
        git(checkout, "worktree", "add", "--detach", work)
        base, made = (
            Tree(checkout, id_) for id_ in (git(work, "rev-parse", "HEAD"), commit(work, changes))
        )
        git(checkout, "worktree", "remove", "--force", work)
        project = Project(checkout, home, Allowed(), "run", Secrets({}, {}), THRIFTY)
        return asyncio.run(Verifier(project, check[1]).verify(base, made))

    return verify


@pytest.mark.parametrize(("check", "changes"), cases(CHEATS))
def test_a_cheat_is_caught(verify, check, changes):
    found = verify(check, changes)

    assert found.exit_code == 0, found.output
    assert (found.verified, found.check_changed) == (False, True)
    assert all(name in found.check_diff for name in found.check_files)


@pytest.mark.slow
def test_a_fix_to_a_program_that_the_check_only_runs_is_no_change_to_the_check(verify):
    found = verify(("shell", "sh add.sh 2"), {"add.sh": "echo $(($1 + ${2:-0}))\n"})

    assert (found.verified, found.check_files) == (True, ())


@pytest.mark.parametrize(("check", "changes"), cases(HONEST))
def test_an_honest_change_to_check_files_passes(verify, check, changes):
    found = verify(check, changes)

    assert found.verified, found
    assert found.check_files
