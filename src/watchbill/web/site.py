"""Putting the pages, the API and the guard together."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from starlette.types import ASGIApp

from watchbill.app.assembly import Assembly
from watchbill.app.checkups import Checkups
from watchbill.web import api, monitoring, pages, problems
from watchbill.web.assets import Assets
from watchbill.web.guard import Guard


def build(assembly: Assembly, checkups: Checkups | None = None) -> ASGIApp:
    return Guard(_routes(), assembly, checkups or Checkups(assembly))


@cache
def _routes() -> FastAPI:
    site = FastAPI(
        title="Watchbill",
        version=version("watchbill"),
        description="Send `Authorization: Bearer TOKEN`, with what `watchbill token` prints.",
        openapi_url=f"{api.PREFIX}/openapi.json",
        docs_url=None,  # Both viewers load their scripts from a CDN.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    site.include_router(api.router)
    site.include_router(monitoring.router, include_in_schema=False)
    site.include_router(pages.router, include_in_schema=False)
    site.mount("/static", Assets())
    for kind in problems.HANDLED:
        site.add_exception_handler(kind, problems.respond)
    return site
