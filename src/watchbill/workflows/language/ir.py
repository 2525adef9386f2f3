"""A checked spec, as an immutable tree with nothing left to look up or to doubt."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NewType

from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.language.diagnostics import Path

FrozenJson = NewType("FrozenJson", str)


def frozen_json(value: Json) -> FrozenJson:
    return FrozenJson(json.dumps(value, ensure_ascii=False))


@dataclass(frozen=True)
class Literal:
    value: FrozenJson


@dataclass(frozen=True)
class Read:
    variable: str
    """A name that the compiler chose."""
    path: Path
    certain: bool = True
    """False when the path may lead nowhere, which then reads as null."""


@dataclass(frozen=True)
class Fields:
    """An object whose keys are the author's."""

    values: tuple[tuple[str, "Value"], ...]


Value = Literal | Read | Fields


@dataclass(frozen=True)
class Call:
    """A call of the kernel. The function's name and its keywords come from the catalog."""

    function: str
    arguments: tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Task:
    prompt: str
    schema: FrozenJson
    max_output_tokens: int
    narrowing: str | None
    fitting: str | None


@dataclass(frozen=True)
class Agent:
    id: str
    variable: str
    task: Task
    inputs: Fields


@dataclass(frozen=True)
class AgentMap(Agent):
    over: Value
    bound: int
    batch_size: int


@dataclass(frozen=True)
class Transform:
    id: str
    variable: str
    call: Call


@dataclass(frozen=True)
class Assert:
    id: str
    call: Call
    status: str
    message: str


@dataclass(frozen=True)
class Result:
    id: str
    status: str
    value: Value
    message: Value


@dataclass(frozen=True)
class Branch:
    id: str
    condition: Value
    then: "Block"
    otherwise: "Block"


Node = Agent | Transform | Assert | Result | Branch
Block = tuple[Node, ...]


@dataclass(frozen=True)
class Program:
    input_contract: FrozenJson
    output_contract: FrozenJson
    defaults: FrozenJson
    normalisers: tuple[Call, ...]
    steps: Block
    max_calls: int
    """The most agent calls that any path can make."""
    functions: frozenset[str]
    """The catalog's names for all that it uses."""

    @property
    def agents(self) -> list[Agent]:
        return [node for node in all_nodes(self.steps) if isinstance(node, Agent)]


def all_nodes(block: Block) -> Iterator[Node]:
    for node in block:
        yield node
        if isinstance(node, Branch):
            yield from all_nodes(node.then + node.otherwise)
