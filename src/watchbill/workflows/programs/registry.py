"""The workflows that can be run by name: `NAME`, `candidate:HASH` or `package:NAME`."""

import json
import re
from functools import cache, lru_cache

from watchbill.base.errors import BadInput, suggest
from watchbill.base.home import Home
from watchbill.workflows.programs import candidates, packages
from watchbill.workflows.programs.frozen import SPEC, Frozen
from watchbill.workflows.programs.templates import BUILT_IN, built_in_spec
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.records import WorkflowRun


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

    An upgrade of Watchbill may change a built-in spec, and must not change what was approved.
    """
    name, workflow = full_name(name), find_workflow(name, home)
    if name in BUILT_IN:
        candidates.save(home, freeze_built_in(name))
    return f"candidate:{workflow.hash}" if name.startswith("candidate:") else name, workflow


def find_pinned(name: str, pinned_hash: str, home: Home) -> tuple[Workflow, str]:
    """What `pin` gave, and the hash that it must have.

    A built-in workflow keeps the spec that was approved: its prompts, steps and limits. It is
    compiled with today's readers and checks, so that it does not keep their faults.
    """
    if name not in BUILT_IN or pinned_hash not in candidates.stored(home):
        return find_workflow(name, home), pinned_hash
    kept = candidates.find(home, pinned_hash)
    workflow = _compiled_today(kept.files[SPEC]) or Workflow.load(kept)
    return workflow, workflow.hash


def workflow_of(run: WorkflowRun, home: Home) -> Workflow:
    """The workflow that a run used or, where that was built in, the same one as it is today."""
    if run.build is not None:
        return find_workflow(f"package:{run.workflow}", home)
    is_stored = run.candidate in candidates.stored(home)
    return find_workflow(f"candidate:{run.candidate}" if is_stored else run.workflow, home)


def full_name(typed: str) -> str:
    """One spelling of a name. A bare hash is a candidate's."""
    name = re.sub(r"\s", "", typed).lower().replace("_", "-")
    return f"candidate:{name}" if re.fullmatch("[0-9a-f]{6,64}", name) else name


@cache
def freeze_built_in(name: str) -> Frozen:
    # Imported here, so that running a candidate or a package never loads the compiler.
    from watchbill.workflows.language.compiler import compile_spec

    return compile_spec(built_in_spec(name))


@cache
def _load_built_in(name: str) -> Workflow:
    return Workflow.load(freeze_built_in(name))


@lru_cache(maxsize=16)
def _compiled_today(spec: bytes) -> Workflow | None:
    from watchbill.workflows.language.compiler import compile_spec
    from watchbill.workflows.language.diagnostics import InvalidSpec

    try:
        return Workflow.load(compile_spec(json.loads(spec)))
    except InvalidSpec:
        return None
