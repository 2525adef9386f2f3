"""`watchbill new`, and what it finds out about a repository."""

import shutil
from pathlib import Path

import pytest

from tests.support.repositories import NODE, PYTHON, SHELL, commit, git, write
from watchbill.automations.definitions.files import Text
from watchbill.install.recipes.repository import examine

UNITTEST = "import unittest\nclass A(unittest.TestCase): ..."
BUILT = {
    ".gitignore": "dist/",
    "package.json": '{"main": "dist/a.js", "scripts": {"build": "tsc", "test": "mocha"}}',
}
IN_VENV = {".venv/pyvenv.cfg": "", ".gitignore": ".venv\n*.so"}


def test_every_listed_recipe_applies_as_it_is_written(cli, wb, workspace):
    commit(workspace, PYTHON)
    (workspace / "任务 jobs").mkdir()
    names = [each["name"] for each in cli.json("new")]

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("任务 jobs")
        made = {name: cli.json("new", name) for name in names}

    applied = {each.id: each for each in wb.apply("任务 jobs")}
    assert sorted(applied) == sorted(names)
    shown = [Text(wb.as_file(name), workspace.parent, name) for name in names]
    assert {each.effect for each in wb.apply(*shown)} == {"unchanged"}
    assert applied["triage-issues"].definition.workspace == str(workspace)
    assert "no remote of this repository is there" in made["review-pr"]["notes"][0]


@pytest.mark.parametrize(
    ("files", "tests", "setup"),
    [
        (SHELL | PYTHON, "make test", None),
        (NODE | {"package-lock.json": "{}"}, "npm test", "npm ci"),
        (NODE | {"pnpm-lock.yaml": "", "node_modules/a": ""}, "pnpm test", None),
        ({"package.json": r'{"scripts": {"test": "echo \"Error: no test\""}}'}, None, None),
        (PYTHON | {"uv.lock": ""}, "python3 -m pytest -q", "uv sync --locked"),
        ({"tests/test_a.py": UNITTEST}, "python3 -m unittest discover -s tests", None),
        ({"Cargo.toml": ""}, "cargo test", "cargo fetch"),
        ({"test.sh": "#!/bin/sh"}, "./test.sh", None),
        ({"manage.py": "import django", "app/tests.py": ""}, "python3 manage.py test", None),
        (BUILT | {"test/a.js": "require('../dist/a')"}, "npm run build && npm test", None),
        (BUILT | {"a/b.spec.js": "import a from '..'"}, "npm run build && npm test", None),
        (BUILT | {"test/a.js": "require('../src/a')"}, "npm test", None),
        (PYTHON | IN_VENV | {".venv/lib/a.so": ""}, "python3 -m pytest -q", None),
        (
            PYTHON | IN_VENV | {"setup.py": "", "src/calc/fast.so": ""},
            "python3 -m pytest -q",
            "pip install wheel setuptools"
            " && pip install --no-build-isolation --no-deps --force-reinstall -e .",
        ),
    ],
)
def test_the_test_command_is_found(workspace, files, tests, setup):
    commit(workspace, {name: text for name, text in files.items() if not name.endswith(".so")})
    write(workspace, files)

    found = examine(workspace)

    assert (found.test_command, found.setup) == (tests, setup)


def test_where_pytest_is_nowhere_setup_installs_what_the_tests_list(workspace, monkeypatch):
    settings = (
        '[project.optional-dependencies]\ntests = ["pytest"]\n[dependency-groups]\ndev = ["a>1"]'
    )
    lists = dict.fromkeys(("requirements/tests.txt", "requirements/dev.txt"), "")
    commit(workspace, {"pyproject.toml": settings, **lists})
    write(workspace, {"bin/git": Path(shutil.which("git"))})
    monkeypatch.setenv("PATH", str(workspace / "bin"))

    assert examine(workspace).setup.endswith("pytest -r requirements/tests.txt 'a>1' -e '.[tests]'")


def test_maven_may_read_its_downloads_and_nothing_beside_them(
    cli, wb, workspace, tmp_path, monkeypatch
):
    commit(workspace, {"pom.xml": ""})
    write(tmp_path, {"me/.m2/repository/a.jar": ""})
    monkeypatch.setenv("HOME", str(tmp_path / "me"))

    cli("new fix-tests")
    wb.apply("fix-tests.md")

    assert f'"{tmp_path}/me/.m2/repository"' in wb.as_file("fix-tests")


@pytest.mark.parametrize("target", ["test", "other"])
def test_tests_that_a_sandbox_will_stop_are_pointed_out(cli, workspace, target):
    commit(workspace, {"Makefile": f"{target}:\n\tpython -m tox\ncheck:\n\ttrue\n"})

    assert ("The tests use tox" in cli("new fix-tests").out) == (target == "test")


def test_the_default_branch_is_found_from_any_other(workspace, tmp_path):
    commit(tmp_path / "origin", SHELL)
    git(tmp_path / "origin", "branch", "--move", "stable")
    git(workspace, "clone", tmp_path / "origin", ".")
    git(workspace, "switch", "--create", "topic")
    assert examine(workspace / "tools").base == "origin/stable"

    git(workspace, "remote", "remove", "origin")
    git(workspace, "branch", "master")
    assert examine(workspace).base == "master"


def test_what_cannot_be_fitted_is_refused_with_the_remedy(cli, wb, workspace):
    assert "first commit" in cli("new fix-tests", code=2).err
    commit(workspace, {"a.txt": "a"})
    assert '--check "COMMAND"' in cli("new fix-tests", code=2).err
    assert "Did you mean 'fix-tests'" in cli("new fx-tests", code=2).err
    assert "not the address" in cli("new watch ftp://example.com", code=2).err

    git(workspace, "remote", "add", "origin", "https://me:PRIVATE@gitlab.com/me/github-tools")
    git(workspace, "remote", "add", "mirror", "git@codeberg.org:me/tools.git")
    refusal = cli("new review-pr", code=2).err
    assert all(text in refusal for text in ("only with GitHub", "codeberg.org", "gitlab.com"))
    assert ("PRIVATE" in refusal, (workspace / "review-pr.md").exists()) == (False, False)

    check = 'grep -q "a: #\'{{ 文 }}" a.txt &&\n true'
    cli("new Fix_Tests --check", check)

    assert wb.apply("fix-tests.md")[0].definition.work.verify == check


def test_no_file_is_replaced(cli, workspace):
    write(workspace, {"watch.md": "Mine."})

    assert "there already" in cli("new watch").out
    assert (workspace / "watch.md").read_text() == "Mine."


def test_ids_do_not_clash_whether_or_not_the_other_was_applied(cli, wb, tmp_path, monkeypatch):
    folders = [tmp_path / name for name in ("a/api", "b/api", "c/api")]
    for folder in folders:
        commit(folder, {})
        monkeypatch.chdir(folder)
        cli("new commit-digest")
        if folder == folders[0]:
            wb.apply(folder)

    assert [each.id for each in wb.apply(*folders)] == [
        "commit-digest",
        "commit-digest-api",
        "commit-digest-api-2",
    ]
