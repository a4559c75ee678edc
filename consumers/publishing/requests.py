"""Answers list requests from the live model."""

from collections.abc import Sequence
from typing import Any

from ...models.ranking.ranked_lists import UNKNOWN_USER
from ...stream.queries.list_request import ListRequest
from ..processing.engine import RecommenderEngine
from .serialization import serialize_lists


def answer_requests(engine: RecommenderEngine, requests: Sequence[ListRequest]) -> list[dict[str, Any]]:
    """Return the JSON object of the page that each of `requests` asks for. Call it on the thread that owns `engine`."""
    documents: list[dict[str, Any]] = [{}] * len(requests)
    for positions, pages, lists in engine.queries.execute_requests(requests):
        rows = zip(positions, pages, lists.users.tolist(), serialize_lists(engine, lists), strict=True)
        for position, page, user, document in rows:
            for field in ("items", "scores", "reasons"):
                document[field] = document[field][page]
            if any(causes := document.pop("because", [])[page]):
                document["because"] = causes
            document["fallback"] = _is_fallback(engine, requests[position], user)
            documents[position] = document
    return documents


def _is_fallback(engine: RecommenderEngine, request: ListRequest, user: int) -> bool:
    """Return whether `request`, whose user has the index `user`, names only an unknown user or item."""
    if request.kind == "similar":
        return bool(engine.store.items.find_indices([request.key])[0] < 0)
    return request.kind == "user" and user == UNKNOWN_USER and not request.seed
