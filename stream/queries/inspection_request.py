"""A request for the report of `thawrec inspect`."""

from collections.abc import Sequence
from dataclasses import dataclass

from .list_request import MAX_K, ListRequest, validate_ids

MAX_WHY_NOT_ITEMS = 100


@dataclass(slots=True)
class InspectionRequest(ListRequest):
    """Asks for a user's stored data, and for an explanation of the first page of their list.

    Attributes:
        why_not: The item ids whose absence from the page to explain.
        published_items: The item ids of the user's list in Redis, for each of which the report counts the likes.
    """

    why_not: Sequence[str] = ()
    published_items: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_ids("why_not", self.why_not, MAX_WHY_NOT_ITEMS)
        validate_ids("published_items", self.published_items, MAX_K)
