"""Rewrites the generated parts of the manual from the code: `python docs/generate.py`.

A page marks each part with a comment such as `<!--keys:Limits-->`, and the part runs from there to
the next empty line. A key is described by the docstring under its field, and a command by its help.
"""

import ast
import inspect
import json
import re
from datetime import timedelta
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import get_args

import typer

from watchbill.automations import states as automations
from watchbill.automations.definitions.form import AutomationForm
from watchbill.base.durations import format_duration
from watchbill.base.records import Form
from watchbill.changes import decisions, held_calls
from watchbill.cli.main import app
from watchbill.config import Config
from watchbill.config.automations import Heartbeat, Proposals
from watchbill.config.recovery import RecoveryJob
from watchbill.delivery import outbox
from watchbill.learning import states as learning
from watchbill.policy import budgets, proposals
from watchbill.runbooks.model import states as runbooks
from watchbill.runbooks.model.contract import Contract
from watchbill.workflows.language.grammar import SPEC_SCHEMA

DOCS = Path(__file__).parent
PART = re.compile(r"^(<!--(\w+):(.*)-->\n)(?:.+\n)*", re.MULTILINE)

LIKE_AN_AUTOMATION = (Heartbeat, Proposals, RecoveryJob)
"""Tables whose undescribed keys mean what they do in an automation's file."""

LIFECYCLES = {
    "automation": automations.AUTOMATION,
    "task": automations.TASK,
    "circuit": automations.CIRCUIT,
    "incident": automations.INCIDENT,
    "reservation": budgets.RESERVATION,
    "proposal": proposals.PROPOSAL,
    "work": decisions.WORK,
    "held-call": held_calls.HELD_CALL,
    "delivery": outbox.LIFECYCLE,
    "runbook": runbooks.RUNBOOK,
    "preference": learning.PREFERENCE,
    "promotion": learning.PROMOTION,
    "response": learning.RESPONSE,
}


def forms_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Form):
        yield annotation
        parts = [field.annotation for field in annotation.model_fields.values()]
    else:
        parts = get_args(annotation)
    for part in parts:
        yield from forms_in(part)


FORMS = {form.__name__: form for form in forms_in(AutomationForm | Config | Contract)}


def descriptions(form):
    module = ast.parse(Path(inspect.getfile(form)).read_text())
    (definition,) = (node for node in module.body if getattr(node, "name", "") == form.__name__)
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def default_of(field):
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", (), {}):
        return ""
    value = field.default
    return f"`{json.dumps(format_duration(value) if isinstance(value, timedelta) else value)}`"


def keys(name):
    form = FORMS[name]
    described, shared = descriptions(form), []
    yield "| Key | Default | Meaning |\n|---|---|---|"
    for key, field in form.model_fields.items():
        if key in described:
            yield f"| `{key}` | {default_of(field)} | {described[key]} |"
        elif form in LIKE_AN_AUTOMATION:
            shared.append(f"`{key}`")
        elif not any(forms_in(field.annotation)):
            raise ValueError(f"{name}.{key} needs a docstring under it, for the manual.")
    if shared:
        yield f"| {', '.join(shared)} | | As in an automation. |"


def usage(parameter):
    if parameter.param_type_name == "option":
        return max(parameter.opts, key=len)
    name = (parameter.metavar or parameter.name).upper()
    return name if parameter.required or name.startswith("[") else f"[{name}]"


def walk(command, *path):
    """Each command line that does something, with its command."""
    is_group = hasattr(command, "list_commands")
    if path and (not is_group or command.invoke_without_command):
        yield path, command
    for name in command.list_commands(None) if is_group else ():
        yield from walk(command.get_command(None, name), *path, name)


@cache
def root():
    return typer.main.get_command(app)


def panels():
    names = root().list_commands(None)
    return {name: root().get_command(None, name).rich_help_panel for name in names}


def commands(panel):
    """Those under one heading of `watchbill --help`."""
    for name in (name for name, heading in panels().items() if heading == panel):
        for path, command in walk(root().get_command(None, name), name):
            words = [usage(each) for each in command.params if "--json" not in each.opts]
            summary = " ".join(command.help.partition("\n\n")[0].split())
            yield f"- `{' '.join([*path, *words])}`: {summary}"


def states(name):
    yield "```mermaid\nstateDiagram-v2"
    yield from sorted(
        f"    {source.name.lower()}-->{target.name.lower()}"
        for source, targets in LIFECYCLES[name].moves.items()
        for target in targets - {source}
    )
    yield "```"


def regenerated(text):
    def part(found):
        marker, kind, name = found.groups()
        lines = {"keys": keys, "commands": commands, "states": states}[kind](name)
        return marker + "".join(f"{line}\n" for line in lines)

    return PART.sub(part, text)


if __name__ == "__main__":
    for page in DOCS.rglob("*.md"):
        page.write_text(regenerated(page.read_text()))
    schema = json.dumps(SPEC_SCHEMA, indent=2, ensure_ascii=False)
    (DOCS / "reference/workflow.schema.json").write_text(f"{schema}\n")
