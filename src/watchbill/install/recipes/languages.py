"""What Python and Node projects need beyond their lock files, judged from their own files."""

import json
import re
import shlex
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchbill.base import git
from watchbill.changes.preparing.dependencies import is_environment

_READ_BYTES = 256 * 1024
_PYTHON_TESTS = ("test_*.py", "*_test.py", "*/test_*.py", "test*/*/test_*.py", "*/*/tests/*.py")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "requirements*.txt")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (*(f"requirements{between}{{}}.txt" for between in "-_/"), "{}-requirements.txt")
_BUILT_IN = ("dist", "lib", "build", "out")


def text_of(path: Path) -> str:
    if not path.is_file():
        return ""
    with suppress(OSError), path.open(errors="replace") as file:
        return file.read(_READ_BYTES)
    return ""


def ask(folder: Path, *arguments: str) -> str:
    with suppress(git.GitFailed):
        return git.ask(folder, *arguments)
    return ""


def python_tests(folder: Path) -> str | None:
    found = (path for pattern in _PYTHON_TESTS for path in folder.glob(pattern))
    first = next((path for path in found if str(path.relative_to(folder))[0] != "."), None)
    settings = (path for pattern in _PYTHON_SETTINGS for path in folder.glob(pattern))
    if not any("pytest" in text_of(path) for path in settings):
        if "django" in text_of(folder / "manage.py"):
            return "python3 manage.py test"
        if first is None:
            return None
        if "unittest.TestCase" in text_of(first):
            where = first.relative_to(folder).parts[0]
            start = f" -s {where}" if where in ("test", "tests") else ""
            return f"python3 -m unittest discover{start}"
    has_own = _environment(folder) or any(folder.glob("*.lock"))
    pytest, python = (Path(shutil.which(name) or "").parent for name in ("pytest", "python3"))
    is_apart = shutil.which("pytest") and pytest != python and not has_own
    return "pytest -q" if is_apart else "python3 -m pytest -q"


def lacks_pytest(folder: Path) -> bool:
    """As when tox or hatch makes the environment, and keeps it to itself."""
    return not (_environment(folder) or shutil.which("pytest"))


def pip_arguments(folder: Path) -> str:
    """The project, and what it lists for its tests."""
    names = (pattern.format(name) for name in _FOR_TESTS for pattern in _REQUIREMENTS)
    files = ["requirements.txt", *[name for name in names if (folder / name).is_file()][:1]]
    words = [word for name in files if (folder / name).is_file() for word in ("-r", name)]
    project = _pyproject(folder)
    groups = _table(project, "dependency-groups")
    group = next((groups[name] for name in _FOR_TESTS if name in groups), None)
    words += _texts(group)
    if {"project", "build-system"} & project.keys() or (folder / "setup.py").is_file():
        extras = _table(_table(project, "project"), "optional-dependencies")
        words += ["-e", next((f".[{name}]" for name in _FOR_TESTS if name in extras), ".")]
    return shlex.join(["pytest", *words])


def extension_build(folder: Path) -> str | None:
    """For a package with compiled modules. The checkout's are never lent: they are its code.

    It needs no network the second time, when the agent has changed their source.
    """
    environment = _environment(folder)
    compiled = ("--others", "--ignored", "--exclude-standard", "--directory", "--", "*.so")
    listed = ask(folder, "ls-files", "-z", *compiled).split("\0")
    if not environment or not any(name.endswith(".so") for name in listed):
        return None
    project = _pyproject(folder)
    if "build-system" not in project and not (folder / "setup.py").is_file():
        return None
    tools = _texts(_table(project, "build-system").get("requires")) or ["setuptools"]
    pip = "uv pip" if re.search(r"(?m)^uv =", text_of(environment / "pyvenv.cfg")) else "pip"
    build = f"{pip} install --no-build-isolation --no-deps --force-reinstall -e ."
    return f"{pip} install wheel {shlex.join(tools)} && {build}"


def node_tests_need_a_build(folder: Path) -> bool:
    """Whether they load what `build` writes and git ignores, without building it themselves."""
    package = {}
    with suppress(ValueError):
        package = _table({"": json.loads(text_of(folder / "package.json"))}, "")
    scripts = _table(package, "scripts")
    test = f"{scripts.get('pretest', '')} {scripts.get('test', '')}"
    if "build" not in scripts or re.search(r"\b(build|tsc)(?![\w/])(?!.*--noEmit)", test):
        return False
    built = "|".join(name for name in _BUILT_IN if ask(folder, "check-ignore", f"{name}/"))
    if not built:
        return False
    names_it = re.compile(rf"\b({built})/").search
    loads = rf"(\.\./)+({built})[/'\"]"
    if names_it(json.dumps([package.get("main"), package.get("exports")])):
        loads += rf"|\.\./?['\"]|{re.escape(str(package.get('name')))}['\"]"
    pattern = rf"(from |require\(|import\()['\"]({loads})"
    return bool(names_it(test) or ask(folder, "grep", "-lE", pattern, "--", "*test*", "*spec*"))


def _environment(folder: Path) -> Path | None:
    return next(filter(is_environment, sorted(folder.iterdir())), None)


def _pyproject(folder: Path) -> dict[str, Any]:
    with suppress(ValueError):
        return tomllib.loads(text_of(folder / "pyproject.toml"))
    return {}


def _table(within: dict[str, Any], key: str) -> dict[str, Any]:
    found = within.get(key)
    return found if isinstance(found, dict) else {}


def _texts(values: object) -> list[str]:
    return [each for each in values if isinstance(each, str)] if isinstance(values, list) else []
