"""The base of each request's JSON body."""

from pydantic import ConfigDict

from watchbill.base.records import Form


class Body(Form):
    # FastAPI gives a body an alias that pydantic warns of, and silences that only while it adds the
    # route. So a body must be built by then, and not on first use like other records.
    model_config = ConfigDict(defer_build=False)
