"""A recipe as a draft for the editor, in place of a file."""

from watchbill.automations.operations import editing
from watchbill.automations.operations.editing import Draft
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.install import recipes


class RecipeChoice(Record):
    recipe: str
    folder: str
    target: str = ""
    """For `watch`: a URL or a log."""
    check: str = ""
    """The test command, if not the usual one."""


class RecipeDraft(Record):
    draft: Draft
    notes: tuple[str, ...]
    """What the job still needs before it can run."""


def from_recipe(home: Home, choice: RecipeChoice) -> RecipeDraft:
    """Only a file that the job needs beside it, such as that of its MCP server, is written."""
    recipe, folder = recipes.find(choice.recipe), editing.require_folder(choice.folder)
    text, made = recipes.fit(recipe, folder, home, target=choice.target, check=choice.check)
    draft = Draft(text=text, folder=str(made.file.parent), name=made.file.name)
    return RecipeDraft(draft=draft, notes=made.notes)
