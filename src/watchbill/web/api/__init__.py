"""The HTTP API: the console's operations, as JSON."""

from fastapi import APIRouter, Security
from fastapi.security import HTTPBearer

from watchbill.web.api import (
    automations,
    briefs,
    editing,
    learning,
    owner,
    recovery,
    review,
    runbooks,
    runs,
    search,
    triggers,
)
from watchbill.web.problems import ErrorBody

PREFIX = "/api/v1"

router = APIRouter(
    prefix=PREFIX,
    # Only so that the OpenAPI document names the scheme. The guard has checked the token already.
    dependencies=[Security(HTTPBearer(auto_error=False))],
    responses={"default": {"model": ErrorBody, "description": "A code, a cause and a remedy."}},
)
for _module in (
    automations,
    editing,
    search,
    triggers,
    runs,
    review,
    owner,
    runbooks,
    briefs,
    learning,
    recovery,
):
    router.include_router(_module.router, tags=[_module.__name__.rpartition(".")[2]])
