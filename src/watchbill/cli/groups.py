"""Groups of commands whose modules are imported only when one of them is used.

So those modules import what they need at the top, and every other command still starts quickly.
"""

from collections.abc import MutableMapping
from functools import cached_property
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup


def group(name: str, about: str, *modules: str) -> typer.Typer:
    """`watchbill NAME`, with the `commands` of these modules of this package."""

    class Group(TyperGroup):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            del self.commands

        @cached_property
        def commands(self) -> MutableMapping[str, Any]:  # type: ignore[override]
            merged = typer.Typer()
            for module in modules:
                merged.add_typer(import_module(f"{__package__}.{module}").commands)
            return typer.main.get_group(merged).commands

    parent = typer.Typer()
    parent.add_typer(typer.Typer(cls=Group, help=about, no_args_is_help=True), name=name)
    return parent
