"""How the compiler is told of a function. It knows the catalog's functions in no other way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language.shapes import ANY, Shape


@dataclass(frozen=True)
class Parameter:
    shape: Shape = ANY
    literal: bool = False
    """Whether it must be a literal, because the type of the result depends on it."""
    optional: bool = False
    maybe: bool = False
    """Whether it takes a reference to something that may be absent."""
    tested: bool = False
    """Whether it is known to be present once the check has passed, or the transform is true."""


@dataclass(frozen=True)
class Arguments:
    shapes: Mapping[str, Shape]
    literals: Mapping[str, Json]


class Mismatch(Exception):
    """Arguments that each have the right shape do not go together."""

    def __init__(self, parameter: str, message: str, remedy: str) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.message = message
        self.remedy = remedy


@dataclass(frozen=True)
class Signature:
    """A transform or a check."""

    module: str
    about: str
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    returns: Shape | Callable[[Arguments], Shape] = ANY
    any_names: bool = False
    """Whether the author names the arguments, which the function then gets as `fields`."""


@dataclass(frozen=True)
class Normaliser:
    """A function from the inputs to the inputs, with some fields replaced."""

    module: str
    about: str
    settings: Json
    """A JSON Schema."""
    takes: Shape
    gives: Callable[[Json], Mapping[str, Shape]]
    """From its settings to the fields that it sets."""


@dataclass(frozen=True)
class Reshaping:
    """A narrowing or a fitting."""

    about: str
    takes: Shape
    """What the agent's inputs must hold."""
