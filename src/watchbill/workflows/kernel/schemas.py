"""Short ways to write the JSON Schemas that agents answer in."""

from collections.abc import Mapping, Sequence

from .contracts import Json

TEXT = {"type": "string"}


def record(required: Mapping[str, Json], optional: Mapping[str, Json] | None = None) -> Json:
    return {
        "type": "object",
        "properties": {**required, **(optional or {})},
        "required": list(required),
        "additionalProperties": False,
    }


def array(items: Json) -> Json:
    return {"type": "array", "items": items}


def exactly(items: Sequence[Json]) -> Json:
    """An array with one item for each schema. Only a narrowed schema may use it."""
    if not items:
        return {"const": []}
    size = len(items)
    return {"type": "array", "prefixItems": list(items), "minItems": size, "maxItems": size}
