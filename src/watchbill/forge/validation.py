"""Validating a spec, which stores it as a candidate."""

from watchbill.base.errors import Refused
from watchbill.base.home import Home
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.forge import adapter
from watchbill.forge.bundle import with_bundle
from watchbill.workflows.language.compiler import compile_spec, sources
from watchbill.workflows.language.diagnostics import Diagnostic, InvalidSpec
from watchbill.workflows.programs import candidates
from watchbill.workflows.programs.frozen import Target
from watchbill.workflows.programs.workflow import Workflow

MAX_CANDIDATES = 2000


class Validation(Record):
    draft_ref: str | None = None
    """Set exactly when there is no diagnostic."""
    diagnostics: tuple[Diagnostic, ...] = ()
    spec_hash: str | None = None
    max_agent_calls: int | None = None
    """The most that one run can make."""


def validate(
    home: Home, spec: object, secrets: Secrets, target: Target = Target.PYTHON
) -> Validation:
    try:
        if target is Target.DSH:
            frozen = with_bundle(compile_spec(spec, secrets=secrets))
        else:
            frozen = compile_spec(spec, sources(adapter), secrets)
    except InvalidSpec as error:
        return Validation(diagnostics=error.diagnostics)
    stored = candidates.stored(home)
    if len(stored) >= MAX_CANDIDATES and frozen.hash not in stored:
        remedy = "Delete those that nothing uses from the folder `candidates` in Watchbill's home."
        raise Refused("too-many-candidates", f"There are {len(stored):,} candidates.", remedy)
    candidates.save(home, frozen)
    return Validation(
        draft_ref=frozen.hash,
        spec_hash=frozen.manifest.spec_hash,
        max_agent_calls=Workflow.load(frozen).max_calls,
    )
