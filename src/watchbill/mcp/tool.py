"""What a family of tools hands to the server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from watchbill.app.assembly import Assembly
from watchbill.automations.definitions.applied import Scope
from watchbill.base.cancel import CancelSignal

Arguments = TypeVar("Arguments", bound=BaseModel)


@dataclass(frozen=True)
class Call:
    """All that a tool knows beyond its arguments. The model chooses none of it."""

    assembly: Assembly
    scope: Scope
    meta: Mapping[str, Any]
    """The request's `_meta`, in which some hosts say who is calling."""
    cancel: CancelSignal
    """Set when the client cancels the request or goes away."""


@dataclass(frozen=True)
class Tool(Generic[Arguments]):
    name: str
    description: str
    arguments: type[Arguments]
    """A `Record`, so that an extra argument is an error."""
    perform: Callable[[Call, Arguments], object]
    """Runs on a thread of its own. It returns a JSON object, or raises `WatchbillError`."""
    read_only: bool = False
