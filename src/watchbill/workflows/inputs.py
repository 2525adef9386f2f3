"""From an `[inputs]` table to the snapshot that a workflow sees."""

import re
from collections.abc import Mapping
from pathlib import Path

from watchbill.errors import BadInput, suggest
from watchbill.secrets import Secrets
from watchbill.workflows.documents import read_materials
from watchbill.workflows.kernel.contracts import InvalidInput, Json, require_valid
from watchbill.workflows.workflow import Workflow


def load_inputs(
    workflow: Workflow, table: Mapping[str, Json], workspace: Path, secrets: Secrets | None = None
) -> Json:
    """Read, check and normalise the inputs, or raise `BadInput`. Nothing is written or sent.

    A string under `materials` names a file, or a pattern of files, inside the workspace.
    """
    inputs = _with_contract_keys(table, workflow.input_contract)
    if isinstance(inputs.get("materials"), str | list):
        inputs["materials"] = _read_files(inputs["materials"], workspace)
    try:
        require_valid(workflow.input_contract, inputs)
        # Hidden here, a secret reaches neither model nor report, and no quote's span can shift.
        return workflow.normalise(secrets.redact(inputs) if secrets else inputs)
    except InvalidInput as error:
        raise BadInput(error.code, error.message, error.remedy) from None


def _with_contract_keys(table: Mapping[str, Json], contract: Json) -> dict[str, Json]:
    """The table with `min_successful`, `Min-Successful` and the like as `minSuccessful`."""
    known = {_bare(key): key for key in contract["properties"]}
    inputs = {}
    for typed, value in table.items():
        key = known.get(_bare(typed))
        if key is None:
            message = f"This workflow has no input named {typed[:100]!r}."
            raise BadInput("invalid-input", message, suggest(typed, known.values()))
        if key in inputs:
            raise BadInput("invalid-input", f"The input {key!r} is given twice.", "Remove one.")
        inputs[key] = value
    return inputs


def _bare(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _read_files(materials: str | list[Json], workspace: Path) -> list[Json]:
    entries: list[Json] = []
    for entry in [materials] if isinstance(materials, str) else materials:
        entries += _file_names(entry.strip(), workspace) if isinstance(entry, str) else [entry]
    read = iter(read_materials([each for each in entries if isinstance(each, str)], workspace))
    return [next(read) if isinstance(each, str) else each for each in entries]


def _file_names(entry: str, workspace: Path) -> list[str]:
    try:
        _require_inside(entry, workspace)
        if not re.search(r"[*?[]", entry) or (workspace / entry).exists():
            return [entry]
        found = sorted(path for path in workspace.glob(entry) if path.is_file())
        names = [str(path.relative_to(workspace)) for path in found]
        for name in names:
            _require_inside(name, workspace)
    except (ValueError, OSError, RuntimeError) as error:
        message = f"{entry[:200]!r} is not a usable path or pattern: {error}."
        raise BadInput("invalid-input", message, 'Write one such as "notes/*.md".') from error
    if not names:
        message = f"No file in {workspace} matches {entry!r}."
        raise BadInput("no-materials", message, "Check the pattern and the workspace.")
    return names


def _require_inside(name: str, workspace: Path) -> None:
    """What a definition names is sent to a model, so it may not reach out, even by a link."""
    if not (workspace / name).resolve().is_relative_to(workspace.resolve()):
        message = f"{name} is outside the workspace, {workspace}."
        raise BadInput("outside-workspace", message, "Move the file in, or widen the workspace.")
