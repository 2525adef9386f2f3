"""Whether a value fits a JSON Schema.

Some keywords can keep a validator busy for hours, and Python's patterns cannot be interrupted. For
a schema with any of them this module is run as a program, which ends itself when its time is up.
"""

import json
import signal
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry

from watchbill.agents.schemas.patterns import compile_linear

_SLOW = {"$ref", "$dynamicRef", "$recursiveRef", "pattern", "patternProperties", "uniqueItems"}
_SLOW |= {"unevaluatedItems", "unevaluatedProperties"}


def may_be_slow(part: object) -> bool:
    """A property that is named like such a keyword counts too, which costs only a process."""
    if isinstance(part, Mapping):
        return not _SLOW.isdisjoint(part) or any(map(may_be_slow, part.values()))
    return isinstance(part, list | tuple) and any(map(may_be_slow, part))


def mismatch(value: Any, schema: Mapping[str, Any]) -> str | None:
    """What is wrong with `value`, or None if it fits."""
    draft: type = validator_for(schema, Draft202012Validator)
    validator = _with_linear_patterns(draft)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except RecursionError:
        return "the schema refers to itself without end"
    return None if error is None else f"at {error.json_path[:300]}, {error.message[:300]}"


@cache
def _with_linear_patterns(draft: Any) -> Any:
    """RE2 is quick on any text, and reads `\\d` and `$` as JSON Schema does."""

    def check(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        try:
            linear = compile_linear(pattern)
        except ValueError:  # It has a lookaround or the like, which only Python's engine knows.
            yield from draft.VALIDATORS["pattern"](validator, pattern, value, schema)
        else:
            if isinstance(value, str) and not linear.search(value):
                yield ValidationError(f"{value[:100]!r} does not match {pattern!r}")

    return extend(draft, {"pattern": check})  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[1]))
    json.dump(mismatch(*json.load(sys.stdin)), sys.stdout)
