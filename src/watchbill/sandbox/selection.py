"""Choosing the back end. None is used before it has passed the self-test in this process.

One that cannot start gives way to the next. One that starts and lets something through stops all
work, since the machine is then not what it seems.
"""

import os
import sys
from contextlib import suppress

from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.sandbox.backends import Backend, bubblewrap, landlock, seatbelt

CHOICE_VARIABLE = "WATCHBILL_SANDBOX"
UNAVAILABLE = "sandbox-unavailable"

_OR_OFF = 'To run without one, with all your rights, set sandbox = "off".'
_proven: dict[tuple[bool, tuple[str, ...]], Backend] = {}


async def proven(*, in_place: bool = False) -> Backend:
    """Raises `Failed` if no back end holds. Work in the owner's folder asks more of one."""
    from watchbill.sandbox import selftest

    candidates = _candidates()
    key = (os.uname().release, *map(_identity, candidates))
    if backend := _proven.get((True, key)) or _proven.get((in_place, key)):
        return backend
    problems = []
    for backend in candidates:
        try:
            backend.identity()
            leaks = await selftest.leaks(backend, in_place=in_place)
        except OSError as error:
            problems.append(f"{backend.NAME}: {error}.")
            continue
        if leaks:
            problem = f"Under {backend.NAME}, the self-test could {', '.join(leaks)}."
            raise unavailable(problem, _remedy())
        _proven[in_place, key] = backend
        return backend
    raise unavailable(" ".join(problems), _remedy())


def unavailable(problem: str, remedy: str) -> Failed:
    message = f"There is no working sandbox here. {problem}"
    remedy = f"{remedy} {_OR_OFF}"
    return Failed(FailureClass.CONFIGURATION, Phase.SETUP, UNAVAILABLE, message, remedy)


def _candidates() -> list[Backend]:
    known: list[Backend] = [seatbelt] if sys.platform == "darwin" else [bubblewrap, landlock]
    wanted = os.environ.get(CHOICE_VARIABLE, "").strip().lower()
    if chosen := [backend for backend in known if wanted in ("", backend.NAME)]:
        return chosen
    names = " or ".join(backend.NAME for backend in known)
    raise unavailable(f"{CHOICE_VARIABLE} is {wanted!r}.", f"Unset it, or set it to {names}.")


def _identity(backend: Backend) -> str:
    with suppress(OSError):
        return backend.identity()
    return ""


def _remedy() -> str:
    if sys.platform == "darwin":
        return "Start Watchbill outside any other sandbox, or run the job on a Linux worker."
    return (
        "Install bubblewrap (apt install bubblewrap, dnf install bubblewrap) and allow it user "
        "namespaces, or use Linux 6.2 or later with Landlock among its security modules."
    )
