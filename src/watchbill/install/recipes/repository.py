"""What a recipe is fitted to. It is found by looking at files: nothing is run or fetched."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from watchbill.base import git
from watchbill.install.recipes import languages
from watchbill.install.recipes.languages import ask, text_of

_TEST_SCRIPTS = ("script/test", "scripts/test", "scripts/test.sh", "test.sh", "run_tests.sh")
_TESTS_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn --batch-mode --offline -q test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml": "vendor/bin/phpunit",
    "phpunit.xml.dist": "vendor/bin/phpunit",
}
_HOST = re.compile(r"\t(?:\w+://|(?=[^\s/]+:))(?:[^\s/]*@)?([\w.-]+)")
"""In a line of `git remote -v`. A folder has none."""
_NEW_ENVIRONMENT = "python3 -m venv .venv && .venv/bin/pip install"
_KEEPS_ITS_OWN = re.compile(r"(?<![\w.-])(tox|nox|hatch|docker|gradlew|mix|bundle)(?![\w.-])")
_MAVENS = "~/.m2/repository"
_FOR_PIP = ("requirements.txt", "pyproject.toml", "setup.py")


@dataclass(frozen=True)
class PackageManager:
    install: str
    update: str
    """How to choose newer versions, in words for an agent that cannot change what is installed."""
    installs_in: str | None = None


_MANAGERS_BY_FILE = {
    "uv.lock": PackageManager("uv sync --locked", "`uv lock --upgrade-package NAME`", ".venv"),
    "poetry.lock": PackageManager(
        "POETRY_VIRTUALENVS_IN_PROJECT=1 poetry install", "`poetry update --lock NAME`", ".venv"
    ),
    "pnpm-lock.yaml": PackageManager(
        "pnpm install --frozen-lockfile", "`pnpm update --lockfile-only NAME`", "node_modules"
    ),
    "yarn.lock": PackageManager("yarn install", "yarn, on a copy in $TMPDIR", "node_modules"),
    "package-lock.json": PackageManager(
        "npm ci", "`npm update --package-lock-only NAME`", "node_modules"
    ),
    "Cargo.toml": PackageManager("cargo fetch", "`cargo update -p NAME`"),
    "go.mod": PackageManager("go mod download", "`go get -u NAME` and `go mod tidy`"),
    "Pipfile.lock": PackageManager(
        "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev", "`pipenv upgrade NAME`", ".venv"
    ),
    **{name: PackageManager(_NEW_ENVIRONMENT, f"edits to {name}") for name in _FOR_PIP},
    "package.json": PackageManager("npm install --no-package-lock", "edits to package.json"),
}
_WITH_NO_LOCK = (*_FOR_PIP, "package.json")


@dataclass(frozen=True)
class Repository:
    folder: Path
    """The top, or the project below it that the owner is in."""
    base: str
    """The default branch: the remote's, where one has been fetched."""
    remote_hosts: tuple[str, ...]
    test_command: str | None
    manager: PackageManager | None
    setup: str | None
    """What the tests need first, unless the checkout has it to lend."""
    read: str | None
    """Where the owner's downloads are, for a tool that can work from them without writing there."""

    def tool_beyond_the_sandbox(self, tests: str) -> str | None:
        """One that those tests start, and that needs the network or the owner's home."""
        runner, _, target = tests.partition(" ")
        if runner == "make":
            rule = rf"(?m)^{re.escape(target)} *:.*((?:\n\t.*)*)"
            tests = "".join(re.findall(rule, text_of(self.folder / "Makefile")))
        found = _KEEPS_ITS_OWN.search(tests)
        is_vendored = found and found[1] == "bundle" and (self.folder / "vendor/bundle").is_dir()
        return found[1] if found and not is_vendored else None

    @property
    def is_elsewhere_than_github(self) -> bool:
        """A name with no dot may be an alias of SSH's, which says nothing."""
        return bool(self.remote_hosts) and all(
            "." in host and "github" not in host for host in self.remote_hosts
        )


def examine(inside: Path) -> Repository | None:
    """None outside git, and before the first commit."""
    if not git.is_inside(inside) or not ask(inside, "rev-parse", "--verify", "--quiet", "HEAD"):
        return None
    top = Path(git.ask(inside, "rev-parse", "--show-toplevel"))
    upward = [each for each in (inside, *inside.parents) if each.is_relative_to(top)]
    projects = (each for each in upward if _manifest(each) and _test_command(each))
    folder = next(projects, top)
    manifest = _manifest(folder)
    manager = _MANAGERS_BY_FILE[manifest] if manifest else None
    if manager and manifest in _FOR_PIP:
        manager = replace(manager, install=f"{manager.install} {languages.pip_arguments(folder)}")
    tests = _test_command(folder)
    is_installed = manager and manager.installs_in and (folder / manager.installs_in).exists()
    needs_setup = manifest not in _WITH_NO_LOCK and not is_installed
    if manifest in _FOR_PIP and "pytest" in (tests or ""):
        needs_setup = languages.lacks_pytest(folder)
    return Repository(
        folder=folder,
        base=_default_branch(top),
        remote_hosts=tuple(sorted({*_HOST.findall(ask(top, "remote", "-v").lower())})),
        test_command=tests,
        manager=manager,
        setup=manager.install if manager and needs_setup else languages.extension_build(folder),
        read=_MAVENS if (folder / "pom.xml").is_file() and _is_there(_MAVENS) else None,
    )


def _default_branch(top: Path) -> str:
    if named := ask(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return named
    listing = ("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin")
    known = ask(top, *listing).splitlines()
    usual = (f"{where}{name}" for name in ("main", "master", "trunk") for where in ("origin/", ""))
    found = next((name for name in usual if name in known), None)
    return found or ask(top, "branch", "--show-current") or "HEAD"


def _is_there(folder: str) -> bool:
    return Path(folder).expanduser().is_dir()


def _manifest(folder: Path) -> str | None:
    return next((name for name in _MANAGERS_BY_FILE if (folder / name).is_file()), None)


def _test_command(folder: Path) -> str | None:
    """The project's own way in comes before its language's usual one."""
    for name, runner in (("Makefile", "make"), ("makefile", "make"), ("justfile", "just")):
        for target in ("test", "tests", "check"):
            if re.search(rf"(?m)^{target} *:(?!=)", text_of(folder / name)):
                return f"{runner} {target}"
    if re.search(r'"test"\s*:\s*"(?!echo \\"Error)', text_of(folder / "package.json")):
        runners = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
        runner = runners.get(_manifest(folder) or "", "npm")
        first = f"{runner} run build && " if languages.node_tests_need_a_build(folder) else ""
        return f"{first}{runner} test"
    if script := next((name for name in _TEST_SCRIPTS if (folder / name).is_file()), None):
        return f"./{script}" if shutil.which(folder / script) else f"sh {script}"
    by_file = (command for name, command in _TESTS_BY_FILE.items() if (folder / name).is_file())
    return next(by_file, None) or languages.python_tests(folder)
