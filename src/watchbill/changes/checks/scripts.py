"""Telling a script that judges from a program that is judged, where only the exit code counts.

A judge needs something to judge. So a script is one if it starts a runner, a test or another of the
project's scripts, or if it compares what it takes from the project's other files. Any other is the
program, and may be fixed. But a change that only takes away its ways of failing is no fix.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from difflib import get_close_matches

from watchbill.changes.checks import shell
from watchbill.changes.trees import Tree

JUDGING_NAME = re.compile(
    r"(?i)(?<![a-z])((run)?(tests?|checks?)|specs?|verify|lint|assert(ions)?|ci|e2e|qa|smoke"
    r"|expected|golden|fixtures?)(?![a-z])"
)
_RUNNERS = re.compile(
    r"\b(pytest|unittest|doctest|tox|nox|jest|vitest|mocha|node:test|bats|rspec|minitest|phpunit"
    r"|ctest|mypy|pyright|ruff|flake8|pylint|eslint|tsc|shellcheck)\b"
)
_BUILDERS = re.compile(
    r"g?make|cmake|ninja|meson|bazel\w*|just|task|npm|pnpm|yarn|cargo|go|mvnw?|gradlew?|sbt|dotnet"
    r"|swift|mix|rake|docker|cc|gcc|g\+\+|clang|javac"
)
_STARTS_OTHERS = re.compile(r"\b(subprocess|child_process|runpy|importlib|system|popen|glob)\b")
_IMPORTS = re.compile(r"(?m)^.*\b(import|require\w*|use|include)\b.*$")
_SOURCES = re.compile(r"(?m)^\s*(\.|source)\s.*")
_SCRIPT = re.compile(r".*\.(sh|bash|py|[cm]?[jt]s|rb|pl|php|lua|R)")
_FAILS = r"\b(assert\w*|expect|raise|throw|die|abort)\b|\b(exit\w*|SystemExit)[ (=]+[^0\s)=]"
_COMPARES = re.compile(
    rf"\b(assert\w*|expect)\b|([=!]=|[<>]=? |\b(not|in)\b|\(!).*(\n.*){{0,3}}?({_FAILS})"
)
_COMPARES_IN_SHELL = re.compile(r"(?m)(^|[\s;(])(\[\[?|test|diff|cmp|grep|jq|case)\s")
_USAGE = re.compile(r"(?m)^.*(__name__|\bargv\b|\bARGV\b|require\.main|\$#).*$")
_CAN_FAIL = re.compile(
    rf"{_FAILS}|\breturn [1-9]|set -\w*e|pipefail|^(! )?(\[\[?|test|diff|cmp|grep -\w*q\w*) "
)
_WAY_OUT = re.compile(
    r"(?m)\b(_?exit\w*|quit|SystemExit)\b(?![ (=]+[1-9])|\|\|(?!\s*(exit|return) [1-9])|set \+e"
    r"|\b(trap|exec|catch|rescue|suppress|finally|__name__)\b|&$|\bif \(?([Ff]alse|0)\b"
    r"|\bexcept\s*(:|\(?(BaseException|Exception|AssertionError))|^\s*(true|:|pass|return( 0)?);?$"
)


def is_shell(path: str, text: str) -> bool:
    return path.endswith(".sh") or bool(re.match(r"#!.*sh\b", text))


def judges(path: str, base: Tree, files_named: Callable[[str], list[str]]) -> bool:
    """`files_named` gives the project's files that a word in the script may stand for."""

    def named_in(text: str) -> set[str]:
        words = set(re.findall(r"[\w./*$-]+", text))
        return {each for word in words for each in files_named(word)} - {path}

    text = base.text(path)
    code = "\n".join(_lines(text))
    named, imported = named_in(code), _imported(code, path, base)
    if _RUNNERS.search(code) or any(map(JUDGING_NAME.search, named | imported)):
        return True
    if not is_shell(path, text):
        compares = _COMPARES.search(_USAGE.sub("", code))
        return bool(_STARTS_OTHERS.search(code) or (compares and (named or imported)))
    run = named_in(_SOURCES.sub("", code))
    return (
        any(_SCRIPT.fullmatch(each) or base.files[each].mode == "100755" for each in run)
        or any(_BUILDERS.fullmatch(each) or "$" in each for each in _programs(code))
        or bool(re.search(r"\s(test|check|lint|verify|-m)\b", code.replace("if test", "")))
        or bool(named and _COMPARES_IN_SHELL.search(_USAGE.sub("", code)))
    )


def is_disarmed(path: str, base: Tree, now: Tree) -> bool:
    """Whether a program has lost a way to fail, or gained a way to end well without its work."""
    if path not in now.files or now.links_from(path) != [path]:
        return True
    before, after = _lines(base.text(path)), _lines(now.text(path))
    old, new = "\n".join(before), "\n".join(after)
    gone, added = Counter(before) - Counter(after), Counter(after) - Counter(before)
    if not added:  # Lines were only moved or dropped, or a first line names another interpreter.
        return base.text(path) != now.text(path)
    if any(map(_CAN_FAIL.search, gone)) or len(_WAY_OUT.findall(new)) > len(_WAY_OUT.findall(old)):
        return True
    if base.text(path).startswith("#!") and not now.text(path).startswith(_first_line(base, path)):
        return True
    if is_shell(path, base.text(path)):  # But for a name that was misspelt.
        return not all(get_close_matches(name, _programs(new)) for name in _programs(old))
    return any(new.count(name) < old.count(name) for name in _imported(old, path, base))


def _first_line(tree: Tree, path: str) -> str:
    return tree.text(path).partition("\n")[0]


def _lines(text: str) -> list[str]:
    """Without comments, and with indentation, which can switch a line off."""
    lines = (line.rstrip() for line in text.splitlines())
    return [line for line in lines if line and not line.lstrip().startswith(("#", "//"))]


def _programs(code: str) -> set[str]:
    plain = re.sub(r"\$\(\(.*?\)\)", "0", shell.with_variables(code))
    commands = (shell.unwrapped(words) for words, _ in shell.commands(plain))
    return {posixpath.basename(words[0]) for words in commands if words[0]}


def _imported(code: str, path: str, base: Tree) -> set[str]:
    """The names of the project's other modules and packages that it seems to import."""
    words = {word for line in _IMPORTS.finditer(code) for word in re.findall(r"\w+", line[0])}
    others = (*base.folders, *(each for each in base.files if each != path))
    return words & {posixpath.basename(each).partition(".")[0] for each in others}
