"""The files that a run reads: which ones an input names, and their text by the frozen reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from watchbill.base.errors import BadInput, missing_extra
from watchbill.base.home import Home
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.running.endings import as_bad_input
from watchbill.workflows.running.progress import Voice

MAX_PDF_CHARACTERS = 1_000_000
"""For an input that is no material, and so has no limit of the spec's."""

_ALWAYS_MEASURED = 200_000
"""So much of a PDF is read under any limit, so that a refusal can say whether --long would do."""


class NoFileMatches(BadInput):
    """A pattern is sound, and matches nothing at present."""


@dataclass(frozen=True)
class Reader:
    workflow: Workflow
    say: Voice = lambda line: None

    def text(self, path: Path) -> str:
        return self._read(path, MAX_PDF_CHARACTERS)

    def materials(self, names: Sequence[str], folder: Path) -> list[dict[str, str]]:
        limits = self.workflow.material_limits
        if len(names) > limits["maxMaterials"]:  # The normaliser would say so after reading all.
            message = f"There are {len(names):,} materials; the limit is {limits['maxMaterials']}."
            raise BadInput("input-too-large", message, limits.get("remedy", "Give fewer."))
        most = max(limits["maxEach"], _ALWAYS_MEASURED)
        texts = [self._read(folder / name, most) for name in names]
        return self.workflow.as_materials(names, texts)

    def _read(self, path: Path, max_characters: int) -> str:
        if path.suffix.lower() in (".pdf", ".docx"):
            self.say(f"Reading {path.name} ...")
        try:
            with as_bad_input():
                return self.workflow.read_document(path, max_characters)
        except ImportError as error:
            raise missing_extra("documents", f"Reading {path}") from error


def find_files(entry: str, workspace: Path, home: Home | None) -> list[str]:
    """The file that an input names, or those that its pattern matches, from the workspace."""
    try:
        _require_readable(entry, workspace, home)
        if not re.search(r"[*?[]", entry) or (workspace / entry).exists():
            return [entry]
        names = _matches(entry, workspace)
        for name in names:
            _require_readable(name, workspace, home)
    except (ValueError, OSError, RuntimeError) as error:
        message = f"{entry[:200]!r} is not a usable path or pattern: {error}."
        raise BadInput("invalid-input", message, 'Write one such as "notes/*.md".') from error
    if not names:
        message = f"No file in {workspace} matches {entry!r}."
        raise NoFileMatches("no-materials", message, "Check the pattern and the workspace.")
    return names


def _matches(pattern: str, workspace: Path) -> list[str]:
    """`*.pdf` finds SCAN.PDF. It passes over what systems leave beside a file, such as ~$a.docx."""
    any_case = re.sub(r"(?<=\.)[A-Za-z]+$", _in_any_case, pattern)
    found = sorted(path for path in workspace.glob(any_case) if path.is_file())
    paths = [path.relative_to(workspace) for path in found]
    return [str(path) for path in paths if _hidden(path) <= _hidden(PurePath(pattern))]


def _in_any_case(suffix: re.Match[str]) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix[0])


def _hidden(path: PurePath) -> int:
    return sum(part.startswith((".", "~$")) for part in path.parts)


def _require_readable(name: str, workspace: Path, home: Home | None) -> None:
    """What a definition names is sent to a model, so it may not reach out, even by a link."""
    path = (workspace / name).resolve()
    if not path.is_relative_to(workspace.resolve()):
        message = f"{name} is outside the workspace, {workspace}."
        raise BadInput("outside-workspace", message, "Move the file in, or widen the workspace.")
    if home and path.is_relative_to(home.path):
        message = f"{name} is in Watchbill's home, which no workflow may read."
        raise BadInput("outside-workspace", message, "Copy the file into the workspace.")
    if path.exists() and not path.is_file():  # A pipe would keep the run waiting for ever.
        raise BadInput("unreadable-file", f"{name} is not a file.", 'For a folder, add "/*".')
