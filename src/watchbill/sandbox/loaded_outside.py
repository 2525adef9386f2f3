"""What of a folder one of the owner's own commands runs, as far as its text and scripts tell.

`context`, `poll` and MCP servers run unconfined, so no agent may change any of that. A program
finds code by a name that need not exist yet, so whole kinds of file are meant, wherever it looks.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from watchbill.sandbox.supervisor.names import EVERY_LEVEL, Kind

_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|source|\.|python[\d.]*|node|ruby|perl|php|deno|bun|awk")
_SCRIPT = re.compile(r".*\.(sh|bash|py|[cm]?[jt]s|rb|pl|php|awk|jq|mk)")
_MANIFESTS = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
_MOST_SCRIPTS, _SCRIPT_BYTES = 500, 256 * 1024

_PYTHON = (".py", ".pyc", ".so")
_NODE = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".node", "/package.json")
_SHELL = (".sh", ".bash")
_LANGUAGES = {
    "python": _PYTHON,
    "node": _NODE,
    "ruby": (".rb", ".so"),
    "perl": (".pl", ".pm"),
    "php": (".php",),
    "sh": _SHELL,
}
_OF_NODE = ("node_modules", "package.json")
_LAUNCHERS = {
    # What each reads in the folder where it starts, or in one above.
    "npx|npm|pnpm|pnpx|yarn|bunx?|deno": (
        *_OF_NODE,
        *(".npmrc", ".yarnrc", ".yarnrc.yml", ".yarn", ".pnp.cjs", ".pnpmfile.cjs"),
        *("bunfig.toml", "deno.json"),
    ),
    "uv|poetry|pdm": (
        *(".venv", "pyproject.toml", ".python-version"),
        *("uv.toml", "uv.lock", "poetry.toml", "poetry.lock", "pdm.toml", "pdm.lock"),
    ),
    "bundle": ("Gemfile", "Gemfile.lock", ".bundle", "vendor/bundle"),
    "cargo": (".cargo", "Cargo.toml", "build.rs"),
    "go|dotnet|mvn|gradle": (),
}
_READING = r"\b(cat|head|tail|e?grep|rg|wc|git|diff|ls) [^;|&\n]*"
_LOOKS_HERE_FIRST = re.compile(r"\bpython[\d.]*\s+(-[^\WIP]+\s+)*-[cm]?(\s|$)")
"""Python does, for a module or for code that it is handed, unless it has `-I` or `-P`."""
_PYTHON_IMPORT = re.compile(r"(?:^|[\s;'\"])(?:from|import|-m)\s+(\w[\w, ]*)")
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require\w*)[ (]*['"](\.\.?/[^'"\0]+)""")


@dataclass
class Loaded:
    paths: list[Path] = field(default_factory=list)
    """Files and whole folders, which need not exist."""
    kinds: list[Kind] = field(default_factory=list)


def loaded_by(commands: Iterable[str], top: Path) -> Loaded:
    """For commands that start in `top`."""
    found = Loaded()
    for command in commands:
        _add_starting(found, command, top)
        for script, text in _scripts(command, top).items():
            found.paths.append(script)
            real = Path(os.path.realpath(script))
            is_only_read = re.search(_READING + re.escape(script.name), command)
            if not is_only_read and (endings := _language_of(real, text)):
                _add_beside(found, real.parent, endings, text, top)
            if _is_commands(real, text):
                _add_starting(found, text, top)
            _add_installation(found, script)
    found.kinds = list(dict.fromkeys(found.kinds))
    return found


def depends_on_its_folder(command: str, folder: Path) -> bool:
    """Whether, started elsewhere, it would load other code."""
    names = (Path(word).name for _, word, _ in _words(command, folder))
    is_launched = any(re.fullmatch("|".join(_LAUNCHERS), name) for name in names)
    named = set(scripts_named(command, folder)) - set(scripts_named(command, Path(os.devnull)))
    return bool(is_launched or named or _LOOKS_HERE_FIRST.search(command))


def runs_its_argument(word: str) -> bool:
    programs = [_INTERPRETER.pattern, *_LAUNCHERS, "run|exec|tsx|ts-node|uvx|pipx"]
    return bool(re.fullmatch("|".join(programs), Path(word).name))


def script_texts(command: str, folder: Path) -> list[str]:
    return list(_scripts(command, folder).values())


