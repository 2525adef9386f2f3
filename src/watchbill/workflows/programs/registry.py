"""The workflows that can be run by name: `NAME`, `candidate:HASH` or `package:NAME`."""

import json
import re
from functools import cache
from importlib.resources import files

from watchbill.base.errors import BadInput, suggest
from watchbill.base.home import Home
from watchbill.workflows.programs import candidates, packages
from watchbill.workflows.programs.frozen import Frozen
from watchbill.workflows.programs.workflow import Workflow

SOURCE_BRIEF = "source-brief"
LONG_SOURCE_BRIEF = "source-brief-long"
BUILT_IN = (SOURCE_BRIEF, LONG_SOURCE_BRIEF, "action-items", "ticket-triage")


def find_workflow(name: str, home: Home | None = None) -> Workflow:
    """The workflow, verified afresh."""
    kind, _, wanted = full_name(name).rpartition(":")
    if kind == "candidate":
        return Workflow.load(candidates.find(home or Home.find(), wanted))
    if kind == "package":
        installed = packages.find(wanted)
        return Workflow.load(installed.frozen, installed.build.hash)
    if kind or wanted not in BUILT_IN:
        message = f"There is no workflow named {name[:100]!r}."
        others = "A candidate is named candidate:HASH, and an installed package package:NAME."
        raise BadInput("unknown-workflow", message, f"{suggest(wanted, BUILT_IN)} {others}")
    return _load_built_in(wanted)


def pin(name: str, home: Home) -> tuple[str, Workflow]:
    """The workflow and its exact name, with a copy kept of it if it is built in.

    An upgrade of Watchbill changes a built-in workflow, and must not change what was approved.
    """
    name, workflow = full_name(name), find_workflow(name, home)
    if name in BUILT_IN:
        candidates.save(home, freeze_built_in(name))
    return f"candidate:{workflow.hash}" if name.startswith("candidate:") else name, workflow


def find_pinned(name: str, pinned_hash: str, home: Home) -> Workflow:
    """What `pin` gave, if it is still to be had. The run compares the hashes."""
    kept = name in BUILT_IN and pinned_hash in candidates.stored(home)
    return find_workflow(f"candidate:{pinned_hash}" if kept else name, home)


def full_name(typed: str) -> str:
    """One spelling of a name. A bare hash is a candidate's."""
    name = re.sub(r"\s", "", typed).lower().replace("_", "-")
    return f"candidate:{name}" if re.fullmatch("[0-9a-f]{6,64}", name) else name


def built_in_spec(name: str) -> str:
    return files("watchbill.workflows").joinpath("specs", f"{name}.json").read_text("utf-8")


@cache
def freeze_built_in(name: str) -> Frozen:
    # Imported here, so that running a candidate or a package never loads the compiler.
    from watchbill.workflows.language.compiler import compile_spec

    return compile_spec(json.loads(built_in_spec(name)))


@cache
def _load_built_in(name: str) -> Workflow:
    return Workflow.load(freeze_built_in(name))
