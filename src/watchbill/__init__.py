"""Leave AI agents working unattended, and know what each was allowed to do and did.

The names are loaded when they are first used, because the hook imports this package on every tool
call and must start with the standard library alone.
"""

TYPE_CHECKING = False  # Importing `typing` for this would slow the hook.
if TYPE_CHECKING:
    from watchbill.app import Watchbill
    from watchbill.automations.routines import Routine, RoutineRun, TransientFailure
    from watchbill.errors import BadInput, Refused, WatchbillError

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
    "BadInput": "errors",
    "Refused": "errors",
    "Routine": "automations.routines",
    "RoutineRun": "automations.routines",
    "TransientFailure": "automations.routines",
    "Watchbill": "app",
    "WatchbillError": "errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
