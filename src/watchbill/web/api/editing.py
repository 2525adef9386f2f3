"""Creating and editing automations, and their memory."""

from fastapi import APIRouter

from watchbill.app import recipe_drafts
from watchbill.app.recipe_drafts import RecipeChoice, RecipeDraft
from watchbill.automations.definitions import file_links
from watchbill.automations.definitions.file_links import FileLink
from watchbill.automations.operations import editing
from watchbill.automations.operations.applying import Applied
from watchbill.automations.operations.editing import Draft
from watchbill.automations.runs import history, memory
from watchbill.automations.runs.history import FullRun
from watchbill.automations.runs.memory import Memory
from watchbill.automations.views import browsing
from watchbill.install import recipes
from watchbill.web.api.bodies import Body
from watchbill.web.parts import Parts, Read

router = APIRouter()


class Written(Draft, Body):
    """A draft, as the routes that open one give it."""


class Fitting(Body):
    folder: str
    target: str = ""
    check: str = ""


class NoteChange(Body):
    name: str
    text: str
    """Empty to delete the note."""


@router.get("/recipes")
def list_recipes() -> dict[str, str]:
    """By name, what each does."""
    return {each.name: each.summary for each in recipes.RECIPES.values()}


@router.post("/recipes/{name}/draft")
def draft_from_recipe(parts: Parts, name: str, body: Fitting) -> RecipeDraft:
    return recipe_drafts.from_recipe(parts.instance.home, RecipeChoice(recipe=name, **dict(body)))


@router.get("/automations/{id}/draft")
def open_draft(parts: Parts, id: str, copy: bool = False) -> Draft:
    """Its text to edit, or with `copy` that of a new one like it."""
    return (editing.copy if copy else editing.open_draft)(parts.engine, id)


@router.get("/automations/{id}/file")
def compare_with_file(read: Read, id: str) -> FileLink | None:
    """Whether it and its file still say the same. Null if it has none."""
    return file_links.look(read.tx, [browsing.automation(read.tx, id)]).get(id)


@router.post("/drafts/check")
def check_draft(parts: Parts, body: Written) -> Applied:
    """What applying it would do. Nothing is changed."""
    return editing.check(parts.engine, body)


@router.post("/drafts/dry-run", status_code=202)
def dry_run_draft(parts: Parts, body: Written) -> FullRun:
    run_id = editing.start_dry_run(parts.engine, body)
    with parts.instance.ledger.read() as tx:
        return history.full(tx, run_id)


@router.post("/drafts/apply")
def apply_draft(parts: Parts, body: Written) -> Applied:
    """If it came from a file, that file is saved too."""
    return editing.apply(parts.engine, body)


@router.get("/automations/{id}/memory")
def show_memory(read: Read, id: str) -> Memory:
    return memory.find(read.tx, browsing.automation(read.tx, id, deleted=True).id)


@router.post("/automations/{id}/memory")
def set_note(parts: Parts, id: str, body: NoteChange) -> Memory:
    with parts.instance.ledger.write() as tx:
        return memory.edit(tx, browsing.automation(tx, id).id, body.name, body.text)


@router.post("/automations/{id}/memory/clear")
def clear_memory(parts: Parts, id: str) -> Memory:
    with parts.instance.ledger.write() as tx:
        return memory.clear(tx, browsing.automation(tx, id, deleted=True).id)
