"""The forge's four tools. No argument chooses a model or a budget, or says that a trial passed."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasGenerator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from watchbill.app.direct_workflows import Caller, run_for_agent
from watchbill.base.records import Record
from watchbill.config.automations import TRIAL_BUDGET
from watchbill.forge import builds, inspection, starters, validation
from watchbill.forge.inspection import Kind
from watchbill.mcp.tool import Call, Tool
from watchbill.workflows.programs import candidates
from watchbill.workflows.programs.frozen import Target
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.outputs import for_agent
from watchbill.workflows.results.store import Scope, find_folder

Id = Annotated[str, Field(min_length=8, max_length=100)]


class Arguments(Record):
    """Results say `draft_ref`, so that spelling is taken as well as `draftRef`."""

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=to_camel), validate_by_name=True
    )


class Validate(Arguments):
    spec: dict[str, Any] = Field(description="The whole spec, with its prompts and schemas.")
    target: Target = Field(
        Target.PYTHON, description="With dsh, the candidate is tried on and packaged for DSH."
    )


class Try(Arguments):
    draft_ref: Id = Field(description="From forge_validate.")
    inputs: dict[str, Any] = Field(
        description="As the spec's inputContract has them. A material may be a workspace path."
    )
    resume: Id | None = Field(None, description="An earlier trial, whose answers are used again.")


class Package(Arguments):
    draft_ref: Id
    trial_run_ids: tuple[Id, ...] = Field(max_length=20, description="From forge_trial.")


class Inspect(Arguments):
    kind: Kind
    id: Id = Field(
        description="A draft_ref, run_id or build_hash, or a template: source-brief, "
        "source-brief-long, source-brief-strict, action-items or ticket-triage."
    )


def _validate(call: Call, arguments: Validate) -> object:
    instance = call.assembly.instance
    return validation.validate(instance.home, arguments.spec, instance.secrets(), arguments.target)


def _trial(call: Call, arguments: Try) -> object:
    engine = call.assembly.engine
    workflow = Workflow.load(candidates.find(engine.instance.home, arguments.draft_ref))
    caller = Caller(*_scope(call), tool="forge_trial", budget=TRIAL_BUDGET)
    run = run_for_agent(engine, workflow, arguments.inputs, caller, call.cancel, arguments.resume)
    return for_agent(run)


def _package(call: Call, arguments: Package) -> object:
    instance = call.assembly.instance
    return builds.package(
        instance.home,
        arguments.draft_ref,
        arguments.trial_run_ids,
        instance.secrets(),
        instance.clock,
        _scope(call),
    )


def _inspect(call: Call, arguments: Inspect) -> object:
    instance = call.assembly.instance
    match arguments.kind:
        case Kind.CANDIDATE:
            return inspection.candidate(instance.home, arguments.id)
        case Kind.RUN:
            return for_agent(find_folder(instance.home, arguments.id, _scope(call)).run())
        case Kind.BUILD:
            return builds.find(instance.home, arguments.id, instance.clock)
        case Kind.TEMPLATE:
            return {"spec": starters.from_template(arguments.id)}


def _scope(call: Call) -> Scope:
    return Scope(Path(call.scope.workspace), call.scope.preset)


TOOLS: list[Tool[Any]] = [
    Tool(
        "forge_validate",
        "Check a workflow spec, and get all its diagnostics at once. This writes: a sound spec is "
        "stored as an immutable candidate, whose draft_ref is returned. For a spec to start from, "
        "call forge_inspect with the kind `template`.",
        Validate,
        _validate,
    ),
    Tool(
        "forge_trial",
        "Run a candidate once with the owner's model, and store the record. Each trial is charged "
        "to a budget, whether it succeeds or not.",
        Try,
        _trial,
    ),
    Tool(
        "forge_package",
        "Write a candidate's wheel, or its npm package for DSH. It needs two successful trials of "
        "that very candidate on different inputs, read from their records. It installs nothing.",
        Package,
        _package,
    ),
    Tool(
        "forge_inspect",
        "Read a stored candidate, run or build, or the spec of a template.",
        Inspect,
        _inspect,
        read_only=True,
    ),
]
