"""A preset's skills, frozen with it: Markdown among its instructions, other files beside them."""

import os
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from watchbill.agents.turn import SkillFile
from watchbill.base.digests import derive_id
from watchbill.base.errors import BadInput
from watchbill.base.files import write_file
from watchbill.base.userfiles import read_text

MAX_CHARACTERS = 200_000
MAX_FILES = 1000
MAX_PACKED_BYTES = 1024**2

_MAIN = "SKILL.md"
_LARGEST_FILE = 16 * MAX_PACKED_BYTES
_MADE_AGAIN = ("__pycache__", "node_modules", "venv")


def as_instructions(skills: Sequence[str]) -> list[str]:
    """Each is a Markdown file, or a folder with a SKILL.md and any other Markdown files."""
    texts, size = [], 0
    for folder in map(_place_of, skills):
        for file in (each for each in _files_of(folder) if each == folder or each.suffix == ".md"):
            part = "" if file in (folder, folder / _MAIN) else f", {file.relative_to(folder)}"
            name = folder.name.removesuffix(".md")
            texts.append(
                f"The skill {name}{part}, for when it applies:\n\n{read_text(file).strip()}"
            )
            if (size := size + len(texts[-1])) > MAX_CHARACTERS:
                message = f"With {file}, the skills have more than {MAX_CHARACTERS:,} characters."
                raise BadInput("skills-too-long", message, "Name fewer skills, or single files.")
    return texts


def freeze(skills: Sequence[str]) -> tuple[SkillFile, ...]:
    """All the files of each skill that has more than Markdown."""
    frozen: list[SkillFile] = []
    room = MAX_PACKED_BYTES
    for folder in filter(Path.is_dir, map(_place_of, skills)):
        files = _files_of(folder)
        for file in files if any(each.suffix != ".md" for each in files) else ():
            packed = _packed(file) if len(frozen) < MAX_FILES else None
            if packed is None or (room := room - len(packed)) < 0:
                limits = f"{MAX_FILES:,} files or {MAX_PACKED_BYTES // 1024**2} MB when compressed"
                message = f"With {file}, the skills have more than {limits}."
                remedy = "Move large data out of the skill, and list its folder in sandbox.read."
                raise BadInput("skills-too-long", message, remedy)
            path = file.relative_to(folder.parent).as_posix()
            frozen.append(SkillFile(path=path, packed=packed, runs=os.access(file, os.X_OK)))
    return tuple(frozen)


def version_of(files: Sequence[SkillFile]) -> str:
    return derive_id(*(file.model_dump_json() for file in files))


def unpack(files: Sequence[SkillFile], shelf: Path) -> Path:
    """Returns a folder with a folder for each skill. A file that was altered is put right."""
    top = shelf / version_of(files)
    for file in files:
        path, content = top / file.path, _content(file)
        if not (path.is_file() and path.read_bytes() == content):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, content, mode=0o500 if file.runs else 0o400)
    return top


def quoted(files: Sequence[SkillFile]) -> Iterator[str]:
    """For an agent that runs no commands: the text files that its instructions lack."""
    room = MAX_CHARACTERS
    for file in (each for each in files if not each.path.endswith(".md")):
        text = "[It is not text, or is too long to show.]"
        with suppress(UnicodeDecodeError):
            if len(whole := _content(file).decode("utf-8-sig")) <= room and "\0" not in whole:
                text, room = whole.strip(), room - len(whole)
        yield f"The skill's file {file.path}:\n\n{text}"


def _content(file: SkillFile) -> bytes:
    return zlib.decompress(b64decode(file.packed))


def _packed(file: Path) -> str | None:
    try:
        is_too_large = file.stat().st_size > _LARGEST_FILE
        return None if is_too_large else b64encode(zlib.compress(file.read_bytes())).decode()
    except OSError as error:
        message = f"Cannot read {file}: {error.strerror}."
        raise BadInput("unreadable-file", message, "Check its permissions.") from error


def _place_of(skill: str) -> Path:
    return Path(skill).parent if Path(skill).name == _MAIN else Path(skill)


def _files_of(skill: Path) -> list[Path]:
    """Hidden files, such as `.env`, are no part of it. Nor is what a link leads to outside it."""
    if skill.is_file():
        return [skill]
    if not (skill / _MAIN).is_file():
        remedy = "Create it, or change skills in the preset."
        raise BadInput("unknown-skill", f"There is no {skill / _MAIN}.", remedy)
    found: set[Path] = set()
    for folder, inner, names in os.walk(skill):
        inner[:] = (name for name in inner if not name.startswith(".") and name not in _MADE_AGAIN)
        found.update(Path(folder, name) for name in names if not name.startswith("."))
    own = (f for f in found if f.suffix == ".md" or f.resolve().is_relative_to(skill.resolve()))
    return [skill / _MAIN, *sorted(set(filter(Path.is_file, own)) - {skill / _MAIN})]
