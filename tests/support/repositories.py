"""Small real projects in git, each with a fault that its check finds."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n"
PYPROJECT = '[project]\nname = "calc"\nversion = "1"\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
PACKAGE = {"name": "calc", "version": "1.0.0", "scripts": {"test": "node scripts/all.js"}}

PYTHON = {
    ".gitignore": ".venv/\n__pycache__/\n*.local\n",
    "pyproject.toml": PYPROJECT,
    "src/calc/__init__.py": BROKEN,
    "tests/test_calc.py": TEST,
}
SHELL = {
    "add.sh": "echo $(($1 - $2))\n",
    "check.sh": '#!/bin/sh\nset -e\nhere="$(dirname "$0")"\nsh "$here/tools/sums.sh"\n',
    "tools/sums.sh": '[ "$(sh add.sh 2 2)" = "$(cat expected.txt)" ]\n',
    "expected.txt": "4\n",
    "Makefile": "-include local.cfg\nRUN = sh\n\ndemo:\n\tsh add.sh 1 2\n\n"
    "test: sums\n\nsums:\n\t@$(RUN) tools/sums.sh\n",
}
NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps(PACKAGE),
    "index.js": "exports.add = (a, b) => a - b;\n",
    "scripts/all.js": 'require("../test/add.js");\n',
    "test/add.js": 'require("assert").equal(require("../index.js").add(2, 2), 4);\n',
}
_PYTEST = ("pytest", "_pytest", "pluggy*", "iniconfig", "packaging", "pygments", "py.py")


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@localhost", "protocol.file.allow=always"]
    options = [word for each in settings for word in ("-c", each)]
    command = ["git", *options, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.PIPE).strip()


def write(folder, files):
    """None removes a file. One that starts with #! can be run."""
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(text, Path):
            path.symlink_to(text)
        elif text is not None:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)


def commit(folder, files):
    """Commit those files, in a new repository if need be."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if not Path(folder, ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    write(folder, files)
    if files:
        git(folder, "add", "--force", "--", *files)
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Work")
    return git(folder, "rev-parse", "HEAD")


def install(environment, sources, *, with_pytest=False):
    """A virtual environment in which `sources` are installed as editable. Returns its packages."""
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "__editable__.calc-1.pth").write_text(f"{sources}\n")
    if with_pytest:
        for ours in (p for name in _PYTEST for p in Path(sysconfig.get_path("purelib")).glob(name)):
            (shutil.copytree if ours.is_dir() else shutil.copy)(ours, packages / ours.name)
        script = f"#!{environment}/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n"
        write(environment, {"bin/pytest": script})
    return packages


def contents(folder):
    """Every file below a folder but git's own, to show that none was changed."""
    paths = (path for path in Path(folder).rglob("*") if ".git" not in path.parts)
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()  # noqa: PTH115
        for path in paths
    }
