"""The open home, which the guard hands to a route with each request that it admits."""

from typing import Annotated

from fastapi import Depends, Request

from watchbill.app.assembly import Assembly


async def _assembly(request: Request) -> Assembly:
    assembly: Assembly = request.state.assembly
    return assembly


Parts = Annotated[Assembly, Depends(_assembly)]
