"""What is public is listed in `public_surface.txt`, so that it changes only on purpose.

A line may be added there. One that has been released is never removed, nor is a required argument
added. `python -m tests.test_public_surface` prints the list as the code has it.
"""

import inspect
from pathlib import Path

import typer
from fastapi import FastAPI

import watchbill
from watchbill import workflows
from watchbill.cli.main import app
from watchbill.mcp import families
from watchbill.web import api

PROMISED = Path(__file__).with_name("public_surface.txt")


def spelled(name, *, required):
    return name if required else f"[{name}]"


def commands(command, path="watchbill"):
    words = [
        spelled("|".join(param.opts + param.secondary_opts), required=param.required)
        for param in command.params
    ]
    yield " ".join([path, *words])
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from commands(subcommand, f"{path} {name}")


def tools():
    for tool in families.choose([]):
        fields = tool.arguments.model_fields.items()
        words = [spelled(name, required=field.is_required()) for name, field in fields]
        yield " ".join(["tool", tool.name, *words])


def routes():
    site = FastAPI()
    site.include_router(api.router)
    for path, methods in sorted(site.openapi()["paths"].items()):
        for method, operation in methods.items():
            named = [each for each in operation.get("parameters", []) if each["in"] != "path"]
            words = [spelled(each["name"], required=each["required"]) for each in named]
            yield " ".join([method.upper(), path, *words])


def signature(function):
    words = [
        spelled(
            {each.KEYWORD_ONLY: "{}=", each.VAR_POSITIONAL: "*{}"}.get(each.kind, "{}").format(
                name
            ),
            required=each.default is each.empty,
        )
        for name, each in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    return f"({', '.join(words)})"


def python():
    for module in (watchbill, workflows):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
    yield f"Watchbill{signature(watchbill.Watchbill)}"
    yield f"Routine{signature(watchbill.Routine)}"
    yield f"locate_quote{signature(workflows.locate_quote)}"
    for name, method in inspect.getmembers(watchbill.Watchbill, inspect.isfunction):
        if not name.startswith("_"):
            yield f"Watchbill.{name}{signature(method)}"


def surface():
    return [*python(), *commands(typer.main.get_command(app)), *tools(), *routes()]


def test_the_public_surface_is_the_promised_one():
    assert surface() == PROMISED.read_text().splitlines()


if __name__ == "__main__":
    print("\n".join(surface()))
