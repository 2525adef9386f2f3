"""Compiling a spec, and freezing it with all that it will run on."""

from collections.abc import Mapping
from importlib.resources import files
from types import ModuleType

from watchbill.base.secrets import Secrets
from watchbill.workflows import kernel, readers
from watchbill.workflows.language.checker import canonical_spec, check
from watchbill.workflows.language.emit import emit
from watchbill.workflows.programs.frozen import PROGRAM, SPEC, Frozen

COMPILER_VERSION = 1


def compile_spec(
    spec: object, adapter: Mapping[str, bytes] | None = None, secrets: Secrets | None = None
) -> Frozen:
    """Raises `InvalidSpec`, with every diagnostic."""
    canonical = canonical_spec(spec, secrets)
    program = check(canonical)
    runtime = sources(kernel) | sources(readers)
    return Frozen.of(
        {SPEC: canonical, PROGRAM: emit(program).encode(), **runtime, **(adapter or {})},
        compiler_version=COMPILER_VERSION,
        functions=program.functions,
    )


def sources(package: ModuleType) -> dict[str, bytes]:
    """A package's modules as they are installed today, under its own short name."""
    folder = package.__name__.rpartition(".")[2]
    modules = [each for each in files(package).iterdir() if each.name.endswith(".py")]
    return {f"{folder}/{module.name}": module.read_bytes() for module in modules}
