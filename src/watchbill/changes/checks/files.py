"""The check files: those that decide whether a check passes, other than the code that it judges.

Counting a file among them costs an honest change little, since the check has only to pass with the
file as it was as well. So in doubt, a file counts. What counts is read from the base alone.
"""

import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

from pathspec import GitIgnoreSpec

from watchbill.changes.checks import commands, manifests, scripts
from watchbill.changes.trees import LINK, Entry, Tree, folders_above

_TESTS = """
    test/ tests/ Tests/ spec/ specs/ __tests__/ e2e/ cypress/ *.Tests/ test_* test-* *_test.*
    *-test.* *_tests.* *.test.* *.spec.* *_spec.* *.cy.* test.* tests.* *Test.java *Tests.java
    *Test.kt *Test.php *Tests.cs *Tests.swift *.bats *.feature *.t
    fixtures/ __fixtures__/ testdata/ test_data/ __mocks__/ __snapshots__/ snapshots/*.snap *.snap
    *.ambr cassettes/ golden/ *.golden *.expected expected/ expected.* expected_*.txt
"""
_RUNNER_SETTINGS = """
    pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc mypy.ini
    .mypy.ini pyrightconfig.json ruff.toml .ruff.toml .flake8 .pylintrc pylintrc hatch.toml uv.toml
    .python-version .pre-commit-config.yaml
    jest.config.* jest.setup.* setupTests.* vitest.* vite.config.* .mocharc* ava.config.* .taprc
    karma.conf.* playwright.config.* cypress.config.* .nycrc* .c8rc* babel.config.* .babelrc* .swcrc
    tsconfig*.json eslint.config.* .eslintrc* .eslintignore biome.json* .prettierrc* .prettierignore
    .npmrc .yarnrc* .pnpmfile.cjs pnpm-workspace.yaml bunfig.toml deno.json* turbo.json nx.json
    GNUmakefile makefile Makefile *.mk justfile Justfile .justfile Taskfile.y*ml CTest*.cmake
    .cargo/ .config/nextest.toml rust-toolchain* clippy.toml go.work .golangci.* Rakefile .rspec
    CMakeLists.txt CMakePresets.json meson.build BUILD.bazel .bazelrc build.sbt Directory.Build.*
    .rubocop.yml phpunit.xml* phpstan.neon* pom.xml .mvn/ mvnw *.gradle *.gradle.kts gradlew
    gradle.properties *.runsettings .shellcheckrc
"""
_LOADED_UNASKED = """
    conftest.py sitecustomize* usercustomize* *.pth *.pyc *.dist-info/ *.egg-info/ pyvenv.cfg
    .venv venv node_modules .pnp.* .yarn/ .env .env.test* .gitattributes
"""
_RUNNER_MODULES = """
    pytest _pytest py pluggy iniconfig packaging pygments exceptiongroup tomli coverage hypothesis
    xdist execnet nose2 tox nox mypy ruff
"""
_MODULE = re.compile(r"(\w+)(/__init__)?(\.py|(\.[\w-]+)?\.so)")


def as_at_base(
    command: str, protect: Sequence[str], folder: str, base: Tree, now: Tree
) -> dict[str, Entry | None]:
    """Each check file that differs from the base, and what undoes that. None removes it.

    `folder` is the workspace, from the top of the repository.
    """
    changed = now.changed_since(base)
    if not changed:
        return {}
    reached = commands.follow(command, folder, base)
    for path, entry in base.files.items():
        if entry.mode == LINK and _is_usual(path):  # What it leads to is loaded under its name.
            reached.paths.update(base.files.keys() & base.links_from(path))
    owners = GitIgnoreSpec.from_lines(protect)
    inside = f"{folder}/" if folder else ""
    undoing: dict[str, Entry | None] = {}
    for path in changed:
        # A workspace that lies in a folder called `tests` is not all tests.
        shared = posixpath.commonpath([folder, posixpath.dirname(path)])
        own_part = path.removeprefix(shared).lstrip("/")
        chosen = owners.check_file(own_part).include if path.startswith(inside) else None
        if chosen is False:
            continue
        if not chosen and manifests.is_manifest(path) and not _is_link(path, base, now):
            undoing |= dict(_manifest_as_at_base(path, base, now))
        elif (
            chosen
            or manifests.is_manifest(path)
            or _is_usual(own_part, now.files.get(path), base.files.get(path))
            or _is_reached(path, reached)
            or (path in reached.judged and scripts.is_disarmed(path, base, now))
            or _displaces(path, reached, base)
        ):
            undoing[path] = base.files.get(path)
    return undoing


def is_read_by_a_runner(path: str) -> bool:
    return _patterns(_RUNNER_SETTINGS, _LOADED_UNASKED).match_file(path)


def is_test(path: str) -> bool:
    return _patterns(_TESTS).match_file(path)


@cache
def _patterns(*lists: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(" ".join(lists).split())


def _is_usual(path: str, *entries: Entry | None) -> bool:
    """A link or a submodule can stand where a folder of tests would, and macOS ignores case."""
    may_be_folder = any(entry and not entry.mode.startswith("100") for entry in entries)
    names = (name + "/" * may_be_folder for name in (path, path.lower()))
    return any(is_test(name) or is_read_by_a_runner(name) for name in names)


def _is_reached(path: str, reached: commands.Reached) -> bool:
    own = [path, *filter(None, folders_above(path))]
    return any(each == name or fnmatchcase(each, name) for name in reached.paths for each in own)


def _displaces(path: str, reached: commands.Reached, base: Tree) -> bool:
    """Whether a new file would be found in place of a runner, or of a module that one imports."""
    if path in base.files:
        return False
    if posixpath.basename(path) in reached.programs:
        return True
    taken = {*sys.stdlib_module_names, *_RUNNER_MODULES.split(), *reached.programs}
    for folder in folders_above(path):
        is_searched = folder in reached.folders or posixpath.basename(folder) in ("", "src")
        name = path.removeprefix(folder).lstrip("/")
        if is_searched and (module := _MODULE.fullmatch(name) or re.fullmatch(r"(\w+)", name)):
            is_the_projects = posixpath.join(folder, module[1]) in base.folders
            if (module[1] in taken or module[1].startswith("pytest_")) and not is_the_projects:
                return True
    return False


def _is_link(path: str, *trees: Tree) -> bool:
    return any(path in tree.files and tree.files[path].mode == LINK for tree in trees)


def _manifest_as_at_base(path: str, base: Tree, now: Tree) -> Iterator[tuple[str, Entry | None]]:
    old, new = base.text(path), now.text(path)
    restored = manifests.with_base_settings(path, old, new)
    if restored != new:
        is_whole = restored == old or path not in now.files
        yield path, base.files.get(path) if is_whole else now.store(restored)
