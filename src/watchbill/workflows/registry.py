"""The workflows that can be run by name."""

from functools import cache, partial
from pathlib import Path

from watchbill.digests import digest, digest_bytes
from watchbill.errors import BadInput, suggest
from watchbill.workflows.brief import program
from watchbill.workflows.kernel.materials import normalise_materials
from watchbill.workflows.workflow import Workflow, kernel_hash

SOURCE_BRIEF = "source-brief"
LONG_SOURCE_BRIEF = "source-brief-long"

_VARIANTS = {SOURCE_BRIEF: program.STRICT, LONG_SOURCE_BRIEF: program.LONG}


def find_workflow(name: str) -> Workflow:
    wanted = name.strip().lower().replace("_", "-")
    if wanted not in _VARIANTS:
        message = f"There is no workflow named {name[:100]!r}."
        raise BadInput("unknown-workflow", message, suggest(wanted, _VARIANTS))
    return _source_brief(wanted)


@cache  # The hash must describe the code that was imported, even if the files change later.
def _source_brief(name: str) -> Workflow:
    variant = _VARIANTS[name]
    program_hash = digest_bytes(Path(program.__file__).read_bytes())
    return Workflow(
        name=name,
        hash=digest({"name": name, "program": program_hash, "kernel": kernel_hash()}),
        input_contract=program.INPUT_CONTRACT,
        normalise=partial(normalise_materials, limits=variant.limits),
        max_calls=variant.limits.materials + 1,
        program=partial(program.run, variant),
    )
