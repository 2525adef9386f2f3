"""What a recipe is fitted to. It is found by looking at files: nothing is run or fetched."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchbill.base import git

_READ_BYTES = 256 * 1024
_TEST_SCRIPTS = ("script/test", "scripts/test", "scripts/test.sh", "test.sh", "run_tests.sh")
_PYTHON_TESTS = ("test_*.py", "*_test.py", "*/test_*.py", "test*/*/test_*.py", "*/*/tests/*.py")
_TESTS_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml": "vendor/bin/phpunit",
    "phpunit.xml.dist": "vendor/bin/phpunit",
}
_HOST = re.compile(r"\t(?:\w+://|(?=[^\s/]+:))(?:[^\s/]*@)?([\w.-]+)")
"""In a line of `git remote -v`. A folder has none."""
_NEW_ENVIRONMENT = "python3 -m venv .venv && .venv/bin/pip install"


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
    "requirements.txt": PackageManager(
        f"{_NEW_ENVIRONMENT} pytest -r requirements.txt", "edits to requirements.txt"
    ),
    "pyproject.toml": PackageManager(f"{_NEW_ENVIRONMENT} pytest -e .", "edits to pyproject.toml"),
    "package.json": PackageManager("npm install --no-package-lock", "edits to package.json"),
}
_WITH_NO_LOCK = ("requirements.txt", "pyproject.toml", "package.json")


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

    @property
    def is_elsewhere_than_github(self) -> bool:
        """A name with no dot may be an alias of SSH's, which says nothing."""
        return bool(self.remote_hosts) and all(
            "." in host and "github" not in host for host in self.remote_hosts
        )


def examine(inside: Path) -> Repository | None:
    """None outside git, and before the first commit."""
    if not git.is_inside(inside) or not _ask(inside, "rev-parse", "--verify", "--quiet", "HEAD"):
        return None
    top = Path(git.ask(inside, "rev-parse", "--show-toplevel"))
    upward = [each for each in (inside, *inside.parents) if each.is_relative_to(top)]
    projects = (each for each in upward if _manifest(each) and _test_command(each))
    folder = next(projects, top)
    manifest = _manifest(folder)
    manager = _MANAGERS_BY_FILE[manifest] if manifest else None
    is_installed = manager and manager.installs_in and (folder / manager.installs_in).exists()
    needs_setup = manifest not in _WITH_NO_LOCK and not is_installed
    return Repository(
        folder=folder,
        base=_default_branch(top),
        remote_hosts=tuple(sorted({*_HOST.findall(_ask(top, "remote", "-v").lower())})),
        test_command=_test_command(folder),
        manager=manager,
        setup=manager.install if manager and needs_setup else None,
    )


def _ask(folder: Path, *arguments: str) -> str:
    with suppress(git.GitFailed):
        return git.ask(folder, *arguments)
    return ""


def _default_branch(top: Path) -> str:
    if named := _ask(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return named
    listing = ("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin")
    known = _ask(top, *listing).splitlines()
    usual = (f"{where}{name}" for name in ("main", "master", "trunk") for where in ("origin/", ""))
    found = next((name for name in usual if name in known), None)
    return found or _ask(top, "branch", "--show-current") or "HEAD"


def _manifest(folder: Path) -> str | None:
    return next((name for name in _MANAGERS_BY_FILE if (folder / name).is_file()), None)


def _test_command(folder: Path) -> str | None:
    """The project's own way in comes before its language's usual one."""
    for name, runner in (("Makefile", "make"), ("makefile", "make"), ("justfile", "just")):
        for target in ("test", "tests", "check"):
            if re.search(rf"(?m)^{target} *:(?!=)", _text(folder / name)):
                return f"{runner} {target}"
    if re.search(r'"test"\s*:\s*"(?!echo \\"Error)', _text(folder / "package.json")):
        runners = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
        return f"{runners.get(_manifest(folder) or '', 'npm')} test"
    if script := next((name for name in _TEST_SCRIPTS if (folder / name).is_file()), None):
        return f"./{script}" if shutil.which(folder / script) else f"sh {script}"
    by_file = (command for name, command in _TESTS_BY_FILE.items() if (folder / name).is_file())
    return next(by_file, None) or _python_tests(folder)


def _python_tests(folder: Path) -> str | None:
    found = (path for pattern in _PYTHON_TESTS for path in folder.glob(pattern))
    first = next((path for path in found if str(path.relative_to(folder))[0] != "."), None)
    settings = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements.txt")
    names_pytest = any("pytest" in _text(folder / name) for name in settings)
    if not names_pytest:
        if first is None:
            return None
        if "unittest.TestCase" in _text(first):
            where = first.relative_to(folder).parts[0]
            start = f" -s {where}" if where in ("test", "tests") else ""
            return f"python3 -m unittest discover{start}"
    has_own = any((folder / name).exists() for name in (".venv", "venv", "uv.lock", "poetry.lock"))
    pytest, python = (Path(shutil.which(name) or "").parent for name in ("pytest", "python3"))
    is_apart = shutil.which("pytest") and pytest != python and not has_own
    return "pytest -q" if is_apart else "python3 -m pytest -q"


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    with suppress(OSError), path.open(errors="replace") as file:
        return file.read(_READ_BYTES)
    return ""
