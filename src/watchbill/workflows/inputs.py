"""From an `[inputs]` table to the snapshot that a workflow sees."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from watchbill.errors import BadInput, suggest
from watchbill.home import Home
from watchbill.secrets import Secrets
from watchbill.workflows.datafiles import find_fault, read_data
from watchbill.workflows.documents import read_document, read_materials
from watchbill.workflows.endings import is_kind
from watchbill.workflows.kernel.contracts import InvalidInput, Json
from watchbill.workflows.workflow import Workflow

MAX_INPUT_DEPTH = 32
MAX_INPUT_VALUES = 200_000
MAX_INPUT_BYTES = 64 * 1024 * 1024


class NoFileMatches(BadInput):
    """A pattern is sound, and matches nothing at present."""


def load_inputs(
    workflow: Workflow,
    table: Mapping[str, Json],
    workspace: Path,
    secrets: Secrets | None = None,
    home: Home | None = None,
) -> Json:
    """Read, check and normalise the inputs, or raise `BadInput`. Nothing is written or sent.

    A string under `materials` names a file, or a pattern of files, inside the workspace. So does
    `{"file": NAME}` in place of any input that is text.
    """
    if fault := find_fault(dict(table), MAX_INPUT_DEPTH, MAX_INPUT_VALUES, MAX_INPUT_BYTES):
        place = ".".join(map(str, ("inputs", *fault.path)))
        raise BadInput("invalid-input", f"{place[:200]}: {fault.message}", fault.remedy)
    inputs = with_contract_keys(table, workflow.input_contract)
    files = _Files(workspace, home)
    if workflow.takes_materials and isinstance(inputs.get("materials"), str | list):
        inputs["materials"] = files.materials(inputs["materials"])
    for key, value in inputs.items():
        if is_text(workflow.input_contract["properties"][key]) and _names_a_file(value):
            inputs[key] = files.text(value["file"])
    try:
        # Hidden here, a secret reaches neither model nor report, and no quote's span can shift.
        return workflow.normalise(secrets.redact(inputs) if secrets else inputs)
    except Exception as error:
        if not is_kind(error, InvalidInput):
            raise
        refusal = cast(InvalidInput, error)
        raise BadInput(refusal.code, refusal.message, refusal.remedy) from None


def is_text(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "string"


def with_contract_keys(table: Mapping[str, Json], contract: Json) -> dict[str, Json]:
    """The table with `min_successful`, `Min-Successful` and the like as `minSuccessful`."""
    known = {_bare(key): key for key in contract["properties"]}
    inputs = {}
    for typed, value in table.items():
        key = typed if typed in contract["properties"] else known.get(_bare(typed))
        if key is None:
            message = f"This workflow has no input named {typed[:100]!r}."
            raise BadInput("invalid-input", message, suggest(typed, known.values()))
        if key in inputs:
            raise BadInput("invalid-input", f"The input {key!r} is given twice.", "Remove one.")
        inputs[key] = value
    return inputs


def _bare(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _names_a_file(value: Json) -> bool:
    return isinstance(value, dict) and list(value) == ["file"] and isinstance(value["file"], str)


@dataclass(frozen=True)
class _Files:
    workspace: Path
    home: Home | None

    def text(self, entry: str) -> str:
        name, *others = self._names(entry.strip())
        if others:
            message = f"{len(others) + 1} files match {entry!r}, and this input takes one."
            raise BadInput("invalid-input", message, "Name one file.")
        return read_document(self.workspace / name)

    def materials(self, given: str | list[Json]) -> list[Json]:
        entries: list[Json] = []
        for entry in [given] if isinstance(given, str) else given:
            entries += self._names(entry.strip()) if isinstance(entry, str) else [entry]
        names = [each for each in entries if isinstance(each, str)]
        read = iter(read_materials(names, self.workspace))
        return [next(read) if isinstance(each, str) else each for each in entries]

    def _names(self, entry: str) -> list[str]:
        workspace = self.workspace
        try:
            self._require_readable(entry)
            if not re.search(r"[*?[]", entry) or (workspace / entry).exists():
                return [entry]
            found = sorted(path for path in workspace.glob(entry) if path.is_file())
            names = [str(path.relative_to(workspace)) for path in found]
            for name in names:
                self._require_readable(name)
        except (ValueError, OSError, RuntimeError) as error:
            message = f"{entry[:200]!r} is not a usable path or pattern: {error}."
            raise BadInput("invalid-input", message, 'Write one such as "notes/*.md".') from error
        if not names:
            message = f"No file in {workspace} matches {entry!r}."
            raise NoFileMatches("no-materials", message, "Check the pattern and the workspace.")
        return names

    def _require_readable(self, name: str) -> None:
        """What a definition names is sent to a model, so it may not reach out, even by a link."""
        path = (self.workspace / name).resolve()
        if not path.is_relative_to(self.workspace.resolve()):
            message = f"{name} is outside the workspace, {self.workspace}."
            remedy = "Move the file in, or widen the workspace."
            raise BadInput("outside-workspace", message, remedy)
        if self.home and path.is_relative_to(self.home.path):
            message = f"{name} is in Watchbill's home, which no workflow may read."
            raise BadInput("outside-workspace", message, "Copy the file into the workspace.")
        if path.exists() and not path.is_file():  # A pipe would keep the run waiting for ever.
            raise BadInput("unreadable-file", f"{name} is not a file.", 'For a folder, add "/*".')


def read_inputs(path: Path) -> dict[str, Json]:
    """An inputs table from a JSON or YAML file."""
    table = read_data(path, MAX_INPUT_BYTES)
    if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
        remedy = 'Write one object with a key for each input, such as {"topic": "..."}.'
        raise BadInput("invalid-input", f"{path} does not hold named inputs.", remedy)
    return table
