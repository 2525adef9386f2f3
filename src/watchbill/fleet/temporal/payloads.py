"""Records as Temporal carries them: JSON that its own tools can show, of a size that we know."""

import json
from typing import TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from watchbill.base.records import Record
from watchbill.ledger.schema import storable

ACTIVITY = "watchbill.attempt"
NOWHERE = "watchbill:withdrawn"
"""A queue that no worker can serve, because the name of one has no colon."""

R = TypeVar("R", bound=Record)


def pack(record: Record) -> RawValue:
    text = storable(json.dumps(record.model_dump(mode="json"), ensure_ascii=False))
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text.encode()))


def unpack(value: RawValue, kind: type[R]) -> R:
    """Raises `ValueError` for what another version of Watchbill wrote, and this cannot read."""
    return kind.model_validate(json.loads(value.payload.data))
