"""Following a command through scripts, makefiles and package.json, as they are at the base.

It is read and never run. The hard part is to tell a script that judges from the program that is
judged, which the agent must be free to change. A file with a name such as `check` always judges.
Any other is the program if the command takes its output to look at, or it is run by a test. Where
only its exit code counts, `scripts` decides by what it does.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import filter as matching

from watchbill.changes.checks import scripts, shell
from watchbill.changes.checks.makefiles import Makefile
from watchbill.changes.checks.scripts import JUDGING_NAME
from watchbill.changes.trees import Tree

_SHELL = re.compile(r"(ba|da|z|k)?sh|source|\.|bats")
_INTERPRETER = re.compile(
    r"python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|deno|bun|lua|Rscript"
)
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all", "turbo")
_SETTINGS_OPTIONS = ("-c", "--config", "--config-file", "--rcfile", "--require", "--import", "-r")
_ENDINGS = ("", ".py", "/__main__.py", ".js", ".mjs", ".cjs", ".ts", ".rb")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_UNKNOWN_START = re.compile(r".*\$[^/]*/")
_SETTINGS = re.compile(
    r"pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|(tests?/)?conftest\.py|package\.json"
    r"|(jest|vitest|vite)\.config\.\w+|\.mocharc\.\w+"
)
_VALUE = r"""["']?\s*[:=]\s*(\[[^\]]*|\([^)]*|.*(?:\n[ \t]+[^\s=:]+$)*)"""
_LOADS = re.compile(
    rf"""(?m)(?:pytest_plugins|setupFiles\w*|globalSetup|testRunner|testEnvironment){_VALUE}"""
    r"""|[\s"']-p[\s"',]+([\w.]+)"""
)
_COLLECTS = re.compile(rf"(?m)(?:testpaths|python_files|testMatch){_VALUE}")
_READER = re.compile(r"test|\[\[?|[ef]?grep|cat|cmp|diff|find|head|jq|ls|stat|tail|wc|date|echo|cd")
_MAX_DEPTH = 20


@dataclass
class Reached:
    """All paths start from the top of the repository."""

    paths: set[str] = field(default_factory=set)
    """Files and folders that judge, as patterns for `fnmatch`. Some do not exist at the base."""
    judged: set[str] = field(default_factory=set)
    """The project's own programs, of which only the exit code is looked at."""
    programs: set[str] = field(default_factory=set)
    """The names of the programs and modules that are looked for on a search path."""
    folders: set[str] = field(default_factory=set)
    """Where commands start and scripts lie, which is where an interpreter looks first."""


def follow(command: str, folder: str, base: Tree) -> Reached:
    reader = _Reader(base)
    reader.shell(command, (folder,))
    for place in {"", *reader.reached.folders}:
        reader.settings(place)
    return reader.reached


def only_reads(command: str) -> bool:
    """Whether it runs nothing of the project's, so that the files it looks at are the work."""
    text = "\n".join([command, *map("".join, _SUBSTITUTION.findall(command))])
    programs = (shell.unwrapped(words)[0] for words, _ in shell.commands(text))
    return "-exec" not in command and all(map(_READER.fullmatch, programs))


class _Reader:
    """`places` are the folders in which a command may be, the likeliest first."""

    def __init__(self, base: Tree) -> None:
        self.reached = Reached()
        self._base = base
        self._seen: set[tuple[str, ...]] = set()
        self._depth = 0

    def shell(self, text: str, places: tuple[str, ...], *, watched: bool = False) -> None:
        if self._depth > _MAX_DEPTH or not self._is_new("shell", text, str(watched), *places):
            return
        self._depth += 1
        text = re.sub(r"(?m)^\s*#.*", "", text.replace("\\\n", " "))
        for _ in range(_MAX_DEPTH):
            for inner in _SUBSTITUTION.findall(text):
                self.shell("".join(inner), places, watched=True)
            text = _SUBSTITUTION.sub("$_", text)
        for words, is_captured in shell.commands(shell.with_variables(text)):
            self.reached.folders.update(places)
            if words[0] in ("cd", "pushd"):
                moved = [path for word in words[1:] for path in self._paths(word, places)]
                places = tuple(dict.fromkeys([*filter(self._is_folder, moved), *places]))
            else:
                self._command(words, places, watched or is_captured)
        self._depth -= 1

    def settings(self, place: str) -> None:
        """The plugins that a runner's settings load, and the tests that they name."""
        start = f"{place}/" if place else ""
        near = (path for path in self._base.files if path.startswith(start))
        for path in [path for path in near if _SETTINGS.fullmatch(path, len(start))]:
            text = self._base.text(path).replace("<rootDir>/", "")
            for word in _words_in(_LOADS, text):
                for name in (word, word.replace(".", "/")):
                    self.reached.paths.update(self._files(name, (place, f"{start}src")))
            for word in filter(JUDGING_NAME.search, _words_in(_COLLECTS, text)):
                name = word.removeprefix("./").removeprefix("**/").rstrip("/")
                self.reached.paths.update([start + name, f"{start}*/{name}"])

    def _command(self, words: list[str], places: tuple[str, ...], watched: bool) -> None:
        for before, word in zip(["", *words], words, strict=False):
            option, _, value = word.rpartition("=")
            is_settings = (option or before) in _SETTINGS_OPTIONS and _is_settings(value)
            for path in self._paths(value.partition("::")[0], places):
                if is_settings or self._has_judging_name(path, places):
                    self._keep(path)
        words = shell.unwrapped(words)
        program, name, rest = words[0], posixpath.basename(words[0]), words[1:]
        operands = [word for word in rest if not word.startswith("-")]
        if "/" in program or "." in program.strip("."):
            self._script(program, places, watched)
        self.reached.programs.add(name)
        if name in ("make", "gmake"):
            self._make(rest, places)
        elif name in _PACKAGE_MANAGERS:
            self._package_scripts(rest, places)
        elif name in ("just", "task", "tox", "nox"):
            self._task_files(places)
        if _SHELL.fullmatch(name) and any(re.fullmatch(r"-[a-z]*c", word) for word in rest):
            self.shell("\n".join(operands), places, watched=watched)
        elif _INTERPRETER.fullmatch(name) and "-m" in rest[:-1]:
            module, *arguments = rest[rest.index("-m") + 1 :]
            self.reached.programs.add(module.partition(".")[0])
            self._script(module.replace(".", "/"), places, watched)
            if module == "coverage":
                self._command([name, *arguments], places, watched)
        elif _SHELL.fullmatch(name) or _INTERPRETER.fullmatch(name):
            present = (word for word in operands if self._files(word, places))
            for script in [*present, *operands][:1]:
                self._script(script, places, watched, run_by=name)

    def _script(
        self, word: str, places: tuple[str, ...], watched: bool, *, run_by: str = ""
    ) -> None:
        is_shell = bool(_SHELL.fullmatch(run_by))
        if is_shell and not self._files(word, places):  # As in `[ -f local.sh ] && . ./local.sh`.
            self.reached.paths.update(() if watched else self._paths(word, places))
        for path in self._files(word, places):
            is_named = self._has_judging_name(path, places)
            if (watched and not is_named) or not self._is_new("script", path, run_by, *places):
                continue
            home, text = posixpath.dirname(path), self._base.text(path)
            self.reached.folders.add(home)
            near = tuple(dict.fromkeys([*places, home]))
            is_shell_text = scripts.is_shell(path, text)
            # What is sourced is part of the script that reads it.
            is_unclear = run_by in (".", "source", "bats") or (is_shell and not is_shell_text)
            if not (is_named or is_unclear or self._judges(path, near)):
                self.reached.judged.add(path)
                continue
            self._keep(path)
            if is_shell or is_shell_text:
                self.shell(text, near, watched=bool(re.search(r"(^|/)tests?/(?!run)", path)))
            else:
                self._program(text, near)

    def _judges(self, path: str, places: tuple[str, ...]) -> bool:
        is_link = self._base.links_from(path) != [path]
        return is_link or scripts.judges(path, self._base, lambda word: self._files(word, places))

    def _program(self, text: str, places: tuple[str, ...]) -> None:
        """What it imports is the code under test, unless the name says otherwise."""
        for word in set(re.findall(r"[\w./-]+", text)):
            for name in {word, word.replace(".", "/")}:
                if JUDGING_NAME.search(name) or name.endswith(".sh"):
                    self._script(name, places, watched=False)

    def _make(self, words: list[str], places: tuple[str, ...]) -> None:
        names, goals = list(_MAKEFILES), []
        remaining = iter(words)
        for word in remaining:
            if found := re.fullmatch(r"(-C|--directory=?)(.*)", word):
                places = tuple(self._paths(found[2] or next(remaining, ""), places))
            elif found := re.fullmatch(r"(-f|--(?:make)?file=?)(.*)", word):
                names = [found[2] or next(remaining, "")]
            elif not re.fullmatch(r"-.*|\d+|.*=.*", word):
                goals.append(word)
        for place in places:
            makefile, unread = Makefile(), list(names)
            for name in unread:  # It grows on the way.
                for pattern in self._paths(name, (place,)):
                    self._keep(pattern)
                    for path in matching(self._base.files, pattern):
                        included = makefile.read(self._base.text(path))
                        unread += [each for each in included if each not in unread]
            for goal, line in makefile.commands(goals):
                # Where there is a file of that name, make has nothing to do.
                absent = set(self._paths(goal, (place,))) - self._base.folders
                self.reached.paths.update(absent.difference(self._base.files))
                self.shell(line, (place,))

    def _package_scripts(self, words: list[str], places: tuple[str, ...]) -> None:
        """Options can send the command to any package of a workspace."""
        names = {"test" if word == "t" else word for word in words}
        wanted = {f"{when}{name}" for name in names for when in ("pre", "", "post")}
        manifests = list(self._paths("package.json", places))
        if any(word.startswith("-") or word in ("workspace", "workspaces") for word in words):
            manifests += matching(self._base.files, "*/package.json")
        for path in manifests:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                scripts = json.loads(self._base.text(path))["scripts"]
                for name in {name for pattern in wanted for name in matching(scripts, pattern)}:
                    self.shell(scripts[name], (posixpath.dirname(path),))

    def _task_files(self, places: tuple[str, ...]) -> None:
        for name in ("justfile", "Justfile", "Taskfile.yml", "tox.ini", "noxfile.py"):
            for path in self._paths(name, places):
                self._program(self._base.text(path), places)

    def _keep(self, path: str) -> None:
        self.reached.paths.update(self._base.links_from(path))

    def _files(self, word: str, places: tuple[str, ...]) -> list[str]:
        named = [path + ending for path in self._paths(word, places) for ending in _ENDINGS]
        return [
            path
            for name in named
            for path in (matching(self._base.files, name) if "*" in name else [name])
            if path in self._base.files
        ]

    def _paths(self, word: str, places: tuple[str, ...]) -> Iterator[str]:
        """A start that is worked out at run time is taken to be the top, or one of the places."""
        if _UNKNOWN_START.match(word):
            word, places = _UNKNOWN_START.sub("", word), (*places, "")
        for place in places if word else ():
            path = posixpath.normpath(posixpath.join(place, word))
            if not path.startswith(("/", "../")) and path != "..":
                yield "" if path == "." else path

    def _has_judging_name(self, path: str, places: tuple[str, ...]) -> bool:
        exists = path in self._base.files or self._is_folder(path) or "*" in path
        own_part = min((path.removeprefix(place) for place in places), key=len)
        return exists and bool(JUDGING_NAME.search(own_part))

    def _is_folder(self, path: str) -> bool:
        return path in self._base.folders

    def _is_new(self, *what: str) -> bool:
        is_new = what not in self._seen
        self._seen.add(what)
        return is_new


def _words_in(setting: re.Pattern[str], text: str) -> list[str]:
    values = (value for found in setting.finditer(text) for value in found.groups(""))
    return re.findall(r"[\w./*-]+", " ".join(values))


def _is_settings(name: str) -> bool:
    """`-c` and `-r` mean much else, as in `cc -c main.c` and `grep -r TODO src`."""
    return bool(re.search(r"(\.(ini|cfg|toml|json|ya?ml|[cm]?[jt]s)|rc)$", name))
