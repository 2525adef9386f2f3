"""Groups of commands whose modules are imported only when one of them is used.

So those modules import what they need at the top, and every other command still starts quickly.
"""

from functools import cache
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

_DEFERRED = ("commands", "params", "callback", "invoke_without_command", "no_args_is_help")
"""What the list of all commands does not need to know of a group."""


def group(name: str, about: str, *modules: str) -> typer.Typer:
    """`watchbill NAME`, with the `commands` of these modules of this package."""

    @cache
    def load() -> TyperGroup:
        first, *others = (import_module(f"{__package__}.{each}").commands for each in modules)
        for other in others:
            first.add_typer(other)
        loaded = typer.main.get_group(first)
        loaded.no_args_is_help = not loaded.invoke_without_command
        return loaded

    class Group(TyperGroup):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            for attribute in _DEFERRED:
                delattr(self, attribute)

        def __getattr__(self, attribute: str) -> Any:
            return getattr(load() if attribute in _DEFERRED else super(), attribute)

    parent = typer.Typer()
    parent.add_typer(typer.Typer(cls=Group, help=about), name=name)
    return parent
