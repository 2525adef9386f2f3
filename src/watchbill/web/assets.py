"""The styles, scripts and icon. An address changes with its file, so it is fetched only once."""

from functools import cache
from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from watchbill.base.digests import digest_bytes

_FOLDER = Path(__file__).with_name("static")


class Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "max-age=31536000, immutable"
        return response


@cache
def asset(name: str) -> str:
    return f"/static/{name}?v={digest_bytes((_FOLDER / name).read_bytes())[-12:]}"
