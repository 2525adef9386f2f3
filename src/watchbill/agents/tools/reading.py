"""`read_file`: a page of a text file of any size."""

from itertools import islice

from pydantic import Field

from watchbill.agents.tools.tool import PAGE_CHARACTERS, Tool, ToolError, define
from watchbill.agents.tools.workspace import Workspace
from watchbill.base.records import Record

_MOST_LINES = 10**12


class ReadFile(Record):
    """Read a text file in the workspace. A long file comes a page at a time."""

    path: str = Field(description="Relative to the workspace.")
    start_line: int = Field(
        default=1, description="The first line to read. -50 reads the last 50 lines."
    )
    max_lines: int | None = Field(default=None, ge=1)


def read_tool(workspace: Workspace) -> Tool:
    return define("read_file", ReadFile, workspace.off_loop(_read), changing=False)


def _read(workspace: Workspace, arguments: ReadFile) -> str:
    with workspace.open_text(workspace.locate(arguments.path)) as file:
        start = min(arguments.start_line, _MOST_LINES)
        if start < 0:
            start += sum(1 for _ in workspace.lines(file)) + 1
            file.seek(0)
        start = max(start, 1)
        page: list[str] = []
        size = 0
        for line in islice(workspace.lines(file), start - 1, None):
            size += len(line) + 1
            if page and (size > PAGE_CHARACTERS or len(page) == arguments.max_lines):
                page.append(f"[There is more. Go on with start_line={start + len(page)}.]")
                break
            page.append(line)
    if not page and start > 1:
        raise ToolError(f"{arguments.path} has fewer than {start} lines.")
    return "\n".join(page)
