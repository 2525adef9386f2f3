"""Leave AI agents working unattended, and know what each was allowed to do and did.

The names are loaded when they are first used, because the hook imports this package on every tool
call and must start with the standard library alone.
"""

TYPE_CHECKING = False  # Importing `typing` for this would slow the hook.
if TYPE_CHECKING:
    from watchbill.app.public import Watchbill
    from watchbill.automations.definitions.routines import Routine, RoutineRun, TransientFailure
    from watchbill.base.errors import BadInput, Refused, WatchbillError

__all__ = [
    "BadInput",
    "Refused",
    "Routine",
    "RoutineRun",
    "TransientFailure",
    "Watchbill",
    "WatchbillError",
]

_MODULES = {
    "BadInput": "base.errors",
    "Refused": "base.errors",
    "Routine": "automations.definitions.routines",
    "RoutineRun": "automations.definitions.routines",
    "TransientFailure": "automations.definitions.routines",
    "Watchbill": "app.public",
    "WatchbillError": "base.errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
