"""A preset's skills, as text that is frozen among its instructions."""

from collections.abc import Sequence
from pathlib import Path

from watchbill.base.errors import BadInput
from watchbill.base.userfiles import read_text

MAX_CHARACTERS = 200_000

_MAIN = "SKILL.md"


def as_instructions(skills: Sequence[str]) -> list[str]:
    """Each is a Markdown file, or a folder with a SKILL.md and any other Markdown files."""
    texts, size = [], 0
    for skill in map(Path, skills):
        folder = skill.parent if skill.name == _MAIN else skill
        for file in _files_of(folder):
            part = "" if file in (folder, folder / _MAIN) else f", {file.relative_to(folder)}"
            name = folder.name.removesuffix(".md")
            texts.append(
                f"The skill {name}{part}, for when it applies:\n\n{read_text(file).strip()}"
            )
            if (size := size + len(texts[-1])) > MAX_CHARACTERS:
                message = f"With {file}, the skills have more than {MAX_CHARACTERS:,} characters."
                raise BadInput("skills-too-long", message, "Name fewer skills, or single files.")
    return texts


def _files_of(skill: Path) -> list[Path]:
    if skill.is_file():
        return [skill]
    if not (skill / _MAIN).is_file():
        remedy = "Create it, or change skills in the preset."
        raise BadInput("unknown-skill", f"There is no {skill / _MAIN}.", remedy)
    return [skill / _MAIN, *sorted(set(skill.rglob("*.md")) - {skill / _MAIN})]
