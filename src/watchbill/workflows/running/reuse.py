"""The answers that a run has paid for, kept as they come so that a later run need not pay again.

An answer is known by its whole request, so it is never reused for another prompt or schema.
"""

from collections.abc import Iterable
from contextlib import suppress

from watchbill.base.digests import digest
from watchbill.base.records import Record
from watchbill.workflows.kernel.contracts import Json
from watchbill.workflows.kernel.runtime import INVALID_OUTPUT, Call
from watchbill.workflows.results.store import RunFolder


class _Paid(Record):
    request: str
    label: str
    value: Json


class PaidAnswers:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._earlier: dict[str, Json] = {}

    def take_from(self, folders: Iterable[RunFolder]) -> None:
        """Every sound answer of these runs, but for one that its run ended by rejecting."""
        for folder in folders:
            run = folder.stored_run()
            rejected = run.business_status == INVALID_OUTPUT and run.calls and run.calls[-1].label
            for line in folder.paid_lines():
                with suppress(ValueError):  # The process died in the middle of this line.
                    paid = _Paid.model_validate_json(line)
                    if paid.label != rejected:
                        self._earlier[paid.request] = paid.value

    def find(self, call: Call) -> Json:
        """None if there is none: an answer is always an object."""
        return self._earlier.get(_request(call)) if self._earlier else None

    def keep(self, call: Call, value: Json) -> None:
        with suppress(OSError, ValueError):  # The run can still end well, and then needs none.
            paid = _Paid(request=_request(call), label=call.label, value=value)
            self._folder.add_paid_line(paid.model_dump_json())


def _request(call: Call) -> str:
    return digest([call.prompt, call.schema])
