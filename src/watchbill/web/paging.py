"""Lists, a page at a time. A cursor names the last item seen, so new items shift nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel

T = TypeVar("T")

PAGE_SIZE = 50
MAX_PAGE_SIZE = 200

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
Cursor = Annotated[str | None, Query(max_length=300, description="The last page's `next`.")]
Number = Annotated[int | None, Query(ge=0, le=2**62, description="The last page's `next`.")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None
    """Give it as `after` for the next page. Null on the last."""


def page_of(one_too_many: Sequence[T], limit: int, key: Callable[[T], object]) -> Page[T]:
    """From a query that was asked for `limit + 1`, which tells whether there is more."""
    items = list(one_too_many[:limit])
    more = len(one_too_many) > limit
    return Page.model_construct(items=items, next=str(key(items[-1])) if more else None)


@dataclass
class _Paging:
    limit: Limit = PAGE_SIZE
    after: Cursor = None

    def of(self, whole: Sequence[T], key: Callable[[T], str]) -> Page[T]:
        """For the lists that only the owner's own acts make longer, which are read whole."""
        keys = [key(each) for each in whole]
        start = keys.index(self.after) + 1 if self.after in keys else 0
        return page_of(whole[start : start + self.limit + 1], self.limit, key)


Paging = Annotated[_Paging, Depends()]
