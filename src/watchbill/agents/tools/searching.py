"""`list_files` and `search_files`: bounded walks of the workspace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path

from pydantic import Field

from watchbill.agents.tools.tool import PAGE_CHARACTERS, Tool, ToolError, define
from watchbill.agents.tools.workspace import Workspace
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.workflows.kernel.validator import compile_pattern

MAX_PATTERN_CHARACTERS = 1000
MAX_ENTRIES_VISITED = 200_000
SHOWN_OF_A_LINE = 400
SKIPPED_FOLDERS = frozenset({".git", ".hg", ".venv", "__pycache__", "node_modules"})

_GLOB = Field(
    default=None,
    max_length=MAX_PATTERN_CHARACTERS,
    description="Only files whose name or path fits, such as *.py or src/**/*.md.",
)


class ListFiles(Record):
    """List the files in a folder of the workspace. Folders end in a slash."""

    path: str = Field(default=".", description="Relative to the workspace.")
    recursive: bool = Field(default=False, description="Go into subfolders. A glob always does.")
    glob: str | None = _GLOB


class SearchFiles(Record):
    """Find the lines that match a pattern in the workspace's text files, as path:line:text."""

    pattern: str = Field(
        min_length=1,
        max_length=MAX_PATTERN_CHARACTERS,
        description="A regular expression, without lookaround or backreferences.",
    )
    path: str = Field(default=".", description="A file or folder, relative to the workspace.")
    glob: str | None = _GLOB
    ignore_case: bool = False


def list_tool(workspace: Workspace) -> Tool:
    return define("list_files", ListFiles, workspace.off_loop(_list), changing=False)


def search_tool(workspace: Workspace, secrets: Secrets) -> Tool:
    search = workspace.off_loop(partial(_search, secrets=secrets))
    return define("search_files", SearchFiles, search, changing=False)


def _list(workspace: Workspace, arguments: ListFiles) -> str:
    folder = workspace.locate(arguments.path)
    recursive = arguments.recursive or bool(arguments.glob)
    names = (
        workspace.name_of(Path(entry)) + ("/" if entry.is_dir(follow_symlinks=False) else "")
        for entry in _walk(workspace, folder, recursive, arguments.glob)
    )
    return _page(names) or "No files."


def _search(workspace: Workspace, arguments: SearchFiles, secrets: Secrets) -> str:
    try:
        pattern = compile_pattern(("(?i)" if arguments.ignore_case else "") + arguments.pattern)
    except ValueError as error:
        raise ToolError(f"The pattern cannot be used: {error}.") from None
    start = workspace.locate(arguments.path)

    def matches_in(path: Path) -> Iterator[str]:
        with workspace.open_text(path) as file:
            for number, line in enumerate(workspace.lines(file), start=1):
                if match := pattern.search(line):
                    excerpt = _excerpt(secrets.redact(line), match.start())
                    yield f"{workspace.name_of(path)}:{number}:{excerpt}"

    def matches_below(folder: Path) -> Iterator[str]:
        for entry in _walk(workspace, folder, True, arguments.glob):
            with suppress(ToolError, OSError):  # Not a regular text file, or not readable.
                yield from matches_in(Path(entry))

    return _page(matches_below(start) if start.is_dir() else matches_in(start)) or "No matches."


def _excerpt(line: str, position: int) -> str:
    if len(line) <= SHOWN_OF_A_LINE:
        return line
    start = max(0, min(position - SHOWN_OF_A_LINE // 4, len(line) - SHOWN_OF_A_LINE))
    return f"[part of a long line] {line[start : start + SHOWN_OF_A_LINE]}"


class _TooManyEntries(Exception):
    pass


def _walk(
    workspace: Workspace, top: Path, recursive: bool, glob: str | None
) -> Iterator[os.DirEntry[str]]:
    """Entries by name, the shallowest first. Links are not followed."""
    folders = [top]
    visited = 0
    for folder in folders:
        workspace.check_wanted()
        try:
            with os.scandir(folder) as scan:
                entries = list(islice(scan, MAX_ENTRIES_VISITED - visited + 1))
        except OSError:
            if folder == top:
                raise
            continue
        visited += len(entries)
        for entry in sorted(entries, key=lambda each: each.name):
            path = Path(entry)
            if entry.is_dir(follow_symlinks=False):
                if workspace.is_home(path) or workspace.is_hidden(path):
                    continue
                if recursive and entry.name not in SKIPPED_FOLDERS:
                    folders.append(path)
            if not glob or _fits(glob, entry.name, path.relative_to(top), workspace.name_of(path)):
                yield entry
        if visited > MAX_ENTRIES_VISITED:
            raise _TooManyEntries


def _fits(glob: str, *spellings: str | Path) -> bool:
    # fnmatch's `*` crosses folders already, and `**/` may also stand for none.
    glob = glob.removeprefix("./")
    patterns = {glob, glob.replace("**/", "")}
    return any(fnmatchcase(str(name), pattern) for name in spellings for pattern in patterns)


def _page(lines: Iterable[str]) -> str:
    """As many lines as fit, with a word on it if they are not all."""
    page = []
    size = 0
    try:
        for line in lines:
            size += len(line) + 1
            if size > PAGE_CHARACTERS:
                page.append("[There is more. Narrow it down with path, glob or pattern.]")
                break
            page.append(line)
    except _TooManyEntries:
        page.append(f"[Stopped after {MAX_ENTRIES_VISITED:,} files. Give a narrower path.]")
    return "\n".join(page)
