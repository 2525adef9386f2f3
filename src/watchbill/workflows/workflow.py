"""What a workflow is to the code that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

from watchbill.digests import digest, digest_bytes
from watchbill.workflows import kernel
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import Program


@dataclass(frozen=True)
class Workflow:
    name: str
    hash: str
    """Changes with any byte of the program, its prompts, the runtime or the checks."""
    input_contract: Json
    normalise: Callable[[Json], Json]
    """From input that fits the contract to the snapshot that the program sees."""
    max_calls: int
    program: Program


def kernel_hash() -> str:
    sources = [each for each in files(kernel).iterdir() if each.name.endswith(".py")]
    return digest({source.name: digest_bytes(source.read_bytes()) for source in sources})
