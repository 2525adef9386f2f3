"""Reading JSON without importing `json`, whose regular expressions cost half of a hook's start."""

from _json import make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Defaults:
    """What `json.JSONDecoder` gives to the same scanner."""

    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


def loads(data: bytes) -> "Any":
    defaults: Any = _Defaults
    value, _ = make_scanner(defaults)(data.decode("utf-8-sig", errors="replace").lstrip(), 0)
    return value
