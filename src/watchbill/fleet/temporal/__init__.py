"""All that speaks to Temporal. An attempt is one standalone activity, with the attempt's id."""

from importlib.util import find_spec

from watchbill.base.errors import missing_extra

if find_spec("temporalio") is None:
    raise missing_extra("temporal", "Running work on a queue")
