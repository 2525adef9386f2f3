"""The compiler's types. A shape holds what is certain of a JSON value, and may say too little."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import final

from watchbill.workflows.kernel.contracts import Json

_NUMBERS = frozenset({"integer", "number"})
_KINDS = frozenset({"null", "boolean", "string", "array", "object"}) | _NUMBERS


@final
@dataclass(frozen=True, eq=False)
class Shape:
    kinds: frozenset[str]
    """The JSON types that it may have. `number` never comes without `integer`."""
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    closed: bool = False
    """Whether an object has no fields but these."""
    items: "Shape | None" = None
    min_items: int = 0
    max_items: int | None = None

    @property
    def item(self) -> "Shape":
        return self.items or ANY

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self._parts)

    @cached_property
    def depth(self) -> int:
        return 1 + max((part.depth for part in self._parts), default=0)

    @property
    def _parts(self) -> list["Shape"]:
        return [*self.fields.values(), *filter(None, [self.items])]

    def without_null(self) -> "Shape":
        return replace(self, kinds=self.kinds - {"null"})

    def with_fields(self, fields: Mapping[str, "Shape"]) -> "Shape":
        """This object, certain to have these fields in place of any by the same names."""
        return replace(self, fields={**self.fields, **fields}, required=self.required | set(fields))

    def __str__(self) -> str:
        if self.kinds == _KINDS:
            return "any type"
        named = self.kinds - {"integer"} if "number" in self.kinds else self.kinds
        return " or ".join(sorted(named)) or "nothing"


def of_kinds(*kinds: str) -> Shape:
    return Shape(frozenset(kinds) | (_NUMBERS if "number" in kinds else frozenset()))


ANY = Shape(_KINDS)
NOTHING = of_kinds()
NULL = of_kinds("null")
BOOLEAN = of_kinds("boolean")
INTEGER = of_kinds("integer")
NUMBER = of_kinds("number")
STRING = of_kinds("string")


def array(items: Shape, min_items: int = 0, max_items: int | None = None) -> Shape:
    return Shape(frozenset({"array"}), items=items, min_items=min_items, max_items=max_items)


def having(required: Mapping[str, Shape], optional: Mapping[str, Shape] | None = None) -> Shape:
    """An object with at least these fields."""
    return Shape(frozenset({"object"}), {**required, **(optional or {})}, frozenset(required))


def record(required: Mapping[str, Shape], optional: Mapping[str, Shape] | None = None) -> Shape:
    """An object with these fields and no others."""
    return replace(having(required, optional), closed=True)


def of_value(value: Json) -> Shape:
    if isinstance(value, dict):
        return record({name: of_value(each) for name, each in value.items()})
    if isinstance(value, list):
        return array(reduce(either, map(of_value, value), NOTHING), len(value), len(value))
    return {type(None): NULL, bool: BOOLEAN, int: INTEGER, float: NUMBER, str: STRING}[type(value)]


def either(one: Shape, other: Shape) -> Shape:
    """What is certain of a value that has one shape or the other."""
    shape = Shape(one.kinds | other.kinds)
    if objects := [each for each in (one, other) if "object" in each.kinds]:
        first, last = objects[0], objects[-1]
        shape = replace(
            shape,
            fields=first.fields if first is last else _either_fields(first, last),
            required=first.required & last.required,
            closed=first.closed and last.closed,
        )
    if arrays := [each for each in (one, other) if "array" in each.kinds]:
        first, last = arrays[0], arrays[-1]
        bounds = [each.max_items for each in arrays if each.max_items is not None]
        shape = replace(
            shape,
            items=first.items and last.items and either(first.items, last.items),
            min_items=min(first.min_items, last.min_items),
            max_items=max(bounds) if len(bounds) == len(arrays) else None,
        )
    return shape


def _either_fields(one: Shape, other: Shape) -> dict[str, Shape]:
    def of(shape: Shape, name: str) -> Shape:
        return shape.fields.get(name, NOTHING if shape.closed else ANY)

    names = {**one.fields, **other.fields}
    return {name: either(of(one, name), of(other, name)) for name in names}


def both(one: Shape, other: Shape) -> Shape:
    """What is certain of a value that has both shapes."""
    fields = {**one.fields, **other.fields}
    for name in one.fields.keys() & other.fields.keys():
        fields[name] = both(one.fields[name], other.fields[name])
    bounds = [each.max_items for each in (one, other) if each.max_items is not None]
    return Shape(
        kinds=one.kinds & other.kinds,
        fields=fields,
        required=one.required | other.required,
        closed=one.closed or other.closed,
        items=both(one.items, other.items)
        if one.items and other.items
        else one.items or other.items,
        min_items=max(one.min_items, other.min_items),
        max_items=min(bounds, default=None),
    )


def mismatches(actual: Shape, wanted: Shape, *, strict: bool, place: str = "") -> Iterator[str]:
    """A sentence for each way in which a value of one shape may fail to have the other.

    Unless `strict`, what is unknown passes, for a value that is validated when it exists.
    """
    subject = f"`{place}`" if place else "It"
    if actual.kinds == _KINDS and not strict:
        return
    if not actual.kinds <= wanted.kinds:
        yield f"{subject} is {actual}, where {wanted} is needed."
        return
    if "array" in actual.kinds and wanted.items:
        yield from mismatches(actual.item, wanted.items, strict=strict, place=f"{place}[]")
    if "object" not in actual.kinds:
        return
    for name, shape in wanted.fields.items():
        inner = f"{place}.{name}" if place else name
        if name in wanted.required - actual.required and (strict or actual.closed):
            yield f"`{inner}` {'may be' if name in actual.fields else 'is'} missing."
        elif name in actual.fields or not actual.closed:
            yield from mismatches(actual.fields.get(name, ANY), shape, strict=strict, place=inner)
    if wanted.closed:
        for name in sorted(actual.required - wanted.fields.keys()):
            yield f"{subject} has a field {name!r}, which is not allowed."
