"""How a route gets at the open home."""

from typing import Annotated

from fastapi import Depends, Request

from watchbill.assembly import Assembly


async def _assembly(request: Request) -> Assembly:
    assembly: Assembly = request.app.state.assembly
    return assembly


Parts = Annotated[Assembly, Depends(_assembly)]
