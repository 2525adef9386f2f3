"""The skill that teaches an agent to write a spec. Its list of functions is the catalog's own."""

from collections.abc import Mapping
from importlib.resources import files

from watchbill.workflows import catalog
from watchbill.workflows.language.signatures import Normaliser, Reshaping, Signature

SKILL_NAME = "watchbill-forge"


def authoring_skill() -> str:
    """The text of a SKILL.md."""
    text = files("watchbill.forge").joinpath("authoring.md").read_text("utf-8")
    return f"{text}\n{function_tables()}"


def function_tables() -> str:
    lists: Mapping[str, Mapping[str, Signature | Normaliser | Reshaping]] = {
        "Transform": catalog.TRANSFORMS,
        "Check": catalog.CHECKS,
        "Normaliser": catalog.NORMALISERS,
        "Narrowing": catalog.NARROWINGS,
        "Fitting": catalog.FITTINGS,
    }
    tables = []
    for heading, functions in lists.items():
        rows = [f"| `{name}` | {_about(function)} |\n" for name, function in functions.items()]
        tables.append("".join([f"| {heading} | Meaning |\n|---|---|\n", *rows]))
    return "\n".join(tables)


def _about(function: Signature | Normaliser | Reshaping) -> str:
    if not isinstance(function, Normaliser):
        return function.about
    settings = ", ".join(f"`{name}`" for name in function.settings["properties"])
    return f"{function.about} Settings: {settings}."
