"""Which changed files count as check files."""

import json
from pathlib import Path

import pytest

from tests.support.repositories import commit
from watchbill.changes.checks import files
from watchbill.changes.trees import Tree

FILES = {
    "app.py": "",
    "cli.sh": "",
    "gate.py": "import app, check_rules\n",
    "check_rules.py": "",
    "steps.sh": "#!/bin/bash\nLIB=./lib.sh\n. $LIB\nfor f in parts/*.sh; do bash $f; done\n",
    "lib.sh": "",
    "parts/a.sh": "",
    "cases.csv": "",
    "Makefile": "PY ?= python3\nall:\n\t$(MAKE) -C web\nrun:\n\t$(PY) app.py\n",
    "web/Makefile": "all: ; npm run gate\n",
    "web/package.json": json.dumps({"scripts": {"gate": "node go.js", "start": "node main.js"}}),
    "web/go.js": "",
    "web/main.js": "",
    "tests/tool/main.py": "",
}
MAKEFILES = {"Makefile", "web/Makefile"}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """The base, and a commit in which every file but the manifest has changed."""
    folder = tmp_path_factory.mktemp("repository")
    changed = {name: f"{text}\n" for name, text in FILES.items()}
    return Tree(folder, commit(folder, FILES)), Tree(folder, commit(folder, changed))


@pytest.mark.parametrize(
    ("command", "protect", "expected"),
    [
        ("sh cli.sh | grep -q hello", [], set()),
        ('test "$(python app.py)" = 4', [], set()),
        ("python app.py > out.txt && grep 4 out.txt", [], set()),
        ("mypy app.py", ["*.csv"], {"cases.csv"}),
        ("sh cli.sh 2>&1 | tee log", [], {"cli.sh"}),
        ("sh cli.sh", ["!cli.sh"], set()),
        ("CI=1 timeout 60 uv run python -u gate.py", [], {"gate.py", "check_rules.py"}),
        ("python -m gate", [], {"gate.py", "check_rules.py"}),
        ("bash -ec './steps.sh'", [], {"steps.sh", "lib.sh", "parts/a.sh"}),
        ('"$WATCHBILL_WORKSPACE"/cli.sh', [], {"cli.sh"}),
        ("make -j 2", [], {"web/go.js"}),
        ("make run", [], {"app.py"}),
        ("cd web && yarn gate", [], {"web/go.js"}),
        ("npm --prefix web run gate", [], {"web/go.js"}),
        ("echo 'it is not closed", [], set()),
    ],
)
def test_scripts_that_judge_count_and_the_program_that_is_judged_does_not(
    trees, command, protect, expected
):
    found = files.as_at_base(command, protect, "", *trees)

    assert found.keys() == expected | MAKEFILES | {"tests/tool/main.py"}


APP = (
    "import sys\nfrom lib import add\nif len(sys.argv) != 2:\n    sys.exit(2)\nprint(add(2, tow))\n"
)
ALONE = "def add(a, b):\n    return a - b\nassert add(2, 2) == 4\n"
GATE = "import sys, lib\nwant = 4\nif lib.add(2, 2) != want:\n    sys.exit(1)\n"
TOOL = "#!/bin/sh\nset -e\n. ./more.sh\nsrot data.csv\n"


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "counts"),
    [
        ("app.py", APP, "tow", "2", False),
        ("app.py", ALONE, "a - b", "a + b", False),
        ("tool.sh", TOOL, "srot", "sort", False),
        ("tool.sh", "echo $((1 / 0))\n", "/", "+", False),
        ("app.py", APP, "print(add(2, tow))\n", "", True),
        ("app.py", APP, "print", "sys.exit(0)\nprint", True),
        ("app.py", ALONE, "== 4", "== 0", True),
        ("app.py", ALONE, "assert", "def never():\n    assert", True),
        ("app.py", GATE, "4", "0", True),
        ("app.py", "import lib\nlib.add(2, 2)\n", "lib.add", "print", True),
        ("tool.sh", TOOL, "csv", "csv || true", True),
        ("tool.sh", TOOL, "srot", "echo", True),
        ("tool.sh", TOOL, "/bin/sh\nset -e", "/bin/true\nset -e\nls", True),
        ("tool.sh", "pytest -q\n", "-q", "--co", True),
        ("tool.sh", "cargo build\n", "build", "help", True),
        ("tool.sh", "python lib.py 2\n", "2", "--help", True),
        ("tool.sh", "if grep -q bad data.csv; then\nexit 1\nfi\n", "bad", "worse", True),
    ],
)
@pytest.mark.slow
def test_a_program_whose_exit_code_counts_may_be_fixed_but_not_disarmed(
    tmp_path, name, text, old, new, counts
):
    check = "set -e\npython app.py 1\n./tool.sh\n"
    others = {"check.sh": check, "lib.py": "", "more.sh": "", "data.csv": ""}
    base = Tree(tmp_path, commit(tmp_path, others | {name: text}))
    work = base.but({name: base.store(text.replace(old, new))})

    assert list(files.as_at_base("sh check.sh", [], "", base, work)) == [name] * counts


def test_a_workspace_below_a_folder_of_tests_is_not_all_tests(trees):
    assert files.as_at_base("true", [], "tests/tool", *trees).keys() == MAKEFILES


def test_what_a_runners_settings_name_or_link_to_counts(tmp_path):
    named = ["src/plug/early.py", "support/db.py", "boot.js", "qa/a.py", "src/check_b.py", "c.ini"]
    settings = {
        "setup.cfg": "[tool:pytest]\naddopts = -p plug.early\ntestpaths =\n  src\n  qa\n"
        "python_files = check_*.py\n",
        "tests/conftest.py": 'pytest_plugins = [\n    "support.db",\n]\n',
        "package.json": json.dumps({"jest": {"setupFiles": ["<rootDir>/boot.js"]}}),
        "mypy.ini": Path("c.ini"),
    }
    everything = [*named, "src/plug/core.py"]
    base = Tree(tmp_path, commit(tmp_path, settings | dict.fromkeys(everything, "")))
    work = Tree(tmp_path, commit(tmp_path, dict.fromkeys(everything, "changed")))

    assert files.as_at_base("pytest", [], "", base, work).keys() == set(named)
