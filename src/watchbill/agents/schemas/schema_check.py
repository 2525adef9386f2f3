"""Whether a value fits a JSON Schema.

Some keywords can keep a validator busy for hours, and Python's patterns cannot be interrupted. For
a schema with any of them this module is run as a program, which ends itself when its time is up.
"""

import json
import signal
import sys
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for

from watchbill.workflows.kernel.validator import find_errors

_SLOW = {"$ref", "$dynamicRef", "$recursiveRef", "pattern", "patternProperties"}
_SLOW |= {"unevaluatedItems", "unevaluatedProperties"}


def may_be_slow(part: object) -> bool:
    """A property that is named like such a keyword counts too, which costs only a process."""
    if isinstance(part, Mapping):
        return not _SLOW.isdisjoint(part) or any(map(may_be_slow, part.values()))
    return isinstance(part, list | tuple) and any(map(may_be_slow, part))


def mismatch(value: Any, schema: Mapping[str, Any]) -> str | None:
    """What is wrong with `value`, or None if it fits."""
    try:
        error = best_match(find_errors(schema, value, validator_for(schema, Draft202012Validator)))
    except RecursionError:
        return "the schema refers to itself without end"
    return None if error is None else f"at {error.json_path[:300]}, {error.message[:300]}"


if __name__ == "__main__":
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[1]))
    json.dump(mismatch(*json.load(sys.stdin)), sys.stdout)
