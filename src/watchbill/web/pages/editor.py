"""Creating and editing an automation."""

from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Response

from watchbill.app.recipe_drafts import RecipeChoice, from_recipe
from watchbill.automations.operations import editing
from watchbill.automations.operations.editing import Draft
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.userfiles import Problem, problems_of
from watchbill.install import recipes
from watchbill.web.parts import Parts, Read, Reading
from watchbill.web.rendering import Typed, go_to, render

router = APIRouter()


@router.get("/new")
def new(read: Read) -> Response:
    return _recipes(read, RecipeChoice(recipe="", folder=editing.blank().folder))


@router.get("/editor")
def editor(parts: Parts, read: Read, id: str = "", copy: str = "") -> Response:
    if id:
        return _editor(read, editing.open_draft(parts.engine, id))
    return _editor(read, editing.copy(parts.engine, copy) if copy else editing.blank())


@router.post("/editor")
def act(
    parts: Parts,
    read: Read,
    do: Annotated[Literal["check", "dry-run", "apply"], Form()] = "check",
    *,
    text: Typed = "",
    folder: Typed = "",
    name: Typed = "job",
    edits: Typed = "",
    seen: Typed = "",
    file: Typed = "",
    recipe: Typed = "",
    target: Typed = "",
    check: Typed = "",
) -> Response:
    """Whatever goes wrong, the answer is the editor with the text still in it."""
    if recipe:
        choice = RecipeChoice(recipe=recipe, folder=folder, target=target, check=check)
        try:
            fitted = from_recipe(parts.instance.home, choice)
        except BadInput as error:
            return _recipes(read, choice, error)
        return _editor(read, fitted.draft, notes=fitted.notes)
    draft = Draft(text=text, folder=folder, name=name, edits=edits or None, seen=seen, file=file)
    try:
        if do == "apply":
            return go_to(f"/automations/{quote(editing.apply(parts.engine, draft).id)}", "applied")
        if do == "dry-run":
            return _editor(read, draft, dry_run=editing.start_dry_run(parts.engine, draft))
        checked = editing.check(parts.engine, draft)
    except BadInput as error:
        return _editor(read, draft, problems=problems_of(error))
    except WatchbillError as error:
        return _editor(read, draft, problems=[Problem(error.code, error.message, error.remedy)])
    return _editor(read, draft, checked=checked, notes=checked.notes)


def _recipes(read: Reading, choice: RecipeChoice, error: BadInput | None = None) -> Response:
    offered = recipes.RECIPES.values()
    return render(read, "recipes", recipes=offered, choice=choice, error=error, Needs=recipes.Needs)


def _editor(read: Reading, draft: Draft, **shown: object) -> Response:
    nothing = {"checked": None, "problems": (), "notes": (), "dry_run": None}
    return render(read, "editor", draft=draft, **nothing | shown)
