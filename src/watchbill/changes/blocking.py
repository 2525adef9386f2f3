"""Waiting for git and the disk without holding up the event loop."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from watchbill.base.errors import Refused
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.base.git import GitFailed

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(operation: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Raises `Failed`. A cancel waits for the operation, so that tidying up cannot overtake it."""
    running = asyncio.ensure_future(asyncio.to_thread(operation, *arguments, **options))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
    except Refused as error:
        if isinstance(error, GitFailed):
            raise Failed.of(error, FailureClass.INFRASTRUCTURE, Phase.WORK) from error
        raise Failed.of(error, FailureClass.CONFIGURATION, Phase.SETUP) from error
    except OSError as error:
        remedy = "Check the free space on the disk, and the permissions of that file."
        details = ("files-failed", f"A file could not be read or written: {error}", remedy)
        raise Failed(FailureClass.INFRASTRUCTURE, Phase.WORK, *details) from error