def scripts_named(command: str, folder: Path) -> Iterator[Path]:
    """The files that a shell command runs, as opposed to those that it only reads."""
    for before, word, folders in _words(command, folder):
        names = [word, *_MANIFESTS.get(word, ())]
        if before == "-m":
            names += [word.replace(".", "/") + end for end in (".py", "/__main__.py")]
        is_run = _INTERPRETER.fullmatch(Path(before).name or before) or before in ("-m", "-f")
        if Path(before).name in ("node", "bun", "tsx"):
            names += [f"{word}.js", f"{word}/index.js", f"{word}/package.json"]
        for name in names:
            for path in (each / name for each in folders):
                is_script = is_run or name != word or _SCRIPT.fullmatch(name)
                with suppress(OSError, ValueError):
                    if path.is_file() and (is_script or os.access(path, os.X_OK)):
                        yield path


def _words(command: str, folder: Path) -> Iterator[tuple[str, str, list[Path]]]:
    """Each with the one before it, and the folders that the command may be in by then."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    folders = [folder]
    for before, word in zip(["", *words], words, strict=False):
        word = re.sub(
            r"^\$\{?(WATCHBILL_WORKSPACE|PWD|CLAUDE_PROJECT_DIR|workspaceFolder)\}?", ".", word
        )
        if before in ("cd", "--directory", "--project", "--prefix") and word != ".":
            folders = [*folders, folders[-1] / word]
        if word != command and re.search(r"\s", word):  # As after `sh -c`, or in "$(...)".
            yield from _words(word, folders[-1])
        yield before, word, folders


def _scripts(command: str, folder: Path) -> dict[Path, str]:
    """With their texts. Those that a shell script names are among them."""
    found: dict[Path, str] = {}
    waiting = list(scripts_named(command, folder))
    while waiting and len(found) < _MOST_SCRIPTS:
        if (script := Path(os.path.normpath(waiting.pop()))) in found:
            continue
        found[script] = text = _text_of(script)
        if _is_commands(script, text):
            waiting += scripts_named(text, folder)
        for name in _RELATIVE_IMPORT.findall(text):
            named = (script.parent / (name + end) for end in ("", "/index.js", ".rb", *_NODE))
            waiting += filter(os.path.isfile, named)
    return found


def _text_of(script: Path) -> str:
    with suppress(OSError), script.open(errors="replace") as file:
        return "" if "\0" in (text := file.read(_SCRIPT_BYTES)) else text
    return ""


def _language_of(script: Path, text: str) -> tuple[str, ...]:
    first = text.partition("\n")[0] if text.startswith("#!") else ""
    for name, endings in _LANGUAGES.items():
        if str(script).endswith(endings) or re.search(rf"{name}[\d.]*\b", first):
            return endings
    return ()


def _is_commands(script: Path, text: str) -> bool:
    return _language_of(script, text) == _SHELL


def _add_starting(found: Loaded, command: str, top: Path) -> None:
    """What is loaded because of where a command starts, or where its programs are installed."""
    for _, word, folders in _words(command, top):
        for launcher, names in _LAUNCHERS.items():
            if re.fullmatch(launcher, Path(word).name):
                found.paths += _here_and_above(folders[-1], names, top)
        with suppress(OSError, ValueError):
            if program := shutil.which(word):
                _add_installation(found, Path(program).absolute())
        if word.startswith("-") and _LOOKS_HERE_FIRST.search(command):
            _add_beside(found, Path(os.path.realpath(folders[-1])), _PYTHON, command, top)


def _add_installation(found: Loaded, program: Path) -> None:
    found.paths += [each for each in program.parents if each.name == "node_modules"]
    if (program.parent.parent / "pyvenv.cfg").is_file():
        found.paths.append(program.parent.parent)


def _add_beside(
    found: Loaded, folder: Path, endings: tuple[str, ...], text: str, top: Path
) -> None:
    """At the top, all code below would be the whole project, so there only imports lead down."""
    found.kinds.append((str(folder), 1 if folder == top else EVERY_LEVEL, endings))
    if endings == _NODE:
        found.paths += _here_and_above(folder, _OF_NODE, top)
    if endings == _PYTHON:
        found.paths.append(folder / "__pycache__")
        found.kinds.append((str(folder), 2, ("/__init__.py", "/__init__.pyc", ".so")))
        imported = {
            name for names in _PYTHON_IMPORT.findall(text) for name in re.findall(r"\w+", names)
        }
        for package in (folder / name for name in imported):
            module = package.with_suffix(".py")
            if os.path.isdir(package):  # noqa: PTH112
                found.kinds.append((os.path.realpath(package), EVERY_LEVEL, endings))
                found.paths += [package / "__pycache__"]
            elif module not in found.paths and os.path.isfile(module):  # noqa: PTH113
                found.paths.append(module)
                _add_beside(found, folder, endings, _text_of(module), top)


def _here_and_above(folder: Path, names: Iterable[str], top: Path) -> list[Path]:
    folder = Path(os.path.normpath(folder))
    within = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    return [each / name for each in within for name in names]
