"""`write_file` and `edit_file`. A file is replaced in one step, so it is never half written.

The model sees a placeholder where a file has a secret. When it writes that back to the same file,
the file keeps its real value. A placeholder is written nowhere else, and neither is the secret.
"""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from watchbill.agents.tools.tool import Tool, ToolError, define, placeholder_refusal
from watchbill.agents.tools.workspace import Workspace
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets

MAX_FILE_BYTES = 16 * 1024 * 1024


class WriteFile(Record):
    """Create a text file in the workspace, with its folders, or replace one whole."""

    path: str = Field(description="Relative to the workspace.")
    content: str


class EditFile(Record):
    """Replace an exact piece of text in a file in the workspace."""

    path: str = Field(description="Relative to the workspace.")
    old_text: str = Field(min_length=1, description="Must occur once, unless replace_all is set.")
    new_text: str
    replace_all: bool = False


def write_tool(workspace: Workspace, secrets: Secrets) -> Tool:
    write = workspace.off_loop(partial(_write, secrets))
    return replace(define("write_file", WriteFile, write, changing=True), restores_secrets=True)


def edit_tool(workspace: Workspace, secrets: Secrets) -> Tool:
    edit = workspace.off_loop(partial(_edit, secrets))
    return replace(define("edit_file", EditFile, edit, changing=True), restores_secrets=True)


def _write(secrets: Secrets, workspace: Workspace, arguments: WriteFile) -> str:
    path = workspace.locate_for_writing(arguments.path)
    present = b""
    if secrets.behind(arguments.content) and path.is_file():
        with workspace.open_text(path) as file:
            present = file.read(MAX_FILE_BYTES)
    data = _restore(secrets, present, arguments.content).encode()
    _check_size(len(data))
    _replace(workspace, path, data)
    return f"Wrote {len(data):,} bytes to {workspace.name_of(path)}."


def _edit(secrets: Secrets, workspace: Workspace, arguments: EditFile) -> str:
    """Works on bytes, so that all outside the replaced text stays exactly as it was."""
    path = workspace.locate_for_writing(arguments.path)
    with workspace.open_text(path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    _check_size(len(data))
    texts = (_restore(secrets, data, text) for text in (arguments.old_text, arguments.new_text))
    old, new = _in_line_endings_of(data, *texts)
    count = data.count(old)
    if count == 0:
        raise ToolError("old_text is not in the file. Read the file, and copy the text exactly.")
    ambiguous = data.find(old, data.find(old) + 1) >= 0
    if ambiguous and not arguments.replace_all:
        raise ToolError("old_text occurs more than once. Give more of it, or set replace_all.")
    _check_size(len(data) + count * (len(new) - len(old)))
    _replace(workspace, path, data.replace(old, new))
    return f"Replaced {count} {'place' if count == 1 else 'places'} in {workspace.name_of(path)}."


def _restore(secrets: Secrets, present: bytes, text: str) -> str:
    """`text`, with each placeholder as the model saw it in the file's present content."""
    for placeholder, secret in secrets.behind(text).items():
        has_secret = secret.encode() in present.replace(b"\r\n", b"\n")
        if has_secret == (placeholder.encode() in present):  # It has neither, or which is unclear.
            raise ToolError(placeholder_refusal(placeholder))
        if has_secret:
            text = text.replace(placeholder, secret)
    return text


def _in_line_endings_of(data: bytes, old: str, new: str) -> tuple[bytes, bytes]:
    """The model reads every line ending as LF, whichever the file has."""
    mostly_crlf = 2 * data.count(b"\r\n") > data.count(b"\n")
    endings = (b"\r\n", b"\n") if mostly_crlf else (b"\n", b"\r\n")
    old_lines, new_lines = (re.split(rb"\r?\n", text.encode()) for text in (old, new))
    ending = next((each for each in endings if each.join(old_lines) in data), endings[0])
    return ending.join(old_lines), ending.join(new_lines)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(f"A file of more than {MAX_FILE_BYTES:,} bytes cannot be written.")


def _replace(workspace: Workspace, path: Path, data: bytes) -> None:
    existed = path.exists()
    if existed and not path.is_file():
        raise ToolError(f"{path.name} is not a regular file.")
    if existed and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    workspace.write(path, data)
