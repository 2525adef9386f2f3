"""From an `[inputs]` table to the snapshot that a workflow sees."""

import re
from collections.abc import Mapping
from pathlib import Path

from watchbill.base.errors import BadInput, suggest
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.workflows.inputs.datafiles import find_fault, read_data
from watchbill.workflows.inputs.files import find_files
from watchbill.workflows.inputs.reader import Reader
from watchbill.workflows.inputs.urls import is_url
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.running.endings import as_bad_input

MAX_INPUT_DEPTH = 32
MAX_INPUT_VALUES = 200_000
MAX_INPUT_BYTES = 64 * 1024 * 1024


def load_inputs(
    workflow: Workflow,
    table: Mapping[str, Json],
    workspace: Path,
    secrets: Secrets | None = None,
    home: Home | None = None,
    reader: Reader | None = None,
) -> Json:
    """Read, check and normalise the inputs, or raise `BadInput`. Nothing is stored.

    A URL is refused, unless a `reader` is given that fetches.
    """
    inputs = with_files_read(reader or Reader(workflow), table, workspace, home)
    with as_bad_input():
        # Hidden here, a secret reaches neither model nor report, and no quote's span can shift.
        return workflow.normalise(secrets.redact(inputs) if secrets else inputs)


def with_files_read(
    reader: Reader, table: Mapping[str, Json], workspace: Path, home: Home | None
) -> dict[str, Json]:
    """The table with each file's text in place of its name.

    A string under `materials` is a URL, or names a file, a folder or a pattern of files inside the
    workspace. `{"file": NAME}` names a file in place of any input that is text.
    """
    if fault := find_fault(dict(table), MAX_INPUT_DEPTH, MAX_INPUT_VALUES, MAX_INPUT_BYTES):
        place = ".".join(map(str, ("inputs", *fault.path)))
        raise BadInput("invalid-input", f"{place[:200]}: {fault.message}", fault.remedy)
    contract = reader.workflow.input_contract
    inputs = with_contract_keys(table, contract)
    if reader.workflow.takes_materials and isinstance(inputs.get("materials"), str | list):
        inputs["materials"] = _materials(reader, inputs["materials"], workspace, home)
    for key, value in inputs.items():
        if _is_text(contract["properties"][key]) and _names_a_file(value):
            inputs[key] = reader.text(workspace / _one_file(value["file"], workspace, home))
    return inputs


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


def _is_text(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "string"


def _one_file(entry: str, workspace: Path, home: Home | None) -> str:
    name, *others = find_files(entry.strip(), workspace, home)
    if others:
        message = f"{len(others) + 1} files match {entry!r}, and this input takes one."
        raise BadInput("invalid-input", message, "Name one file.")
    return name


def _materials(
    reader: Reader, given: str | list[Json], workspace: Path, home: Home | None
) -> list[Json]:
    entries: list[Json] = []
    for entry in [given] if isinstance(given, str) else given:
        is_path = isinstance(entry, str) and not is_url(entry.strip())
        entries += find_files(entry.strip(), workspace, home) if is_path else [entry]
    named = [entry for entry in entries if isinstance(entry, str)]
    read = iter(reader.materials(named, workspace, home))
    groups = [next(read) if isinstance(entry, str) else [entry] for entry in entries]
    return [material for group in groups for material in group]


def read_inputs(path: Path) -> dict[str, Json]:
    """An inputs table from a JSON or YAML file."""
    table = read_data(path, MAX_INPUT_BYTES)
    if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
        remedy = 'Write one object with a key for each input, such as {"topic": "..."}.'
        raise BadInput("invalid-input", f"{path} does not hold named inputs.", remedy)
    return table
